; The threads that run tasks. One mutex guards all that is here, and who waits for which task.

declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @pthread_detach($size)
declare i32 @pthread_key_create(ptr, ptr)
declare i32 @pthread_setspecific(i32, ptr)
declare ptr @pthread_getspecific(i32)

@rt.mutex = internal global [64 x i8] zeroinitializer, align 16
@rt.has_work = internal global [64 x i8] zeroinitializer, align 16
@rt.has_finished = internal global [64 x i8] zeroinitializer, align 16
@rt.worker_key = internal global i32 0 ; Its value is not null in a worker.
@rt.is_prepared = internal global i1 false
@rt.first = internal global ptr null   ; The queue of tasks that can run.
@rt.last = internal global ptr null
@rt.limit = internal global i32 0      ; How many workers may run at once.
@rt.threads = internal global i32 0    ; Those that are alive and not blocked.
@rt.idle = internal global i32 0       ; Those that sleep, and that nobody has woken.
@rt.wakeups = internal global i32 0
@rt.demand = internal global i32 0     ; The queued tasks, less the workers about to look for one.
@rt.task_hook = internal global ptr null, align 8

define internal void @rt.lock() alwaysinline {
  call i32 @pthread_mutex_lock(ptr @rt.mutex)
  ret void
}

define internal void @rt.unlock() alwaysinline {
  call i32 @pthread_mutex_unlock(ptr @rt.mutex)
  ret void
}

; Adds to a counter, and returns the sum.
define internal i32 @rt.count(ptr %counter, i32 %step) alwaysinline {
  %old = load i32, ptr %counter
  %new = add i32 %old, %step
  store i32 %new, ptr %counter
  ret i32 %new
}

define internal i1 @rt.is_worker() {
  %is_prepared = load i1, ptr @rt.is_prepared
  br i1 %is_prepared, label %ask, label %no
ask:
  %key = load i32, ptr @rt.worker_key
  %mark = call ptr @pthread_getspecific(i32 %key)
  %is_worker = icmp ne ptr %mark, null
  ret i1 %is_worker
no:
  ret i1 false
}

; Starts the first worker if there is none yet. Returns false if there can be none.
define internal i1 @rt.has_pool() {
entry:
  %known = load atomic i32, ptr @rt.limit acquire, align 4
  %is_running = icmp ne i32 %known, 0
  br i1 %is_running, label %running, label %lock
running:
  ret i1 true
lock:
  call void @rt.lock()
  %is_prepared = load i1, ptr @rt.is_prepared
  br i1 %is_prepared, label %recheck, label %prepare
prepare:
  call i32 @pthread_key_create(ptr @rt.worker_key, ptr null)
  call void @rt.after_fork(ptr @rt.forget_workers)
  store i1 true, ptr @rt.is_prepared
  br label %recheck
recheck:
  %now = load i32, ptr @rt.limit
  %was_started = icmp ne i32 %now, 0
  br i1 %was_started, label %done, label %start
start:
  %is_started = call i1 @rt.add_worker()
  %chosen = call i32 @rt.choose_limit()
  %limit = select i1 %is_started, i32 %chosen, i32 0
  store atomic i32 %limit, ptr @rt.limit release, align 4
  br label %done
done:
  %result = phi i1 [true, %recheck], [%is_started, %start]
  call void @rt.unlock()
  ret i1 %result
}

; A forked child has no workers, and its parent's tasks are not its own.
define linkonce_odr void @rt.forget_workers() {
  call i32 @pthread_mutex_init(ptr @rt.mutex, ptr null)
  call i32 @pthread_cond_init(ptr @rt.has_work, ptr null)
  call i32 @pthread_cond_init(ptr @rt.has_finished, ptr null)
  store ptr null, ptr @rt.first
  store i32 0, ptr @rt.limit
  store i32 0, ptr @rt.threads
  store i32 0, ptr @rt.idle
  store i32 0, ptr @rt.wakeups
  store i32 0, ptr @rt.demand
  ret void
}

define internal i1 @rt.add_worker() {
  %thread = alloca $size
  %error = call i32 @pthread_create(ptr %thread, ptr null, ptr @rt.work, ptr null)
  %is_started = icmp eq i32 %error, 0
  br i1 %is_started, label %started, label %done
started:
  %identity = load $size, ptr %thread
  call i32 @pthread_detach($size %identity)
  call i32 @rt.count(ptr @rt.threads, i32 1)
  call i32 @rt.count(ptr @rt.demand, i32 -1)
  br label %done
done:
  ret i1 %is_started
}

