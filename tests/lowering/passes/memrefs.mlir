// RUN: rt-types opt %s -p rt-lower-memrefs | filecheck %s

// A global is a flat array, and a boolean in it is a byte of 0 or 1.
// CHECK: llvm.mlir.global internal constant @global.flags(dense<[1, 0]> : tensor<2xi8>)
memref.global "private" constant @flags : memref<1x2xi1> = dense<[[true, false]]>

// What the type states is folded, so only the pointer is read from the descriptor.
// CHECK-LABEL: func.func @static(
// CHECK: [[DATA:%.*]] = llvm.extractvalue %{{.*}}[1]
// CHECK-NOT: llvm.extractvalue
// CHECK: [[ADDRESS:%.*]] = llvm.getelementptr inbounds [[DATA]][24]
// CHECK-NEXT: llvm.load [[ADDRESS]]
func.func @static(%m: memref<4x4xf32, strided<[8, 1], offset: 5>>) -> f32 {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %v = memref.load %m[%c2, %c3] : memref<4x4xf32, strided<[8, 1], offset: 5>>
  return %v : f32
}

// A view that is only read from is never packed.
// CHECK-LABEL: func.func @view(
// CHECK-NOT: llvm.insertvalue
// CHECK: func.return
func.func @view(%m: memref<?xf32>, %i: index) -> f32 {
  %s = memref.subview %m[%i] [4] [2] : memref<?xf32> to memref<4xf32, strided<[2], offset: ?>>
  %v = memref.load %s[%i] : memref<4xf32, strided<[2], offset: ?>>
  return %v : f32
}

// A cast checks only what it adds to the type.
// CHECK-LABEL: func.func @cast(
// CHECK: rt.check %{{.*}}, "the cast to memref<4xf32> needs size 4 on axis 0, not {}"
// CHECK-NOT: rt.check
func.func @cast(%m: memref<?xf32>) -> memref<?xf32> {
  %four = memref.cast %m : memref<?xf32> to memref<4xf32>
  %back = memref.cast %four : memref<4xf32> to memref<?xf32>
  return %back : memref<?xf32>
}
