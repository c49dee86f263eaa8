; What entry points share: reading Python's numbers, making arrays, and raising errors.
; It is loaded once and never freed, because an array may outlive the kernel that made it.

@py.None = external global i8
@py.float = external global i8
@py.float32 = external global i8
@py.float64 = external global i8
@py.int = external global i8
@py.int32 = external global i8
@py.int64 = external global i8
@py.bool = external global i8
@py.ndarray = external global i8
@py.Buffer = external global i8
@py.KernelError = external global i8

declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare double @PyFloat_AsDouble(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare ptr @PyUnicode_DecodeUTF8(ptr, i64, ptr)
declare ptr @PyErr_NoMemory()
declare void @PyErr_SetObject(ptr, ptr)
declare void @PyErr_SetString(ptr, ptr)
declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare i32 @PyArray_SetBaseObject(ptr, ptr)

; Reads an int of any usual type that fits 64 signed bits. For anything else, returns false.
define i1 @py.read_integer(ptr %object, ptr %type, ptr %number) {
  %overflow = alloca i32
  %is_int = icmp eq ptr %type, @py.int
  %is_bool = icmp eq ptr %type, @py.bool
  %is_int32 = icmp eq ptr %type, @py.int32
  %is_int64 = icmp eq ptr %type, @py.int64
  %is_python = or i1 %is_int, %is_bool
  %is_numpy = or i1 %is_int32, %is_int64
  %is_known = or i1 %is_python, %is_numpy
  br i1 %is_known, label %read, label %other
read:
  %value = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow)
  store i64 %value, ptr %number
  %direction = load i32, ptr %overflow
  %fits = icmp eq i32 %direction, 0
  ret i1 %fits
other:
  ret i1 false
}

; Likewise for a float, or an int that stands for one.
define i1 @py.read_float(ptr %object, ptr %type, ptr %number) {
  %is_float = icmp eq ptr %type, @py.float
  %is_float32 = icmp eq ptr %type, @py.float32
  %is_float64 = icmp eq ptr %type, @py.float64
  %is_numpy = or i1 %is_float32, %is_float64
  %is_known = or i1 %is_float, %is_numpy
  br i1 %is_known, label %read, label %other
read:
  %value = call double @PyFloat_AsDouble(ptr %object)
  store double %value, ptr %number
  ret i1 true
other:
  %is_integer = call i1 @py.read_integer(ptr %object, ptr %type, ptr %number)
  %integer = load i64, ptr %number
  %converted = sitofp i64 %integer to double
  store double %converted, ptr %number
  %raised = add i64 %integer, u0x20000000000000
  %is_exact = icmp ule i64 %raised, u0x40000000000000 ; Past 2^53, it might be rounded twice.
  %is_read = and i1 %is_integer, %is_exact
  ret i1 %is_read
}

; The array that stands for a Buffer with this addressing. For anything else, returns null.
define ptr @py.unwrap(ptr %object, ptr %type, ptr %wanted) {
  %is_buffer = icmp eq ptr %type, @py.Buffer
  br i1 %is_buffer, label %compare, label %other
compare:
  %addressing_slot = getelementptr i8, ptr %object, i64 $addressing_offset
  %addressing = load ptr, ptr %addressing_slot
  %is_wanted = icmp eq ptr %addressing, %wanted
  br i1 %is_wanted, label %read, label %other
read:
  %view_slot = getelementptr i8, ptr %object, i64 $view_offset
  %view = load ptr, ptr %view_slot
  %view_flags_slot = getelementptr i8, ptr %view, i64 $flags_offset
  %view_flags = load i32, ptr %view_flags_slot
  %storage_slot = getelementptr i8, ptr %object, i64 $storage_offset
  %storage = load ptr, ptr %storage_slot
  %storage_flags_slot = getelementptr i8, ptr %storage, i64 $flags_offset
  %storage_flags = load i32, ptr %storage_flags_slot
  %changed = xor i32 %view_flags, %storage_flags
  %write_change = and i32 %changed, $writeable_flag
  %is_unchanged = icmp eq i32 %write_change, 0
  %answer = select i1 %is_unchanged, ptr %view, ptr null
  ret ptr %answer
other:
  ret ptr null
}

@py.exchange = external global ptr

