// RUN: rt-types opt %s -p rt-thread-context | filecheck %s

// A failed assertion records its message, and returns false.
// CHECK-LABEL: func.func private @kernel.inner(%context: !rt.kernel_context, %ok: i1) -> i1
// CHECK-NEXT: cf.cond_br %ok
// CHECK: [[TRUE:%.*]] = arith.constant true
// CHECK-NEXT: func.return [[TRUE]]
// CHECK: func.call @rt.fail(%context,
// CHECK: [[FALSE:%.*]] = arith.constant false
// CHECK-NEXT: func.return [[FALSE]]
func.func private @inner(%ok: i1) {
  cf.assert %ok, "100% wrong"
  return
}

// A caller passes the context on, and goes on only if the status is true.
// CHECK-LABEL: func.func private @kernel.outer(
// CHECK-NEXT: [[STATUS:%.*]] = func.call @kernel.inner(%context, %ok)
// CHECK-NEXT: cf.cond_br [[STATUS]]
func.func @outer(%ok: i1) {
  func.call @inner(%ok) : (i1) -> ()
  return
}

// The message is a printf format, in which the user's text stays text.
// CHECK: assertion failed: 100%% wrong
