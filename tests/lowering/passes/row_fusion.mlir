// RUN: rt-types opt %s -p rt-fuse-tensors,rt-bufferize,rt-lower-linalg,rt-optimize-loops | filecheck %s

// Two reductions read the exponentials, of which only a block of 12 rows is ever stored.
// CHECK-LABEL: func.func private @twice
// CHECK-NOT:   memref.alloc() {rt.counted} : memref<500x1000xf32>
// CHECK:       scf.for
// CHECK:         %[[BLOCK:.*]] = memref.alloc() {rt.counted} : memref<12x1000xf32>
// CHECK:         math.exp
// CHECK:         arith.addf
// CHECK:         arith.mulf
// CHECK:         "rt.release"(%[[BLOCK]])
// CHECK-NEXT:  }
func.func private @twice(%x: tensor<500x1000xf32>) -> (tensor<500xf32>, tensor<500xf32>) {
  %ones = arith.constant dense<1.0> : tensor<500xf32>
  %e = math.exp %x : tensor<500x1000xf32>
  %sum = linalg.reduce { arith.addf } ins(%e : tensor<500x1000xf32>) outs(%ones : tensor<500xf32>) dimensions = [1]
  %product = linalg.reduce { arith.mulf } ins(%e : tensor<500x1000xf32>) outs(%ones : tensor<500xf32>) dimensions = [1]
  return %sum, %product : tensor<500xf32>, tensor<500xf32>
}
