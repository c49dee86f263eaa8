// RUN: rt-types opt %s -p rt-fuse-tensors | filecheck %s

// Views and arithmetic become one body, and the sizes are compared before it.
// CHECK-LABEL: @chain
// CHECK:       rt.check
// CHECK:       tensor.generate
// CHECK-NOT:   tensor.generate
// CHECK:         %[[X:.*]] = tensor.extract %x
// CHECK-NEXT:    %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT:    tensor.yield %[[SQUARE]]
func.func @chain(%x: tensor<?x4xf32>) -> tensor<4x2xf32> {
  %rows = tensor.extract_slice %x[1, 0] [2, 4] [2, 1] : tensor<?x4xf32> to tensor<2x4xf32>
  %e = tensor.empty() : tensor<4x2xf32>
  %t = linalg.transpose ins(%rows : tensor<2x4xf32>) outs(%e : tensor<4x2xf32>) permutation = [1, 0]
  %r = arith.mulf %t, %t : tensor<4x2xf32>
  return %r : tensor<4x2xf32>
}

// A transpose that the layouts make free is a bitcast.
// CHECK-LABEL: @free
// CHECK-NEXT:  rt.bitcast %x
// CHECK-NEXT:  return
func.func @free(%x: tensor<2x4xf32, #rt.layout<{0,1}>>) -> tensor<4x2xf32> {
  %e = tensor.empty() : tensor<4x2xf32>
  %t = linalg.transpose ins(%x : tensor<2x4xf32, #rt.layout<{0,1}>>) outs(%e : tensor<4x2xf32>) permutation = [1, 0]
  return %t : tensor<4x2xf32>
}

// One that moves data, and has nothing to fuse with, is a plain copy.
// CHECK-LABEL: @lone
// CHECK-NEXT:  rt.relayout %x : tensor<2x4xf32> to tensor<2x4xf32, #rt.layout<{0,1}>>
// CHECK-NEXT:  rt.bitcast
func.func @lone(%x: tensor<2x4xf32>) -> tensor<4x2xf32> {
  %e = tensor.empty() : tensor<4x2xf32>
  %t = linalg.transpose ins(%x : tensor<2x4xf32>) outs(%e : tensor<4x2xf32>) permutation = [1, 0]
  return %t : tensor<4x2xf32>
}

// A copy after arithmetic is gone: the nest writes the other layout.
// CHECK-LABEL: @fused_copy
// CHECK-NEXT:  tensor.generate
// CHECK:       } : tensor<2x4xf32, #rt.layout<{0,1}>>
// CHECK-NEXT:  return
func.func @fused_copy(%x: tensor<2x4xf32>) -> tensor<2x4xf32, #rt.layout<{0,1}>> {
  %e = math.exp %x : tensor<2x4xf32>
  %r = rt.relayout %e : tensor<2x4xf32> to tensor<2x4xf32, #rt.layout<{0,1}>>
  return %r : tensor<2x4xf32, #rt.layout<{0,1}>>
}

// A slice that is read after an update is stored before it, and so is a size.
// CHECK-LABEL: @before_an_update
// CHECK:       %[[SIZE:.*]] = tensor.dim %x
// CHECK:       %[[HEAD:.*]] = tensor.generate
// CHECK:       tensor.insert
// CHECK-NEXT:  tensor.extract %[[HEAD]]
// CHECK-NEXT:  return %{{.*}}, %{{.*}}, %[[SIZE]]
func.func @before_an_update(%x: tensor<?xf32>, %v: f32, %i: index) -> (tensor<?xf32>, f32, index) {
  %c0 = arith.constant 0 : index
  %head = tensor.extract_slice %x[0] [2] [1] : tensor<?xf32> to tensor<2xf32>
  %y = tensor.insert %v into %x[%i] : tensor<?xf32>
  %old = tensor.extract %head[%i] : tensor<2xf32>
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  return %y, %old, %n : tensor<?xf32>, f32, index
}

// An output that is only written is neither computed nor copied.
// CHECK-LABEL: @overwritten
// CHECK-NEXT:  %[[BLANK:.*]] = tensor.empty
// CHECK-NEXT:  linalg.softmax dimension(0) ins(%x : tensor<4xf32>) outs(%[[BLANK]]
func.func @overwritten(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = math.exp %x : tensor<4xf32>
  %r = linalg.softmax dimension(0) ins(%x : tensor<4xf32>) outs(%e : tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// Results that share their elements are one nest, in which only they are stored.
// CHECK-LABEL: @siblings
// CHECK-COUNT-2: tensor.empty
// CHECK-NOT:   tensor.generate
// CHECK:       scf.for
// CHECK:         %[[E:.*]] = math.exp
// CHECK-NEXT:    %[[N:.*]] = arith.negf %[[E]]
// CHECK-NEXT:    %[[S:.*]] = math.sqrt %[[E]]
// CHECK:         tensor.insert %[[N]]
// CHECK-NEXT:    tensor.insert %[[S]]
// CHECK-NEXT:    scf.yield
func.func @siblings(%x: tensor<5000xf32>) -> (tensor<5000xf32>, tensor<5000xf32>) {
  %e = math.exp %x : tensor<5000xf32>
  %n = arith.negf %e : tensor<5000xf32>
  %s = math.sqrt %e : tensor<5000xf32>
  return %n, %s : tensor<5000xf32>, tensor<5000xf32>
}

// The matrix that each iteration multiplies by is copied into panels before the loop.
// CHECK-LABEL: @recurrent
// CHECK:       tensor.empty() : tensor<128x128xf32, #rt.layout<{1,0:T(128,64)}>>
// CHECK:       tensor.extract %w
// CHECK:       to %steps
// CHECK-NOT:     tensor.extract %w
// CHECK:         tensor.extract {{.*}} : tensor<128x128xf32, #rt.layout<{1,0:T(128,64)}>>
func.func @recurrent(%x: tensor<8x128xf32>, %w: tensor<128x128xf32>, %steps: index) -> tensor<8x128xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %steps step %c1 iter_args(%h = %x) -> tensor<8x128xf32> {
    %next = linalg.matmul ins(%h, %w : tensor<8x128xf32>, tensor<128x128xf32>) outs(%x : tensor<8x128xf32>) -> tensor<8x128xf32>
    scf.yield %next : tensor<8x128xf32>
  }
  return %r : tensor<8x128xf32>
}

// A product is stored straight into the tensor that pads it.
// CHECK-LABEL: @padded_product
// CHECK-NOT:   tensor.generate
// CHECK:         arith.mulf
// CHECK-NOT:   tensor.generate
// CHECK:         tensor.insert {{.*}} : tensor<33x34xf32>
// CHECK:       return
func.func @padded_product(%x: tensor<32x32xf32>, %zero: f32) -> tensor<33x34xf32> {
  %p = linalg.matmul ins(%x, %x : tensor<32x32xf32>, tensor<32x32xf32>) outs(%x : tensor<32x32xf32>) -> tensor<32x32xf32>
  %r = tensor.pad %p low[1, 2] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<32x32xf32> to tensor<33x34xf32>
  return %r : tensor<33x34xf32>
}
