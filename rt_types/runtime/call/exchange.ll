; Makes a PyTorch tensor look like an ndarray, for the length of one call.

@torch.Tensor = external global i8
@torch.Parameter = external global i8
@torch.requires_grad = external global i8
@torch.is_grad_enabled = external global i8
@torch.increment_version = external global i8
@py.False = external global i8
@py.True = external global i8
@py.dtypes = external global [$codes x [$widths x ptr]]

declare i32 @torch.describe(ptr, ptr)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare ptr @PyObject_CallNoArgs(ptr)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyTuple_Pack(i64, ...)
declare void @PyErr_Clear()
declare void @Py_DecRef(ptr)

%Tensor = type {ptr, i32, i32, i32, i8, i8, i16, ptr, ptr, i64}

; Fills %room, which can take %most_axes, and returns it. For anything unusual, returns null.
define ptr @py.exchange(ptr %object, ptr %type, ptr %room, i32 %most_axes, i1 %is_written) {
  %described = alloca %Tensor
  %is_tensor = icmp eq ptr %type, @torch.Tensor
  %is_parameter = icmp eq ptr %type, @torch.Parameter
  %is_known = or i1 %is_tensor, %is_parameter
  br i1 %is_known, label %inspect, label %other
inspect:
  %is_plain = call i1 @is_plain(ptr %object)
  br i1 %is_plain, label %describe, label %failed
describe:
  %status = call i32 @torch.describe(ptr %object, ptr %described)
  %is_described = icmp eq i32 %status, 0
  br i1 %is_described, label %fill, label %failed
fill:
  %tensor = load %Tensor, ptr %described
  %is_filled = call i1 @fill(%Tensor %tensor, ptr %room, i32 %most_axes)
  br i1 %is_filled, label %measure, label %other
measure:
  %is_stored = call i1 @is_stored(ptr %object, ptr %room, %Tensor %tensor)
  br i1 %is_stored, label %filled, label %other
filled:
  br i1 %is_written, label %mark, label %done
mark:
  %is_marked = call i1 @mark_written(ptr %object)
  br i1 %is_marked, label %done, label %failed
done:
  ret ptr %room
failed:
  call void @PyErr_Clear()
  br label %other
other:
  ret ptr null
}

; Whether its memory holds its values, and autograd would record no use of it.
define internal i1 @is_plain(ptr %object) {
  %body_slot = getelementptr i8, ptr %object, i64 $body_offset
  %body = load ptr, ptr %body_slot
  %keys_slot = getelementptr i8, ptr %body, i64 $keys_offset
  %keys = load i64, ptr %keys_slot
  %strange = and i64 %keys, $strange_keys
  %is_dense = icmp eq i64 %strange, 0
  br i1 %is_dense, label %ask, label %other
ask:
  %answer = call ptr @PyObject_GetAttr(ptr %object, ptr @torch.requires_grad)
  call void @Py_DecRef(ptr %answer)
  %needs_gradient = icmp eq ptr %answer, @py.True
  br i1 %needs_gradient, label %ask_mode, label %answered
ask_mode:
  %mode = call ptr @PyObject_CallNoArgs(ptr @torch.is_grad_enabled)
  call void @Py_DecRef(ptr %mode)
  br label %answered
answered:
  %is_recorded = phi ptr [%answer, %ask], [%mode, %ask_mode]
  %is_plain = icmp eq ptr %is_recorded, @py.False
  ret i1 %is_plain
other:
  ret i1 false
}

; Whether its last element lies in its storage, which can be shrunk under it. Strides are never
; negative, and an empty tensor may fail this.
define internal i1 @is_stored(ptr %object, ptr %room, %Tensor %tensor) {
entry:
  %rank = extractvalue %Tensor %tensor, 3
  %data_slot = getelementptr i8, ptr %room, i64 $data_offset
  %first = load i64, ptr %data_slot
  %shape = getelementptr i8, ptr %room, i64 $head_bytes
  %strides = getelementptr i64, ptr %shape, i32 %rank
  br label %next
next:
  %axis = phi i32 [0, %entry], [%following, %step]
  %last = phi i64 [%first, %entry], [%further, %step]
  %is_done = icmp eq i32 %axis, %rank
  br i1 %is_done, label %compare, label %step
step:
  %size_slot = getelementptr i64, ptr %shape, i32 %axis
  %size = load i64, ptr %size_slot
  %stride_slot = getelementptr i64, ptr %strides, i32 %axis
  %stride = load i64, ptr %stride_slot
  %steps = sub i64 %size, 1
  %distance = mul i64 %steps, %stride
  %further = add i64 %last, %distance
  %following = add i32 %axis, 1
  br label %next
compare:
  %body_slot = getelementptr i8, ptr %object, i64 $body_offset
  %body = load ptr, ptr %body_slot
  %storage_slot = getelementptr i8, ptr %body, i64 $storage_offset
  %storage = load ptr, ptr %storage_slot
  %start_slot = getelementptr i8, ptr %storage, i64 $start_offset
  %start = load i64, ptr %start_slot
  %length_slot = getelementptr i8, ptr %storage, i64 $length_offset
  %length = load i64, ptr %length_slot
  %bits = extractvalue %Tensor %tensor, 5
  %narrow_unit = lshr i8 %bits, 3
  %unit = zext i8 %narrow_unit to i64
  %end = add i64 %last, %unit
  %needed = sub i64 %end, %start
  %fits = icmp ule i64 %needed, %length
  %has_memory = icmp ne i64 %start, 0
  %is_stored = and i1 %fits, %has_memory
  ret i1 %is_stored
}

