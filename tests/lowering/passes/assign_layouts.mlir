// RUN: rt-types opt %s -p rt-assign-layouts | filecheck %s

// An elementwise op takes the layout of its operand.
// CHECK-LABEL: @propagated
// CHECK-NEXT: arith.negf %x : tensor<4x8xf32, #rt.layout<{0,1}>>
// CHECK-NEXT: func.return
func.func @propagated(%x: tensor<4x8xf32> {rt.layout = "{0,1}"}) -> (tensor<4x8xf32> {rt.layout = "{0,1}"}) {
  %y = arith.negf %x : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// A result is row-major unless it says otherwise, and one copy serves both.
// CHECK-LABEL: @conflict
// CHECK-NEXT: %[[COPY:.*]] = rt.relayout %x : {{.*}}<{0,1}>> to {{.*}}<{1,0}>>
// CHECK-NEXT: func.return %[[COPY]], %[[COPY]]
func.func @conflict(%x: tensor<4x8xf32> {rt.layout = "{0,1}"}) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  return %x, %x : tensor<4x8xf32>, tensor<4x8xf32>
}

// The transpose of a column-major matrix is row-major without a copy.
// CHECK-LABEL: @transposed
// CHECK-NOT: rt.relayout
// CHECK: func.return %y : tensor<8x4xf32, #rt.layout<{1,0}>>
func.func @transposed(%x: tensor<4x8xf32> {rt.layout = "{0,1}"}) -> tensor<8x4xf32> {
  %empty = tensor.empty() : tensor<8x4xf32>
  %y = linalg.transpose ins(%x : tensor<4x8xf32>) outs(%empty : tensor<8x4xf32>) permutation = [1, 0]
  return %y : tensor<8x4xf32>
}
