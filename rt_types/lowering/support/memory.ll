; Allocation. The memory is plain malloc's; the context only keeps a list of it.
; An odd entry of the list stands for the address before it, whose memory the host owns.

; a * b + c on unsigned numbers, or the largest number if that overflows. No allocation that large
; succeeds, so a size is computed without a check at each step.
define linkonce_odr i64 @rt.multiply_add(i64 %a, i64 %b, i64 %c) alwaysinline {
  %checked = call {i64, i1} @llvm.umul.with.overflow.i64(i64 %a, i64 %b)
  %wrapped = extractvalue {i64, i1} %checked, 0
  %overflows = extractvalue {i64, i1} %checked, 1
  %product = select i1 %overflows, i64 -1, i64 %wrapped
  %sum = call i64 @llvm.uadd.sat.i64(i64 %product, i64 %c)
  ret i64 %sum
}

; The first multiple of a power of two at or after %memory.
define linkonce_odr ptr @rt.align(ptr %memory, i64 %alignment) alwaysinline {
  %address = ptrtoint ptr %memory to i64
  %negated = sub i64 0, %address
  %mask = sub i64 %alignment, 1
  %gap = and i64 %negated, %mask
  %aligned = getelementptr i8, ptr %memory, i64 %gap
  ret ptr %aligned
}

; Memory that the context owns, or null.
define linkonce_odr noalias ptr @rt.alloc(ptr %context, i64 %bytes, i64 %slack) noinline {
  %total = call i64 @llvm.uadd.sat.i64(i64 %bytes, i64 %slack)
  %memory = call ptr @rt.malloc(i64 %total)
  %has_failed = icmp eq ptr %memory, null
  br i1 %has_failed, label %done, label %record
record:
  %is_recorded = call i1 @rt.record(ptr %context, ptr %memory)
  br i1 %is_recorded, label %recorded, label %give_up
recorded:
  ret ptr %memory
give_up:
  call void @free(ptr %memory)
  br label %done
done:
  ret ptr null
}

; Appends to the list. Returns false if that cannot grow.
define linkonce_odr i1 @rt.record(ptr %context, ptr %memory) {
  %heap = call ptr @rt.lock_heap(ptr %context)
  %is_recorded = call i1 @rt.append(ptr %heap, ptr %memory)
  call void @rt.unlock_heap(ptr %context)
  ret i1 %is_recorded
}

define linkonce_odr i1 @rt.append(ptr %heap, ptr %memory) {
entry:
  %owned_field = getelementptr %rt.heap, ptr %heap, i32 0, i32 0
  %length_field = getelementptr %rt.heap, ptr %heap, i32 0, i32 1
  %capacity_field = getelementptr %rt.heap, ptr %heap, i32 0, i32 2
  %old = load ptr, ptr %owned_field
  %length = load i64, ptr %length_field
  %capacity = load i64, ptr %capacity_field
  %is_full = icmp eq i64 %length, %capacity
  br i1 %is_full, label %grow, label %append
grow:
  %larger = call i64 @rt.multiply_add(i64 %capacity, i64 2, i64 8)
  %end = getelementptr ptr, ptr null, i64 %larger
  %bytes = ptrtoint ptr %end to $size
  %new = call ptr @realloc(ptr %old, $size %bytes)
  %has_failed = icmp eq ptr %new, null
  br i1 %has_failed, label %give_up, label %grown
grown:
  store ptr %new, ptr %owned_field
  store i64 %larger, ptr %capacity_field
  br label %append
append:
  %owned = phi ptr [%old, %entry], [%new, %grown]
  %slot = getelementptr ptr, ptr %owned, i64 %length
  store ptr %memory, ptr %slot
  %longer = add i64 %length, 1
  store i64 %longer, ptr %length_field
  ret i1 true
give_up:
  ret i1 false
}

; Takes %memory off the list, and tells whether it was there.
define linkonce_odr i1 @rt.release(ptr %context, ptr %memory) {
  %found = call ptr @rt.take(ptr %context, ptr %memory)
  %was_there = icmp ne ptr %found, null
  ret i1 %was_there
}

; Likewise, but returns the entry, or null.
define linkonce_odr ptr @rt.take(ptr %context, ptr %memory) {
  %heap = call ptr @rt.lock_heap(ptr %context)
  %found = call ptr @rt.remove(ptr %heap, ptr %memory)
  call void @rt.unlock_heap(ptr %context)
  ret ptr %found
}

define linkonce_odr ptr @rt.even(ptr %listed) alwaysinline {
  %address = ptrtoint ptr %listed to i64
  %odd = and i64 %address, 1
  %back = sub i64 0, %odd
  %memory = getelementptr i8, ptr %listed, i64 %back
  ret ptr %memory
}