define internal i1 @mark_written(ptr %object) {
  %tensors = call ptr (i64, ...) @PyTuple_Pack(i64 1, ptr %object)
  %has_failed = icmp eq ptr %tensors, null
  br i1 %has_failed, label %failed, label %mark
mark:
  %none = call ptr @PyObject_CallOneArg(ptr @torch.increment_version, ptr %tensors)
  call void @Py_DecRef(ptr %tensors)
  call void @Py_DecRef(ptr %none)
  %is_marked = icmp ne ptr %none, null
  ret i1 %is_marked
failed:
  ret i1 false
}

; The dtype of its elements, or null.
define internal ptr @dtype_of(%Tensor %tensor) {
  %code = extractvalue %Tensor %tensor, 4
  %bits = extractvalue %Tensor %tensor, 5
  %lanes = extractvalue %Tensor %tensor, 6
  %is_listed = icmp ult i8 %code, $codes
  %is_single = icmp eq i16 %lanes, 1
  %is_possible = and i1 %is_listed, %is_single
  br i1 %is_possible, label %find, label %other
find:
  %bytes = lshr i8 %bits, 3
  %slot = getelementptr [$widths x ptr], ptr @py.dtypes, i8 %code, i8 %bytes
  %dtype = load ptr, ptr %slot
  ret ptr %dtype
other:
  ret ptr null
}

define internal i1 @fill(%Tensor %tensor, ptr %room, i32 %most_axes) {
  %start = extractvalue %Tensor %tensor, 0
  %rank = extractvalue %Tensor %tensor, 3
  %dtype = call ptr @dtype_of(%Tensor %tensor)
  %has_dtype = icmp ne ptr %dtype, null
  %has_room = icmp ule i32 %rank, %most_axes
  %is_usual = and i1 %has_dtype, %has_room
  br i1 %is_usual, label %fill, label %other
fill:
  %offset = extractvalue %Tensor %tensor, 9
  %data = getelementptr i8, ptr %start, i64 %offset
  %shape = getelementptr i8, ptr %room, i64 $head_bytes
  %strides = getelementptr i64, ptr %shape, i32 %rank
  %is_row_major = call i1 @copy_axes(%Tensor %tensor, ptr %shape, ptr %strides)
  %flags = select i1 %is_row_major, i32 $row_major_flags, i32 $other_flags
  %data_slot = getelementptr i8, ptr %room, i64 $data_offset
  store ptr %data, ptr %data_slot
  %rank_slot = getelementptr i8, ptr %room, i64 $rank_offset
  store i32 %rank, ptr %rank_slot
  %shape_slot = getelementptr i8, ptr %room, i64 $shape_offset
  store ptr %shape, ptr %shape_slot
  %strides_slot = getelementptr i8, ptr %room, i64 $strides_offset
  store ptr %strides, ptr %strides_slot
  %dtype_slot = getelementptr i8, ptr %room, i64 $dtype_offset
  store ptr %dtype, ptr %dtype_slot
  %flags_slot = getelementptr i8, ptr %room, i64 $flags_offset
  store i32 %flags, ptr %flags_slot
  ret i1 true
other:
  ret i1 false
}

; Copies the sizes, and the strides as counts of bytes. Returns whether they are row-major.
define internal i1 @copy_axes(%Tensor %tensor, ptr %shape, ptr %byte_strides) {
entry:
  %rank = extractvalue %Tensor %tensor, 3
  %bits = extractvalue %Tensor %tensor, 5
  %sizes = extractvalue %Tensor %tensor, 7
  %strides = extractvalue %Tensor %tensor, 8
  %narrow_unit = lshr i8 %bits, 3
  %unit = zext i8 %narrow_unit to i64
  br label %next
next:
  %left = phi i32 [%rank, %entry], [%axis, %copy]
  %count = phi i64 [1, %entry], [%product, %copy]
  %is_row_major = phi i1 [true, %entry], [%is_still, %copy]
  %is_done = icmp eq i32 %left, 0
  br i1 %is_done, label %done, label %copy
copy:
  %axis = sub i32 %left, 1
  %size_slot = getelementptr i64, ptr %sizes, i32 %axis
  %size = load i64, ptr %size_slot
  %shape_slot = getelementptr i64, ptr %shape, i32 %axis
  store i64 %size, ptr %shape_slot
  %stride_slot = getelementptr i64, ptr %strides, i32 %axis
  %stride = load i64, ptr %stride_slot
  %bytes = mul i64 %stride, %unit
  %bytes_slot = getelementptr i64, ptr %byte_strides, i32 %axis
  store i64 %bytes, ptr %bytes_slot
  %product = mul i64 %count, %size
  %follows = icmp eq i64 %stride, %count
  %is_single = icmp eq i64 %size, 1
  %agrees = or i1 %follows, %is_single
  %is_still = and i1 %is_row_major, %agrees
  br label %next
done:
  ret i1 %is_row_major
}
