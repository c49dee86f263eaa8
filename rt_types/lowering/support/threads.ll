; How many threads there may be, and those that share a large copy.

declare $optional i32 @pthread_create(ptr, ptr, ptr, ptr)
declare $optional i32 @pthread_join($size, ptr)
declare i32 @sched_getaffinity(i32, $size, ptr)
declare ptr @getenv(ptr)
declare i32 @atoi(ptr)
declare i1024 @llvm.ctpop.i1024(i1024)

@rt.limit_variable = internal constant [17 x i8] c"RT_TYPES_THREADS\00"

; The number in RT_TYPES_THREADS, or else that of the CPUs which this thread may use.
define linkonce_odr i32 @rt.choose_limit() {
  %cpus = alloca i1024
  %text = call ptr @getenv(ptr @rt.limit_variable)
  %is_set = icmp ne ptr %text, null
  br i1 %is_set, label %read, label %measure
read:
  %stated = call i32 @atoi(ptr %text)
  %is_positive = icmp sgt i32 %stated, 0
  br i1 %is_positive, label %as_stated, label %measure
as_stated:
  ret i32 %stated
measure:
  store i1024 1, ptr %cpus
  call i32 @sched_getaffinity(i32 0, $size 128, ptr %cpus)
  %mask = load i1024, ptr %cpus
  %count = call i1024 @llvm.ctpop.i1024(i1024 %mask)
  %limit = trunc i1024 %count to i32
  ret i32 %limit
}

; The rest are functions of the copier's machine.py.

define linkonce_odr i64 @rt.copier.has_threads() alwaysinline {
  %can_start = icmp ne ptr @pthread_create, null
  %can_join = icmp ne ptr @pthread_join, null
  %is_linked = and i1 %can_start, %can_join
  %has_threads = and i1 %is_linked, $is_linux
  %answer = zext i1 %has_threads to i64
  ret i64 %answer
}

define linkonce_odr i64 @rt.copier.thread_limit() alwaysinline {
  %limit = call i32 @rt.choose_limit()
  %wide = zext i32 %limit to i64
  ret i64 %wide
}

define linkonce_odr i64 @rt.copier.call(i64 %address, i64 %argument) alwaysinline {
  %function = inttoptr i64 %address to ptr
  %result = call i64 %function(i64 %argument)
  ret i64 %result
}

define linkonce_odr ptr @rt.copier.thread(ptr %record) {
  %function = load i64, ptr %record
  %argument = ptrtoint ptr %record to i64
  call i64 @rt.copier.call(i64 %function, i64 %argument)
  ret ptr null
}

define linkonce_odr i64 @rt.copier.start_thread(i64 %address) alwaysinline {
  %record = inttoptr i64 %address to ptr
  %handle = alloca $size
  %error = call i32 @pthread_create(ptr %handle, ptr null, ptr @rt.copier.thread, ptr %record)
  %is_started = icmp eq i32 %error, 0
  %thread = load ptr, ptr %handle
  %number = ptrtoint ptr %thread to i64
  %result = select i1 %is_started, i64 %number, i64 0
  ret i64 %result
}

define linkonce_odr i64 @rt.copier.join_thread(i64 %number) alwaysinline {
  %thread = $to_size i64 %number to $size
  call i32 @pthread_join($size %thread, ptr null)
  ret i64 0
}
