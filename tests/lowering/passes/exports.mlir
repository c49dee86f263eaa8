// RUN: rt-types opt %s -p rt-thread-context,rt-add-exports | filecheck %s

// The plain symbol opens a context, and aborts on a failure. The C symbol calls the plain one.
// CHECK-LABEL: func.func @f(
// CHECK: func.call @rt.open(%[[CONTEXT:.*]]) :
// CHECK-NEXT: func.call @kernel.f(%[[CONTEXT]],
// CHECK-NEXT: func.call @rt.abort_unless(%[[CONTEXT]],
// CHECK-NEXT: func.call @rt.close(%[[CONTEXT]])
// CHECK-LABEL: func.func @_mlir_ciface_f(%0: !llvm.ptr, %1: !llvm.ptr) {
// CHECK: func.call @f(
// CHECK-COUNT-2: llvm.store
func.func @f(%x: memref<4xf32>) -> (i32, i32) {
  %one = arith.constant 1 : i32
  return %one, %one : i32, i32
}

// CHECK-LABEL: func.func @bare(%0: !llvm.ptr) {
// CHECK: func.call @kernel.bare(
// CHECK-NOT: _mlir_ciface_
func.func @bare(%x: memref<4xf32>) attributes {llvm.bareptr} {
  return
}

// CHECK-NOT: func.func @hidden
func.func private @hidden() {
  return
}