; What stands for a strided Buffer, or for a tensor once exchange.ll is there. Or else null.
define ptr @py.stand_in(ptr %object, ptr %type, ptr %room, i32 %most_axes, i1 %is_written) {
  %exchange = load ptr, ptr @py.exchange
  %is_absent = icmp eq ptr %exchange, null
  %is_buffer = icmp eq ptr %type, @py.Buffer
  %is_no_tensor = or i1 %is_absent, %is_buffer
  br i1 %is_no_tensor, label %buffer, label %tensor
buffer:
  %view = call ptr @py.unwrap(ptr %object, ptr %type, ptr @py.None)
  ret ptr %view
tensor:
  %array = call ptr %exchange(ptr %object, ptr %type, ptr %room, i32 %most_axes, i1 %is_written)
  ret ptr %array
}

; Copies an array's sizes, and its strides as counts of elements. False if one is not whole.
define i1 @py.read_axes(i64 %rank, i64 %unit, ptr %shape, ptr %byte_strides, ptr %sizes, ptr %strides) optsize {
entry:
  br label %next
next:
  %axis = phi i64 [0, %entry], [%following, %copy]
  %is_done = icmp eq i64 %axis, %rank
  br i1 %is_done, label %done, label %copy
copy:
  %shape_slot = getelementptr i64, ptr %shape, i64 %axis
  %size_slot = getelementptr i64, ptr %sizes, i64 %axis
  %size = load i64, ptr %shape_slot
  store i64 %size, ptr %size_slot
  %bytes_slot = getelementptr i64, ptr %byte_strides, i64 %axis
  %stride_slot = getelementptr i64, ptr %strides, i64 %axis
  %bytes = load i64, ptr %bytes_slot
  %stride = sdiv i64 %bytes, %unit
  store i64 %stride, ptr %stride_slot
  %rest = srem i64 %bytes, %unit
  %following = add i64 %axis, 1
  %is_whole = icmp eq i64 %rest, 0
  br i1 %is_whole, label %next, label %done
done:
  ret i1 %is_done
}

define void @py.free_capsule(ptr %capsule) {
  %memory = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  call void @free(ptr %memory)
  ret void
}

@py.dangling = internal constant [$dangling_length x i8] c"$dangling\00"
@py.misshapen = internal constant [$misshapen_length x i8] c"$misshapen\00"

; A new reference to what keeps %allocated alive: a capsule that takes it from the context and
; will free it, or else %lender. Without either, raises.
define internal ptr @py.owner(ptr %context, ptr %allocated, ptr %lender) {
  %is_fresh = call i1 @rt.release(ptr %context, ptr %allocated)
  br i1 %is_fresh, label %fresh, label %borrowed
fresh:
  %capsule = call ptr @PyCapsule_New(ptr %allocated, ptr null, ptr @py.free_capsule)
  %has_failed = icmp eq ptr %capsule, null
  %lost = select i1 %has_failed, ptr %allocated, ptr null
  call void @free(ptr %lost)
  ret ptr %capsule
borrowed:
  %is_lent = icmp ne ptr %lender, null
  br i1 %is_lent, label %lent, label %dangling
lent:
  call void @Py_IncRef(ptr %lender)
  ret ptr %lender
dangling:
  call void @PyErr_SetString(ptr @py.KernelError, ptr @py.dangling)
  ret ptr null
}

; The array that views a returned memref, or null with an exception.
define ptr @py.view(ptr %context, ptr %allocated, ptr %lender, i1 %is_writable, ptr %dtype, i64 %unit,
    ptr %first, i64 %rank, ptr %sizes, ptr %strides) optsize {
entry:
  %shape = alloca [64 x i64]
  %byte_strides = alloca [64 x i64]
  %owner = call ptr @py.owner(ptr %context, ptr %allocated, ptr %lender)
  %is_ownerless = icmp eq ptr %owner, null
  br i1 %is_ownerless, label %failed, label %owned
owned:
  %is_possible = icmp ule i64 %rank, 64
  br i1 %is_possible, label %next, label %misshapen
next:
  %axis = phi i64 [0, %owned], [%following, %copy]
  %is_done = icmp eq i64 %axis, %rank
  br i1 %is_done, label %create, label %copy
copy:
  %size = call i64 @rt.index_at(ptr %sizes, i64 %axis)
  %shape_slot = getelementptr i64, ptr %shape, i64 %axis
  store i64 %size, ptr %shape_slot
  %stride = call i64 @rt.index_at(ptr %strides, i64 %axis)
  %bytes = mul i64 %stride, %unit
  %bytes_slot = getelementptr i64, ptr %byte_strides, i64 %axis
  store i64 %bytes, ptr %bytes_slot
  %following = add i64 %axis, 1
  br label %next
create:
  %dimensions = trunc i64 %rank to i32
  %flags = select i1 %is_writable, i32 $writeable_flag, i32 0
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @PyArray_NewFromDescr(ptr @py.ndarray, ptr %dtype, i32 %dimensions,
      ptr %shape, ptr %byte_strides, ptr %first, i32 %flags, ptr null)
  %is_refused = icmp eq ptr %array, null
  br i1 %is_refused, label %misshapen, label %attach
attach:
  call i32 @PyArray_SetBaseObject(ptr %array, ptr %owner)
  ret ptr %array
misshapen:
  call void @Py_DecRef(ptr %owner)
  call void @PyErr_SetString(ptr @py.KernelError, ptr @py.misshapen)
  br label %failed
failed:
  ret ptr null
}

