; The context of one call: how it failed, and which allocations it owns.

%rt.context = type {
  ptr,       ; 0: the printf format of the failure
  [4 x i64], ; 1: the numbers that the format shows
  ptr,       ; 2: the array of owned allocations
  i64,       ; 3: its length
  i64,       ; 4: its capacity
  ptr        ; 5: the lowest stack address that is known to be safe
}

; An entry point sets aside CONTEXT_BYTES for this, and opens it.
define linkonce_odr void @rt.open(ptr %context) alwaysinline {
  store %rt.context zeroinitializer, ptr %context
  ret void
}

; Frees all that the call still owns.
define linkonce_odr void @rt.close(ptr %context) alwaysinline {
  %owned_field = getelementptr %rt.context, ptr %context, i32 0, i32 2
  %owned = load ptr, ptr %owned_field
  %never_allocated = icmp eq ptr %owned, null
  br i1 %never_allocated, label %done, label %sweep
sweep:
  %length_field = getelementptr %rt.context, ptr %context, i32 0, i32 3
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
  %memory = load ptr, ptr %slot
  call void @free(ptr %memory)
  %following = add i64 %i, 1
  br label %next
done:
  call void @free(ptr %owned)
  ret void
}

; Records a failure. Only whoever reports it pays for the formatting.
define linkonce_odr void @rt.fail(ptr %context, ptr %format, i64 %a, i64 %b, i64 %c, i64 %d) cold {
  %a_only = insertvalue [4 x i64] poison, i64 %a, 0
  %up_to_b = insertvalue [4 x i64] %a_only, i64 %b, 1
  %up_to_c = insertvalue [4 x i64] %up_to_b, i64 %c, 2
  %numbers = insertvalue [4 x i64] %up_to_c, i64 %d, 3
  %numbers_field = getelementptr %rt.context, ptr %context, i32 0, i32 1
  store ptr %format, ptr %context
  store [4 x i64] %numbers, ptr %numbers_field
  ret void
}

; Writes the message of the failure as snprintf would, and returns its whole length.
define linkonce_odr i32 @rt.message(ptr %context, ptr %buffer, $size %capacity) cold {
  %format = load ptr, ptr %context
  %numbers_field = getelementptr %rt.context, ptr %context, i32 0, i32 1
  %numbers = load [4 x i64], ptr %numbers_field
  %a = extractvalue [4 x i64] %numbers, 0
  %b = extractvalue [4 x i64] %numbers, 1
  %c = extractvalue [4 x i64] %numbers, 2
  %d = extractvalue [4 x i64] %numbers, 3
  %length = call i32 (ptr, $size, ptr, ...) @snprintf(
      ptr %buffer, $size %capacity, ptr %format, i64 %a, i64 %b, i64 %c, i64 %d)
  ret i32 %length
}

; Whether a recursive function may go deeper. Finding the floor is slow, so the first 32 KiB are
; taken on trust.
define linkonce_odr i1 @rt.has_stack(ptr %context) {
entry:
  %here = call ptr @llvm.stacksave.p0()
  %safe_field = getelementptr %rt.context, ptr %context, i32 0, i32 5
  %safe = load ptr, ptr %safe_field
  %is_first = icmp eq ptr %safe, null
  br i1 %is_first, label %trust, label %compare
trust:
  %trusted = getelementptr i8, ptr %here, i64 -32768
  store ptr %trusted, ptr %safe_field
  ret i1 true
compare:
  %is_safe = icmp ugt ptr %here, %safe
  br i1 %is_safe, label %yes, label %measure
yes:
  ret i1 true
measure:
  %floor = call ptr @rt.stack_floor()
  store ptr %floor, ptr %safe_field
  %is_above = icmp ugt ptr %here, %floor
  ret i1 %is_above
}
