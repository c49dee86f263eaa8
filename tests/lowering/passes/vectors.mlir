// RUN: rt-types opt %s -p rt-lower-vectors | filecheck %s

// A transposition is one shuffle, and elementwise ops and loops only change their types.
// CHECK-LABEL: func.func @flat(
// CHECK: [[ONES:%.*]] = arith.constant dense<1.{{0*}}e+00> : vector<6xf32>
// CHECK: [[SUM:%.*]] = scf.for {{.*}} -> (vector<6xf32>)
// CHECK-NEXT: arith.addf {{.*}} : vector<6xf32>
// CHECK: vector.shuffle [[SUM]], [[SUM]] [0, 3, 1, 4, 2, 5]
// CHECK-NEXT: return
func.func @flat(%n: index, %x: vector<6xf32>) -> vector<6xf32> {
  %ones = arith.constant dense<1.0> : vector<2x3xf32>
  %start = vector.shape_cast %x : vector<6xf32> to vector<2x3xf32>
  %sum = scf.for %i = %n to %n step %n iter_args(%a = %start) -> vector<2x3xf32> {
    %b = arith.addf %a, %ones : vector<2x3xf32>
    scf.yield %b : vector<2x3xf32>
  }
  %t = vector.transpose %sum, [1, 0] : vector<2x3xf32> to vector<3x2xf32>
  %r = vector.shape_cast %t : vector<3x2xf32> to vector<6xf32>
  return %r : vector<6xf32>
}

// A transfer goes row by row. Static sizes show that no mask is needed, and the signature stays.
// CHECK-LABEL: func.func @rows({{.*}}) -> vector<2x4xf32>
// CHECK-NOT: xi1>
// CHECK: vector.transfer_read {{.*}} {in_bounds = [true]} : memref<8x8xf32>, vector<4xf32>
// CHECK-NOT: xi1>
// CHECK: vector.transfer_read {{.*}} {in_bounds = [true]} : memref<8x8xf32>, vector<4xf32>
// CHECK: llvm.insertvalue {{.*}}[1] : !llvm.array<2 x vector<4xf32>>
func.func @rows(%m: memref<8x8xf32>, %pad: f32) -> vector<2x4xf32> {
  %c4 = arith.constant 4 : index
  %v = vector.transfer_read %m[%c4, %c4], %pad : memref<8x8xf32>, vector<2x4xf32>
  return %v : vector<2x4xf32>
}
