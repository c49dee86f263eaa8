; The functions of machine.py that are the same on every CPU.

!0 = !{i32 1}

declare void @llvm.prefetch.p0(ptr, i32, i32, i32)

define internal i64 @rt.copier.vector_bytes() alwaysinline {
  ret i64 $vector_bytes
}

define internal i64 @rt.copier.can_shuffle() alwaysinline {
  ret i64 $can_shuffle
}

define internal i64 @rt.copier.allocate(i64 %bytes) alwaysinline {
  %memory = call ptr @rt.malloc(i64 %bytes)
  %address = ptrtoint ptr %memory to i64
  ret i64 %address
}

define internal i64 @rt.copier.release(i64 %address) alwaysinline {
  %memory = inttoptr i64 %address to ptr
  call void @free(ptr %memory)
  ret i64 0
}

define internal i64 @rt.copier.index_at(i64 %address, i64 %position) alwaysinline {
  %indices = inttoptr i64 %address to ptr
  %index = call i64 @rt.index_at(ptr %indices, i64 %position)
  ret i64 %index
}

define internal i64 @rt.copier.load_byte(i64 %address) alwaysinline {
  %pointer = inttoptr i64 %address to ptr
  %byte = load i8, ptr %pointer
  %wide = zext i8 %byte to i64
  ret i64 %wide
}

define internal i64 @rt.copier.store_byte(i64 %address, i64 %wide) alwaysinline {
  %pointer = inttoptr i64 %address to ptr
  %byte = trunc i64 %wide to i8
  store i8 %byte, ptr %pointer
  ret i64 0
}

define internal i64 @rt.copier.store_bits(i64 %address, i64 %mask, i64 %bits) alwaysinline {
  %pointer = inttoptr i64 %address to ptr
  call void @rt.store_bits(ptr %pointer, i64 %mask, i64 %bits)
  ret i64 0
}

define internal i64 @rt.copier.copy_bytes(i64 %target, i64 %source, i64 %count) alwaysinline {
  %to = inttoptr i64 %target to ptr
  %from = inttoptr i64 %source to ptr
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %count, i1 false)
  ret i64 0
}

define internal i64 @rt.copier.zero_bytes(i64 %target, i64 %count) alwaysinline {
  %to = inttoptr i64 %target to ptr
  call void @rt.zero(ptr %to, i64 %count)
  ret i64 0
}

; Into the second level of the cache: the first is too small for a block.
define internal i64 @rt.copier.prefetch(i64 %address) alwaysinline {
  %pointer = inttoptr i64 %address to ptr
  call void @llvm.prefetch.p0(ptr %pointer, i32 0, i32 2, i32 1)
  ret i64 0
}

define internal i64 @rt.copier.prefetch_to_write(i64 %address) alwaysinline {
  %pointer = inttoptr i64 %address to ptr
  call void @llvm.prefetch.p0(ptr %pointer, i32 1, i32 3, i32 1)
  ret i64 0
}

; Window %offset of one of the four periods.
define internal <16 x i8> @rt.copier.window(i64 %start, i64 %offset) alwaysinline {
  %address = add i64 %start, %offset
  %pointer = inttoptr i64 %address to ptr
  %window = load <16 x i8>, ptr %pointer, align 1
  ret <16 x i8> %window
}

define internal <32 x i8> @rt.copier.pick([2 x i64] %starts, i64 %offset, <16 x i8> %mask) alwaysinline {
  %first = extractvalue [2 x i64] %starts, 0
  %second = extractvalue [2 x i64] %starts, 1
  %low = call <16 x i8> @rt.copier.window(i64 %first, i64 %offset)
  %high = call <16 x i8> @rt.copier.window(i64 %second, i64 %offset)
  %picked = call <32 x i8> @rt.copier.look_up(<16 x i8> %low, <16 x i8> %high, <16 x i8> %mask)
  ret <32 x i8> %picked
}

define internal void @rt.copier.put([2 x i64] %starts, i64 %offset, <32 x i8> %pair) alwaysinline {
  %words = bitcast <32 x i8> %pair to <4 x i64>
  %low = shufflevector <4 x i64> %words, <4 x i64> poison, <2 x i32> <i32 0, i32 1>
  %high = shufflevector <4 x i64> %words, <4 x i64> poison, <2 x i32> <i32 2, i32 3>
  %first = extractvalue [2 x i64] %starts, 0
  %second = extractvalue [2 x i64] %starts, 1
  %first_address = add i64 %first, %offset
  %second_address = add i64 %second, %offset
  %first_pointer = inttoptr i64 %first_address to ptr
  %second_pointer = inttoptr i64 %second_address to ptr
  store <2 x i64> %low, ptr %first_pointer, align 1
  store <2 x i64> %high, ptr %second_pointer, align 1
  ret void
}

define internal i64 @rt.copier.run_program(i64 %program, i64 %vectors, i64 %sources, i64 %targets) alwaysinline {
entry:
  %start = inttoptr i64 %program to ptr
  %source_array = inttoptr i64 %sources to ptr
  %target_array = inttoptr i64 %targets to ptr
  %reads = load [2 x [2 x i64]], ptr %source_array
  %writes = load [2 x [2 x i64]], ptr %target_array
  %front_reads = extractvalue [2 x [2 x i64]] %reads, 0
  %back_reads = extractvalue [2 x [2 x i64]] %reads, 1
  %front_writes = extractvalue [2 x [2 x i64]] %writes, 0
  %back_writes = extractvalue [2 x [2 x i64]] %writes, 1
  br label %vector
vector:
  %header = phi ptr [%start, %entry], [%following, %store]
  %vectors_left = phi i64 [%vectors, %entry], [%fewer_vectors, %store]
  %place = load i64, ptr %header
  %count_field = getelementptr i64, ptr %header, i64 1
  %count = load i64, ptr %count_field
  %first = getelementptr i64, ptr %header, i64 2
  br label %window
window:
  %step = phi ptr [%first, %vector], [%following, %window]
  %windows_left = phi i64 [%count, %vector], [%fewer_windows, %window]
  %front = phi <32 x i8> [zeroinitializer, %vector], [%more_front, %window]
  %back = phi <32 x i8> [zeroinitializer, %vector], [%more_back, %window]
  %mask = load <16 x i8>, ptr %step, align 8
  %offset_field = getelementptr i64, ptr %step, i64 2
  %offset = load i64, ptr %offset_field
  %picked_front = call <32 x i8> @rt.copier.pick([2 x i64] %front_reads, i64 %offset, <16 x i8> %mask)
  %picked_back = call <32 x i8> @rt.copier.pick([2 x i64] %back_reads, i64 %offset, <16 x i8> %mask)
  %more_front = or <32 x i8> %front, %picked_front
  %more_back = or <32 x i8> %back, %picked_back
  %following = getelementptr i64, ptr %step, i64 3
  %fewer_windows = sub i64 %windows_left, 1
  %is_whole = icmp eq i64 %fewer_windows, 0
  br i1 %is_whole, label %store, label %window
store:
  call void @rt.copier.put([2 x i64] %front_writes, i64 %place, <32 x i8> %more_front)
  call void @rt.copier.put([2 x i64] %back_writes, i64 %place, <32 x i8> %more_back)
  %fewer_vectors = sub i64 %vectors_left, 1
  %is_done = icmp eq i64 %fewer_vectors, 0
  br i1 %is_done, label %done, label %vector
done:
  ret i64 0
}
