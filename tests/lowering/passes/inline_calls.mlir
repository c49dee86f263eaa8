// RUN: rt-types opt %s -p rt-inline-calls | filecheck %s

// A private function on tensors is copied to each call, and then erased.
// CHECK-NOT: @square
func.func private @square(%x: tensor<4xf32>) -> tensor<4xf32> {
  %r = arith.mulf %x, %x : tensor<4xf32>
  return %r : tensor<4xf32>
}

// One that has effects stays.
// CHECK: func.func private @logged
func.func private @logged(%x: tensor<4xf32>, %log: memref<4xf32>) -> tensor<4xf32> {
  bufferization.materialize_in_destination %x in writable %log : (tensor<4xf32>, memref<4xf32>) -> ()
  return %x : tensor<4xf32>
}

// CHECK-LABEL: func.func @f
// CHECK-NEXT: %[[A:.*]] = arith.mulf %x, %x
// CHECK-NEXT: %[[B:.*]] = arith.mulf %[[A]], %[[A]]
// CHECK-NEXT: func.call @logged(%[[B]], %log)
func.func @f(%x: tensor<4xf32>, %log: memref<4xf32>) -> tensor<4xf32> {
  %a = call @square(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %b = call @square(%a) : (tensor<4xf32>) -> tensor<4xf32>
  %c = call @logged(%b, %log) : (tensor<4xf32>, memref<4xf32>) -> tensor<4xf32>
  return %c : tensor<4xf32>
}
