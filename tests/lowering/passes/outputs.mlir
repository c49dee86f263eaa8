// RUN: rt-types opt %s -p rt-lower-outputs | filecheck %s

// The body threads a flag and a value for the output through both branches. The error is a check
// that always fails.
// CHECK-LABEL: func.func private @f.body(
// CHECK: scf.if %ok -> (i1, f32)
// CHECK-NEXT: [[SET:%.*]] = arith.constant true
// CHECK-NEXT: scf.yield [[SET]], %x
// CHECK: [[NEVER:%.*]] = arith.constant false
// CHECK-NEXT: rt.check [[NEVER]], "not ok"

// The exported function is public. It returns the output, once it has checked that flag.
// CHECK-LABEL: func.func @f(
// CHECK: [[IS_SET:%.*]], [[VALUE:%.*]] = func.call @f.body(
// CHECK-NEXT: rt.check [[IS_SET]], "@f has returned without setting output 0
// CHECK-NEXT: func.return [[VALUE]]
// CHECK-NOT: rt.export
func.func private @f(%context: !rt.kernel_context, %ok: i1, %x: f32) {
  scf.if %ok {
    rt.set_output %context, 0, %x : f32
  } else {
    rt.set_error %context, "not ok"
  }
  return
}
rt.export @f
