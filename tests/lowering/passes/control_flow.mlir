// RUN: rt-types opt %s -p rt-lower-control-flow | filecheck %s

// The test comes before the first iteration, and the carried value leaves through it.
// CHECK-LABEL: func.func @for(
// CHECK: cf.br [[HEAD:\^.*]](%from, %x : index, f32)
// CHECK-NEXT: [[HEAD]]([[I:%.*]]: index, [[SUM:%.*]]: f32):
// CHECK-NEXT: [[MORE:%.*]] = arith.cmpi slt, [[I]], %to
// CHECK-NEXT: cf.cond_br [[MORE]], ^{{.*}}, ^{{.*}}([[SUM]] : f32)
// CHECK: arith.addi [[I]], %c1 overflow<nsw>
func.func @for(%from: index, %to: index, %x: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %from to %to step %c1 iter_args(%sum = %x) -> f32 {
    %next = arith.addf %sum, %x : f32
    scf.yield %next : f32
  }
  return %r : f32
}

// Nothing structured is left, at any depth.
// CHECK-LABEL: func.func @nested(
// CHECK-NOT: scf.
// CHECK: cf.switch
// CHECK-NOT: scf.
func.func @nested(%go: i1, %k: index) {
  scf.while : () -> () {
    scf.execute_region {
      scf.if %go {
        scf.index_switch %k
        case 3 {}
        default {}
      }
      scf.yield
    }
    scf.condition(%go)
  } do {
    scf.yield
  }
  return
}