; Raises the failure that the context holds.
define void @py.raise(ptr %context) optsize {
  %needed = call i32 @rt.message(ptr %context, ptr null, i64 0)
  %length = zext i32 %needed to i64
  %capacity = add i64 %length, 1
  %buffer = call ptr @malloc(i64 %capacity)
  %has_failed = icmp eq ptr %buffer, null
  br i1 %has_failed, label %no_memory, label %format
format:
  call i32 @rt.message(ptr %context, ptr %buffer, i64 %capacity)
  %message = call ptr @PyUnicode_DecodeUTF8(ptr %buffer, i64 %length, ptr null)
  call void @free(ptr %buffer)
  call void @PyErr_SetObject(ptr @py.KernelError, ptr %message)
  call void @Py_DecRef(ptr %message)
  ret void
no_memory:
  call ptr @PyErr_NoMemory()
  ret void
}

declare extern_weak i32 @pthread_getattr_np(i64, ptr)
declare i64 @pthread_self()
declare i32 @pthread_attr_getstack(ptr, ptr, ptr)
declare i32 @pthread_attr_destroy(ptr)

; The end of this thread's stack, less a margin for the calls between two checks.
define ptr @py.stack_floor() {
  %attributes = alloca [128 x i8], align 16
  %lowest = alloca ptr
  %size = alloca i64
  %can_ask = icmp ne ptr @pthread_getattr_np, null
  br i1 %can_ask, label %ask, label %unknown
ask:
  %thread = call i64 @pthread_self()
  %error = call i32 @pthread_getattr_np(i64 %thread, ptr %attributes)
  %is_known = icmp eq i32 %error, 0
  br i1 %is_known, label %known, label %unknown
known:
  call i32 @pthread_attr_getstack(ptr %attributes, ptr %lowest, ptr %size)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %end = load ptr, ptr %lowest
  %floor = getelementptr i8, ptr %end, i64 262144
  ret ptr %floor
unknown:
  ret ptr null
}

declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare ptr @PyObject_CallOneArg(ptr, ptr)

; What a Python function makes of a new reference, which this gives up. Null stays null.
define ptr @py.convert(ptr %function, ptr %argument) {
  %has_failed = icmp eq ptr %argument, null
  br i1 %has_failed, label %failed, label %convert
convert:
  %object = call ptr @PyObject_CallOneArg(ptr %function, ptr %argument)
  call void @Py_DecRef(ptr %argument)
  ret ptr %object
failed:
  ret ptr null
}

; What a Python function makes of some bytes.
define ptr @py.decode(ptr %decoder, ptr %data, i64 %size) {
  %bytes = call ptr @PyBytes_FromStringAndSize(ptr %data, i64 %size)
  %object = call ptr @py.convert(ptr %decoder, ptr %bytes)
  ret ptr %object
}

@py.settle = external global i8
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyTuple_GetItem(ptr, i64)

; Stands in for a function until its first call, which has it compiled.
define ptr @py.first_call(ptr %kernel, ptr %arguments, i64 %count, ptr %keywords) {
  %number = call ptr @PyObject_CallOneArg(ptr @py.settle, ptr %kernel)
  %has_failed = icmp eq ptr %number, null
  br i1 %has_failed, label %failed, label %enter
enter:
  %entry = call ptr @PyLong_AsVoidPtr(ptr %number)
  call void @Py_DecRef(ptr %number)
  %result = call ptr %entry(ptr %kernel, ptr %arguments, i64 %count, ptr %keywords)
  ret ptr %result
failed:
  ret ptr null
}

; A function that always takes the Python path.
define ptr @py.forward(ptr %kernel, ptr %arguments, i64 %count, ptr %keywords) {
  %path = call ptr @PyTuple_GetItem(ptr %kernel, i64 $slow_path_field)
  %result = call ptr @PyObject_Vectorcall(ptr %path, ptr %arguments, i64 %count, ptr %keywords)
  ret ptr %result
}
