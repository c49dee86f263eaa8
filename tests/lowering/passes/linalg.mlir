// RUN: rt-types opt %s -p rt-lower-linalg | filecheck %s

// Sizes are compared first, a static one bounds its loop, and the reduction is innermost.
// CHECK-LABEL: func.func @matvec(
// CHECK: rt.check {{.*}}axis 0 of operand 1 has size 4, but axis 1 of operand 0 has size {}
// CHECK: scf.for [[I:%.*]] = %
// CHECK: scf.for [[K:%.*]] = %
// CHECK-NEXT: [[A:%.*]] = memref.load %a{{\[}}[[I]], [[K]]]
// CHECK-NEXT: memref.load %x{{\[}}[[K]]]
// CHECK-NEXT: memref.load %y{{\[}}[[I]]]
// CHECK-NEXT: arith.extsi [[A]] : i8 to i32
// CHECK: memref.store %{{.*}}, %y{{\[}}[[I]]]
func.func @matvec(%a: memref<?x?xi8>, %x: memref<4xi32>, %y: memref<?xi32>) {
  linalg.matvec ins(%a, %x : memref<?x?xi8>, memref<4xi32>) outs(%y : memref<?xi32>)
  return
}

// Static sizes need no check, and a pooling's window gives only its shape.
// CHECK-LABEL: func.func @pool(
// CHECK-NOT: rt.check
// CHECK-NOT: memref.load %window
// CHECK: arith.maximumf
func.func @pool(%x: memref<1x6x1xf32>, %window: memref<2xf32>, %y: memref<1x3x1xf32>) {
  linalg.pooling_nwc_max {strides = dense<2> : tensor<1xi64>}
    ins(%x, %window : memref<1x6x1xf32>, memref<2xf32>) outs(%y : memref<1x3x1xf32>)
  return
}

// An index is its loop's counter.
// CHECK-LABEL: func.func @iota(
// CHECK: scf.for [[I:%.*]] = %
// CHECK-NEXT: memref.store [[I]], %y{{\[}}[[I]]]
func.func @iota(%y: memref<?xindex>) {
  linalg.map outs(%y : memref<?xindex>) (%old: index) {
    %i = linalg.index 0 : index
    linalg.yield %i : index
  }
  return
}
