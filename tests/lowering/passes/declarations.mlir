// RUN: rt-types opt %s -p rt-wrap-declarations | filecheck %s

// CHECK-NOT: @unused
func.func private @unused()

// The context takes over what outside code returns, unless that is a global's mark.
// CHECK-LABEL: func.func private @make.wrapper()
// CHECK-NEXT: func.call @make()
// CHECK: arith.constant 3735928559
// CHECK: func.call @rt.adopt(
func.func private @make() -> memref<f32>

// CHECK-LABEL: func.func @user()
// CHECK-NEXT: func.call @make.wrapper()
func.func @user() {
  %m = func.call @make() : () -> memref<f32>
  return
}
