// RUN: rt-types opt %s -p rt-outline-tasks,rt-thread-context,rt-lower-tasks | filecheck %s

// The task holds a reference to what it waits for. Its token is unused, and so dropped.
// CHECK-LABEL: @kernel.f(
// CHECK: func.call @rt.retain(
// CHECK: %[[TASK:.*]] = func.call @rt.new_task(%context,
// CHECK-COUNT-2: func.call @rt.handle(%[[TASK]],
// CHECK: func.call @rt.launch(%[[TASK]])
// CHECK: func.call @rt.drop(
// Its code is a state machine, which returns what it waits for.
// CHECK-LABEL: func.func private @kernel.task.0(%context: !rt.kernel_context) -> !llvm.ptr
// CHECK: cf.switch
// CHECK: arith.muli
func.func @f(%after: !async.token, %x: i32) -> !async.value<i32> {
  %token, %value = async.execute [%after] -> !async.value<i32> {
    %y = arith.muli %x, %x : i32
    async.yield %y : i32
  }
  return %value : !async.value<i32>
}