; With the lock: wakes or starts a worker, if a queued task has none on its way.
define internal void @rt.recruit() {
  %demand = load i32, ptr @rt.demand
  %is_needed = icmp sgt i32 %demand, 0
  br i1 %is_needed, label %needed, label %done
needed:
  %idle = load i32, ptr @rt.idle
  %has_sleeper = icmp sgt i32 %idle, 0
  br i1 %has_sleeper, label %wake, label %consider
wake:
  call i32 @rt.count(ptr @rt.idle, i32 -1)
  call i32 @rt.count(ptr @rt.wakeups, i32 1)
  call i32 @rt.count(ptr @rt.demand, i32 -1)
  call i32 @pthread_cond_signal(ptr @rt.has_work)
  br label %done
consider:
  %threads = load i32, ptr @rt.threads
  %limit = load i32, ptr @rt.limit
  %has_room = icmp slt i32 %threads, %limit
  br i1 %has_room, label %add, label %done
add:
  call i1 @rt.add_worker()
  br label %done
done:
  ret void
}

; With the lock. What a worker queues goes first, so that a tree of tasks is walked in depth, and
; few of them are alive at once.
define internal void @rt.enqueue(ptr %task) {
  %first = load ptr, ptr @rt.first
  %is_empty = icmp eq ptr %first, null
  %link = call ptr @rt.link_of(ptr %task)
  br i1 %is_empty, label %only, label %choose
only:
  store ptr %task, ptr @rt.last
  br label %front
choose:
  %is_worker = call i1 @rt.is_worker()
  br i1 %is_worker, label %front, label %back
front:
  store ptr %first, ptr %link
  store ptr %task, ptr @rt.first
  br label %done
back:
  %last = load ptr, ptr @rt.last
  %last_link = call ptr @rt.link_of(ptr %last)
  store ptr null, ptr %link
  store ptr %task, ptr %last_link
  store ptr %task, ptr @rt.last
  br label %done
done:
  call i32 @rt.count(ptr @rt.demand, i32 1)
  call void @rt.recruit()
  ret void
}

; A worker. Whenever it comes to %look, it has been counted against the demand.
define internal ptr @rt.work(ptr %unused) {
entry:
  call void @rt.lock()
  %key = load i32, ptr @rt.worker_key
  call i32 @pthread_setspecific(i32 %key, ptr @rt.worker_key)
  br label %look
look:
  %threads = load i32, ptr @rt.threads
  %limit = load i32, ptr @rt.limit
  %is_spare = icmp sgt i32 %threads, %limit
  br i1 %is_spare, label %retire, label %pop
retire:
  call i32 @rt.count(ptr @rt.threads, i32 -1)
  call i32 @rt.count(ptr @rt.demand, i32 1)
  call void @rt.recruit()
  call void @rt.unlock()
  ret ptr null
pop:
  %task = load ptr, ptr @rt.first
  %is_empty = icmp eq ptr %task, null
  br i1 %is_empty, label %rest, label %run
run:
  %link = call ptr @rt.link_of(ptr %task)
  %second = load ptr, ptr %link
  store ptr %second, ptr @rt.first
  call void @rt.unlock()
  call void @rt.run(ptr %task, i32 -1)
  %hook = load atomic ptr, ptr @rt.task_hook acquire, align 8
  %has_hook = icmp ne ptr %hook, null
  br i1 %has_hook, label %tell, label %relock
tell:
  call void %hook()
  br label %relock
relock:
  call void @rt.lock()
  br label %look
rest:
  call i32 @rt.count(ptr @rt.demand, i32 1)
  call i32 @rt.count(ptr @rt.idle, i32 1)
  br label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr @rt.has_work, ptr @rt.mutex)
  %wakeups = load i32, ptr @rt.wakeups
  %is_woken = icmp sgt i32 %wakeups, 0
  br i1 %is_woken, label %woken, label %sleep
woken:
  call i32 @rt.count(ptr @rt.wakeups, i32 -1)
  br label %look
}

; With the lock: sleeps until the word at %flag is set. A worker does so only in code that could not
; be suspended, such as a kernel that a handler has called, and another takes its place meanwhile.
define internal void @rt.sleep_until(ptr %flag) {
entry:
  %is_worker = call i1 @rt.is_worker()
  %one = zext i1 %is_worker to i32
  %minus_one = sext i1 %is_worker to i32
  call i32 @rt.count(ptr @rt.threads, i32 %minus_one)
  call void @rt.recruit()
  br label %test
test:
  %word = load i64, ptr %flag
  %is_set = icmp ne i64 %word, 0
  br i1 %is_set, label %done, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr @rt.has_finished, ptr @rt.mutex)
  br label %test
done:
  call i32 @rt.count(ptr @rt.threads, i32 %one)
  ret void
}

; Says that this thread is about to wait in the host, or has done so. Another worker takes its place.
define linkonce_odr void @rt.stand_aside(i1 %is_leaving) {
  call void @rt.lock()
  %is_worker = call i1 @rt.is_worker()
  %step = select i1 %is_leaving, i32 -1, i32 1
  %change = select i1 %is_worker, i32 %step, i32 0
  call i32 @rt.count(ptr @rt.threads, i32 %change)
  call void @rt.recruit()
  call void @rt.unlock()
  ret void
}

; Has each worker call %hook, without the lock, whenever a task of its has ended or is suspended.
define linkonce_odr void @rt.after_each_task(ptr %hook) {
  store atomic ptr %hook, ptr @rt.task_hook release, align 8
  ret void
}
