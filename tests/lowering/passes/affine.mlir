// RUN: rt-types opt %s -p rt-lower-affine | filecheck %s

// A bound with several results is their maximum or minimum, and constants fold.
// CHECK-LABEL: func.func @bounds(
// CHECK: [[END:%.*]] = arith.minsi %n, %{{.*}} : index
// CHECK: [[START:%.*]] = arith.constant 2 : index
// CHECK: scf.for %i = [[START]] to [[END]]
// CHECK-NEXT: memref.store %x, %m[%i, %i]
func.func @bounds(%m: memref<?x?xf32>, %n: index, %x: f32) {
  affine.for %i = max affine_map<() -> (-7 mod 3, 0)>() to min affine_map<()[s] -> (s, 8)>()[%n] {
    affine.store %x, %m[%i, %i] : memref<?x?xf32>
  }
  return
}

// A symbol is checked before it divides, and a negative remainder is moved up.
// CHECK-LABEL: func.func @modulo(
// CHECK: rt.check
// CHECK: [[REST:%.*]] = arith.remsi %i, %s
// CHECK: [[UP:%.*]] = arith.addi [[REST]], %s
// CHECK: arith.select %{{.*}}, [[UP]], [[REST]]
func.func @modulo(%i: index, %s: index) -> index {
  %r = affine.apply affine_map<(i)[s] -> (i mod s)>(%i)[%s]
  return %r : index
}

// A reduction starts from its neutral value.
// CHECK-LABEL: func.func @product(
// CHECK: [[ONE:%.*]] = arith.constant 1.000000e+00 : f32
// CHECK: scf.for {{.*}} iter_args([[SO_FAR:%.*]] = [[ONE]])
// CHECK-NEXT: arith.mulf [[SO_FAR]], %x
func.func @product(%x: f32) -> f32 {
  %r = affine.parallel (%i) = (0) to (4) reduce ("mulf") -> f32 { affine.yield %x : f32 }
  return %r : f32
}
