// RUN: rt-types opt %s -p rt-lower-parallel | filecheck %s

// The reduction is carried through every loop, and its region runs in the innermost.
// CHECK-LABEL: func.func @sum(
// CHECK: scf.for %i = %from to %to step %by iter_args([[OUTER:%.*]] = %x)
// CHECK-NEXT: scf.for %j = %from to %to step %by iter_args([[INNER:%.*]] = [[OUTER]])
// CHECK-NEXT: %sum = arith.addf [[INNER]], %x
// CHECK-NEXT: scf.yield %sum
func.func @sum(%from: index, %to: index, %by: index, %x: f32) -> f32 {
  %r = scf.parallel (%i, %j) = (%from, %from) to (%to, %to) step (%by, %by) init (%x) -> f32 {
    scf.reduce(%x : f32) {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      scf.reduce.return %sum : f32
    }
  }
  return %r : f32
}

// CHECK-LABEL: func.func @forall(
// CHECK: [[ZERO:%.*]] = arith.constant 0 : index
// CHECK: scf.for %i = [[ZERO]] to %n
// CHECK-NOT: in_parallel
func.func @forall(%n: index) {
  scf.forall (%i) in (%n) {}
  return
}
