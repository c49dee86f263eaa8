// RUN: rt-types opt %s -p rt-guard-exports | filecheck %s

func.func @same(%x: memref<4xf32>) -> memref<4xf32> {
  return %x : memref<4xf32>
}

// The guard takes a pointer for the argument and one for the result.
// CHECK: func.func @same.guard(%{{[^,]*}}: !llvm.ptr, %{{[^,]*}}: !llvm.ptr) -> memref<4xf32>
// CHECK: argument 'x' of @same is null
// CHECK: which needs size
// CHECK: the pointer for result 0 of @same is null
// CHECK: call @same(
// A result that the call did not allocate is copied.
// CHECK: memref.alloc
