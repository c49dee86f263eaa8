; The host of every hosted call: it takes the GIL, and hands each event to the call's Python object.
;
; A thread that asks for the GIL while the interpreter shuts down is killed or crashes. So there is a
; gate: a thread counts itself in, and only then looks whether the gate is closed.

@py.True = external global i8
@py.None = external global i8

@py.entering = internal global i32 0 ; The threads that are past the gate, and wait for the GIL.
@py.closer = internal global i64 0   ; The thread that has closed it, and may still pass.
@py.kept_states = internal global i32 0
@py.event_format = internal constant [5 x i8] c"LKKO\00"

declare i64 @pthread_self()
declare i32 @PyGILState_Ensure()
declare ptr @PyGILState_GetThisThreadState()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare void @PyErr_Clear()
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare void @py.free_capsule(ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)

; Opens a context whose call keeps %object alive until it ends.
define i1 @py.open(ptr %context, ptr %object) {
  call void @rt.open(ptr %context)
  %is_open = call i1 @rt.open_call(ptr %context, ptr @py.host, ptr %object)
  %kept = select i1 %is_open, ptr %object, ptr null
  call void @Py_IncRef(ptr %kept)
  ret i1 %is_open
}

; A capsule that will free an allocation which was the call's until now, or else None.
define ptr @py.take(ptr %context, ptr %memory) {
  %was_ours = call i1 @rt.share(ptr %context, ptr %memory)
  br i1 %was_ours, label %wrap, label %none
wrap:
  %capsule = call ptr @PyCapsule_New(ptr %memory, ptr null, ptr @py.free_capsule)
  ret ptr %capsule
none:
  call void @Py_IncRef(ptr @py.None)
  ret ptr @py.None
}

; If this thread may pass, it stays counted, and counts itself out once it is inside.
define internal i1 @py.pass_gate() {
  atomicrmw add ptr @py.entering, i32 1 seq_cst
  %closer = load atomic i64, ptr @py.closer seq_cst, align 8
  %thread = call i64 @pthread_self()
  %is_open = icmp eq i64 %closer, 0
  %is_closer = icmp eq i64 %closer, %thread
  %may_pass = or i1 %is_open, %is_closer
  br i1 %may_pass, label %enter, label %turn_back
turn_back:
  atomicrmw sub ptr @py.entering, i32 1 seq_cst
  ret i1 false
enter:
  ret i1 true
}

define internal i1 @py.host(ptr %object, i64 %event, ptr %context, ptr %data) {
  %may_pass = call i1 @py.pass_gate()
  br i1 %may_pass, label %enter, label %closed
closed:
  ret i1 false
enter:
  %state = call i32 @py.enter()
  atomicrmw sub ptr @py.entering, i32 1 seq_cst
  %answer = call ptr @py.deliver(ptr %object, i64 %event, ptr %context, ptr %data)
  %has_succeeded = icmp eq ptr %answer, @py.True
  call void @Py_DecRef(ptr %answer)
  %is_last = icmp eq i64 %event, -3
  %dropped = select i1 %is_last, ptr %object, ptr null
  call void @Py_DecRef(ptr %dropped)
  call void @PyGILState_Release(i32 %state)
  ret i1 %has_succeeded
}

; Takes the GIL. A worker's thread state costs more to make than a handler does to call, so an extra
; count keeps it. Nothing frees that of a worker which retires, and so only the first few are kept.
define internal i32 @py.enter() {
  %known = call ptr @PyGILState_GetThisThreadState()
  %state = call i32 @PyGILState_Ensure()
  %kept = load i32, ptr @py.kept_states
  %is_new = icmp eq ptr %known, null
  %has_room = icmp ult i32 %kept, $max_kept_states
  %is_kept = and i1 %is_new, %has_room
  br i1 %is_kept, label %keep, label %done
keep:
  %more = add i32 %kept, 1
  store i32 %more, ptr @py.kept_states
  call i32 @PyGILState_Ensure()
  br label %done
done:
  ret i32 %state
}

; Deletes the thread state that a worker has kept. Without the GIL, an object that other threads have
; dropped waits for the thread state that made it, which never runs while its worker sleeps.
define void @py.drop_state() {
  %may_pass = call i1 @py.pass_gate()
  br i1 %may_pass, label %look, label %done
look:
  %known = call ptr @PyGILState_GetThisThreadState()
  %is_kept = icmp ne ptr %known, null
  br i1 %is_kept, label %drop, label %leave
drop:
  %state = call i32 @PyGILState_Ensure()
  atomicrmw sub ptr @py.entering, i32 1 seq_cst
  call void @PyGILState_Release(i32 0) ; The extra count, which was taken in the state LOCKED.
  call void @PyGILState_Release(i32 %state)
  br label %done
leave:
  atomicrmw sub ptr @py.entering, i32 1 seq_cst
  br label %done
done:
  ret void
}

; A signal's exception is raised at the first line of Python that runs, where nothing can catch it
; yet. Then the event is delivered again, with that exception.
define internal ptr @py.deliver(ptr %object, i64 %event, ptr %context, ptr %data) {
  %type_slot = alloca ptr
  %error_slot = alloca ptr
  %traceback_slot = alloca ptr
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
      ptr %object, ptr @py.event_format, i64 %event, ptr %context, ptr %data, ptr @py.None)
  %has_raised = icmp eq ptr %answer, null
  br i1 %has_raised, label %again, label %done
done:
  ret ptr %answer
again:
  call void @PyErr_Fetch(ptr %type_slot, ptr %error_slot, ptr %traceback_slot)
  call void @PyErr_NormalizeException(ptr %type_slot, ptr %error_slot, ptr %traceback_slot)
  %type = load ptr, ptr %type_slot
  %error = load ptr, ptr %error_slot
  %traceback = load ptr, ptr %traceback_slot
  %second = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
      ptr %object, ptr @py.event_format, i64 %event, ptr %context, ptr %data, ptr %error)
  call void @PyErr_Clear()
  call void @Py_DecRef(ptr %type)
  call void @Py_DecRef(ptr %error)
  call void @Py_DecRef(ptr %traceback)
  ret ptr %second
}

; Without the GIL: closes the gate, and waits until all who have passed it are inside.
define void @py.close_gate() {
  %thread = call i64 @pthread_self()
  store atomic i64 %thread, ptr @py.closer seq_cst, align 8
  br label %look
look:
  %entering = load atomic i32, ptr @py.entering seq_cst, align 4
  %is_clear = icmp eq i32 %entering, 0
  br i1 %is_clear, label %done, label %wait
wait:
  call i32 @sched_yield()
  br label %look
done:
  ret void
}

; A forked child does not have the threads that were counted.
define void @py.forget_threads() {
  store atomic i32 0, ptr @py.entering seq_cst, align 4
  ret void
}

; The bytes of the message of a failure, with room for its end; 0 if nothing has failed.
define i64 @py.message_bytes(ptr %context) {
  %has_failed = call i1 @rt.has_failed(ptr %context)
  br i1 %has_failed, label %measure, label %fine
measure:
  %length = call i32 @rt.message(ptr %context, ptr null, i64 0)
  %wide = zext i32 %length to i64
  %bytes = add i64 %wide, 1
  ret i64 %bytes
fine:
  ret i64 0
}