; The search starts at the newest, unless memory is being freed in the order of its allocation, as
; the tasks of a queue do.
define linkonce_odr ptr @rt.remove(ptr %heap, ptr %memory) {
entry:
  %owned_field = getelementptr %rt.heap, ptr %heap, i32 0, i32 0
  %length_field = getelementptr %rt.heap, ptr %heap, i32 0, i32 1
  %owned = load ptr, ptr %owned_field
  %length = load i64, ptr %length_field
  %is_null = icmp eq ptr %memory, null
  %guess_field = getelementptr %rt.heap, ptr %heap, i32 0, i32 3
  %guess = load i64, ptr %guess_field
  br i1 %is_null, label %absent, label %consider
consider:
  %is_inside = icmp ult i64 %guess, %length
  br i1 %is_inside, label %try, label %next
try:
  %guessed_slot = getelementptr ptr, ptr %owned, i64 %guess
  %guessed = load ptr, ptr %guessed_slot
  %guessed_memory = call ptr @rt.even(ptr %guessed)
  %is_right = icmp eq ptr %guessed_memory, %memory
  %past_guess = add i64 %guess, 1
  %start = select i1 %is_right, i64 %past_guess, i64 %length
  br label %next
next:
  %left = phi i64 [%length, %consider], [%start, %try], [%i, %compare]
  %is_exhausted = icmp eq i64 %left, 0
  br i1 %is_exhausted, label %absent, label %compare
compare:
  %i = sub i64 %left, 1
  %slot = getelementptr ptr, ptr %owned, i64 %i
  %candidate = load ptr, ptr %slot
  %stands_for = call ptr @rt.even(ptr %candidate)
  %is_found = icmp eq ptr %stands_for, %memory
  br i1 %is_found, label %remove, label %next
remove:
  %shorter = sub i64 %length, 1
  %last_slot = getelementptr ptr, ptr %owned, i64 %shorter
  %last = load ptr, ptr %last_slot
  store ptr %last, ptr %slot
  store i64 %shorter, ptr %length_field
  store i64 %left, ptr %guess_field
  ret ptr %candidate
absent:
  ret ptr null
}

; Frees what the context owns. Anything else is borrowed, such as an argument, and is left alone.
define linkonce_odr void @rt.free(ptr %context, ptr %memory) noinline {
  %found = call ptr @rt.take(ptr %context, ptr %memory)
  %is_borrowed = icmp eq ptr %found, null
  br i1 %is_borrowed, label %done, label %owned
owned:
  %is_ours = icmp eq ptr %found, %memory
  br i1 %is_ours, label %ours, label %hosts
ours:
  call void @free(ptr %memory)
  br label %done
hosts:
  call void @rt.let_go(ptr %context, ptr %memory)
  br label %done
done:
  ret void
}

; Whether %memory is one of the first %count pointers of a table. Null never is.
define linkonce_odr i1 @rt.is_listed(ptr %table, i64 %count, ptr %memory) noinline {
entry:
  %is_null = icmp eq ptr %memory, null
  br i1 %is_null, label %absent, label %next
next:
  %i = phi i64 [0, %entry], [%following, %compare]
  %is_exhausted = icmp eq i64 %i, %count
  br i1 %is_exhausted, label %absent, label %compare
compare:
  %slot = getelementptr ptr, ptr %table, i64 %i
  %candidate = load ptr, ptr %slot
  %is_found = icmp eq ptr %candidate, %memory
  %following = add i64 %i, 1
  br i1 %is_found, label %found, label %next
found:
  ret i1 true
absent:
  ret i1 false
}

; Takes over memory that outside code allocated, unless it is null or owned already.
define linkonce_odr i1 @rt.adopt(ptr %context, ptr %memory) noinline {
  %is_null = icmp eq ptr %memory, null
  br i1 %is_null, label %done, label %record
record:
  %found = call ptr @rt.take(ptr %context, ptr %memory)
  %is_new = icmp eq ptr %found, null
  %listed = select i1 %is_new, ptr %memory, ptr %found
  %is_recorded = call i1 @rt.record(ptr %context, ptr %listed)
  br i1 %is_recorded, label %done, label %give_up
give_up:
  call void @free(ptr %memory)
  ret i1 false
done:
  ret i1 true
}

; Frees all that a heap still owns.
define linkonce_odr void @rt.sweep(ptr %heap) alwaysinline {
  %owned = load ptr, ptr %heap
  %never_allocated = icmp eq ptr %owned, null
  br i1 %never_allocated, label %done, label %sweep
sweep:
  %length_field = getelementptr %rt.heap, ptr %heap, i32 0, i32 1
  %length = load i64, ptr %length_field
  call void @rt.free_all(ptr %owned, i64 %length)
  br label %done
done:
  ret void
}

define linkonce_odr void @rt.free_all(ptr %owned, i64 %length) noinline {
entry:
  br label %next
next:
  %i = phi i64 [0, %entry], [%following, %release]
  %is_done = icmp eq i64 %i, %length
  br i1 %is_done, label %done, label %release
release:
  %slot = getelementptr ptr, ptr %owned, i64 %i
  %listed = load ptr, ptr %slot
  %stands_for = call ptr @rt.even(ptr %listed)
  %is_ours = icmp eq ptr %listed, %stands_for
  %memory = select i1 %is_ours, ptr %listed, ptr null
  call void @free(ptr %memory)
  %following = add i64 %i, 1
  br label %next
done:
  call void @free(ptr %owned)
  ret void
}

; Starts to bring a line into the cache. It may lie beyond all memory.
define linkonce_odr void @rt.prefetch(ptr %address, i64 %ahead) alwaysinline {
  %line = getelementptr i8, ptr %address, i64 %ahead
  call void @llvm.prefetch.p0(ptr %line, i32 0, i32 3, i32 1)
  ret void
}
