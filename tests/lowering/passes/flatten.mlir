// RUN: rt-types opt %s -p rt-flatten-module | filecheck %s

// Only the outermost module is left, and the resource is written in place.
// CHECK: builtin.module
// CHECK-NOT: module
// CHECK: func.func @weights(
// CHECK-NEXT: arith.constant dense<[1, 2]> : tensor<2xi32>
// CHECK-NOT: dialect_resources
module {
  module @inner {
    func.func @weights() -> tensor<2xi32> {
      %w = arith.constant dense_resource<flattened> : tensor<2xi32>
      return %w : tensor<2xi32>
    }
  }
}

{-# dialect_resources: { builtin: { flattened: "0x040000000100000002000000" } } #-}
