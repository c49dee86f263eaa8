; Copies between strided views of any rank. Sizes and strides are arrays of indices.
; A copy may use %threads, or if that is 0 as many as the process may.

define linkonce_odr void @rt.move(ptr %to, ptr %from, i64 %bytes) alwaysinline {
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %bytes, i1 false)
  ret void
}

define linkonce_odr void @rt.zero(ptr %memory, i64 %bytes) alwaysinline {
  call void @llvm.memset.p0.i64(ptr %memory, i8 0, i64 %bytes, i1 false)
  ret void
}

define linkonce_odr i64 @rt.index_at(ptr %indices, i64 %axis) alwaysinline {
  %slot = getelementptr $index, ptr %indices, i64 %axis
  %narrow = load $index, ptr %slot
  %wide = $from_index $index %narrow to i64
  ret i64 %wide
}

; Copies as if all was read before anything is written. Returns false if that takes a temporary,
; and there is no memory for one.
define linkonce_odr i1 @rt.copy(i64 %rank, i64 %unit, ptr %sizes,
    ptr %from, ptr %from_strides, ptr %to, ptr %to_strides, i64 %threads) noinline {
entry:
  %dense_strides = alloca $index, i64 %rank
  br label %next
next:
  %left = phi i64 [%rank, %entry], [%axis, %measure]
  %count = phi i64 [1, %entry], [%larger_count, %measure]
  %is_measured = icmp eq i64 %left, 0
  br i1 %is_measured, label %measured, label %measure
measure:
  %axis = sub i64 %left, 1
  %dense_slot = getelementptr $index, ptr %dense_strides, i64 %axis
  %dense_stride = $to_index i64 %count to $index
  store $index %dense_stride, ptr %dense_slot
  %size = call i64 @rt.index_at(ptr %sizes, i64 %axis)
  %larger_count = call i64 @rt.multiply_add(i64 %count, i64 %size, i64 0)
  br label %next
measured:
  %is_empty = icmp eq i64 %count, 0
  br i1 %is_empty, label %done, label %compare
compare:
  %from_low = call ptr @rt.extreme(i64 %rank, i64 %unit, ptr %sizes, ptr %from, ptr %from_strides, i1 false)
  %from_high = call ptr @rt.extreme(i64 %rank, i64 %unit, ptr %sizes, ptr %from, ptr %from_strides, i1 true)
  %to_low = call ptr @rt.extreme(i64 %rank, i64 %unit, ptr %sizes, ptr %to, ptr %to_strides, i1 false)
  %to_high = call ptr @rt.extreme(i64 %rank, i64 %unit, ptr %sizes, ptr %to, ptr %to_strides, i1 true)
  %is_before = icmp ule ptr %from_high, %to_low
  %is_after = icmp ule ptr %to_high, %from_low
  %is_apart = or i1 %is_before, %is_after
  br i1 %is_apart, label %direct, label %overlapping
direct:
  call void @rt.copy_apart(i64 %rank, i64 %unit, ptr %sizes,
      ptr %from, ptr %from_strides, ptr %to, ptr %to_strides, i64 %threads)
  br label %done
overlapping:
  %bytes = call i64 @rt.multiply_add(i64 %count, i64 %unit, i64 0)
  %dense = call ptr @rt.malloc(i64 %bytes)
  %has_failed = icmp eq ptr %dense, null
  br i1 %has_failed, label %failed, label %indirect
indirect:
  call void @rt.copy_apart(i64 %rank, i64 %unit, ptr %sizes,
      ptr %from, ptr %from_strides, ptr %dense, ptr %dense_strides, i64 %threads)
  call void @rt.copy_apart(i64 %rank, i64 %unit, ptr %sizes,
      ptr %dense, ptr %dense_strides, ptr %to, ptr %to_strides, i64 %threads)
  call void @free(ptr %dense)
  br label %done
done:
  ret i1 true
failed:
  ret i1 false
}

; The address of a view's lowest byte, or the one past its highest.
define linkonce_odr ptr @rt.extreme(i64 %rank, i64 %unit, ptr %sizes, ptr %first, ptr %strides,
    i1 %highest) noinline optsize {
entry:
  %start = zext i1 %highest to i64
  br label %next
next:
  %axis = phi i64 [0, %entry], [%following, %reach]
  %position = phi i64 [%start, %entry], [%further, %reach]
  %is_done = icmp eq i64 %axis, %rank
  br i1 %is_done, label %done, label %reach
reach:
  %size = call i64 @rt.index_at(ptr %sizes, i64 %axis)
  %stride = call i64 @rt.index_at(ptr %strides, i64 %axis)
  %last = sub i64 %size, 1
  %span = mul i64 %last, %stride
  %up = call i64 @llvm.smax.i64(i64 %span, i64 0)
  %down = call i64 @llvm.smin.i64(i64 %span, i64 0)
  %step = select i1 %highest, i64 %up, i64 %down
  %further = add i64 %position, %step
  %following = add i64 %axis, 1
  br label %next
done:
  %bytes = mul i64 %position, %unit
  %address = getelementptr i8, ptr %first, i64 %bytes
  ret ptr %address
}

declare i64 @rt.copier.copy_plan(i64, i64, i64, i64)
declare i64 @rt.copier.share_job(i64, i64)
declare i64 @rt.copier.copy_strided(i64, i64, i64, i64, i64, i64, i64, i64)

; The copier takes addresses as numbers.
define linkonce_odr void @rt.copy_apart(i64 %rank, i64 %unit, ptr %sizes,
    ptr %from, ptr %from_strides, ptr %to, ptr %to_strides, i64 %threads) alwaysinline {
  %sizes_address = ptrtoint ptr %sizes to i64
  %from_address = ptrtoint ptr %from to i64
  %from_strides_address = ptrtoint ptr %from_strides to i64
  %to_address = ptrtoint ptr %to to i64
  %to_strides_address = ptrtoint ptr %to_strides to i64
  call i64 @rt.copier.copy_strided(i64 %rank, i64 %unit, i64 %sizes_address,
      i64 %from_address, i64 %from_strides_address, i64 %to_address, i64 %to_strides_address,
      i64 %threads)
  ret void
}

define linkonce_odr void @rt.copy_job(ptr %job, i64 %threads) alwaysinline {
  %address = ptrtoint ptr %job to i64
  call i64 @rt.copier.share_job(i64 %address, i64 %threads)
  ret void
}

; Returns false if there is no memory for it.
define linkonce_odr i1 @rt.copy_plan(ptr %plan, ptr %from, ptr %to, i64 %threads) alwaysinline {
  %address = ptrtoint ptr %plan to i64
  %from_address = ptrtoint ptr %from to i64
  %to_address = ptrtoint ptr %to to i64
  %answer = call i64 @rt.copier.copy_plan(i64 %address, i64 %from_address, i64 %to_address, i64 %threads)
  %is_copied = icmp ne i64 %answer, 0
  ret i1 %is_copied
}
