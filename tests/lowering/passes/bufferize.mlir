// RUN: rt-types opt %s -p rt-bufferize | filecheck %s

// A tensor with one reference is written in place.
// CHECK-LABEL: @fresh
// CHECK-NEXT: %empty = memref.alloc() {rt.counted}
// CHECK-NEXT: memref.store %v, %empty[%i]
// CHECK-NEXT: func.return %empty
func.func private @fresh(%v: f32, %i: index) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %t = tensor.insert %v into %empty[%i] : tensor<4xf32>
  return %t : tensor<4xf32>
}

// Any other is copied on write.
// CHECK-LABEL: @shared
// CHECK-NEXT: %[[UNIQUE:.*]] = "rt.is_unique"(%x)
// CHECK-NEXT: %t = scf.if %[[UNIQUE]]
// CHECK: } else {
// CHECK: memref.copy %x,
// CHECK-NEXT: "rt.release"(%x)
// CHECK: memref.store %v, %t[%i]
func.func private @shared(%x: tensor<4xf32>, %v: f32, %i: index) -> tensor<4xf32> {
  %t = tensor.insert %v into %x[%i] : tensor<4xf32>
  return %t : tensor<4xf32>
}

// A public function borrows its argument.
// CHECK-LABEL: func.func @public(%x: memref<4xf32> {rt.tensor, rt.readonly}
// CHECK-NEXT: %[[BORROWED:.*]] = "rt.borrow"(%x)
// CHECK-NEXT: func.call @public.body(%[[BORROWED]], %i)
func.func @public(%x: tensor<4xf32>, %i: index) -> f32 {
  %v = tensor.extract %x[%i] : tensor<4xf32>
  return %v : f32
}
