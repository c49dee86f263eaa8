"""What all entry points share: unboxing arguments, boxing results, and raising errors.

It is loaded once and never freed, because an array may outlive the kernel that made it. Unless it
says otherwise, a function that returns an object gives a new reference, or null with an exception.
"""

from collections.abc import Callable
from typing import cast

from rt_types.abi.runtime_structs import Context
from rt_types.layout.algebra.strided import MAX_RANK
from rt_types.native import dsl, libc, parallel
from rt_types.native.context import new_message
from rt_types.native.cpython import api, objects
from rt_types.native.cpython.api import py
from rt_types.native.cpython.objects import BufferObject, Dtype, Kernel, NdArray, PyObject
from rt_types.native.dsl import NULL, Globals, Ptr, VoidPtr, i32, index, isize, usize
from rt_types.native.memory import release

__prefix__ = "py."

EXACT_FLOAT_LIMIT = 1 << 53
"""A larger int might be rounded twice on its way to a narrow float."""
DANGLING = (
    "a result views memory that was freed, or that was on a stack\n"
    "note: return the result of memref.alloc, and do not deallocate it"
)
IMPOSSIBLE_SHAPE = (
    "a result has a rank or a size that no NumPy array can have\n"
    "note: check the sizes that the kernel gives it"
)

EntryPoint = Callable[[PyObject, Ptr[PyObject], usize, PyObject], PyObject]


class hooks(Globals, prefix="py.", is_external=True):
    tensor_reader: Callable[[PyObject, PyObject, NdArray, i32, bool], NdArray]
    """It is null until a call has met a PyTorch tensor, and then `torch_tensors.read_tensor`."""


def read_integer(value: PyObject, kind: PyObject, number: Ptr[int]) -> bool:
    """Returns false unless the value is an int of a usual type, and fits 64 signed bits."""
    if not (kind is py.int or kind is py.bool or kind is py.int32 or kind is py.int64):
        return False
    overflow = dsl.stack_array(i32)
    number[0] = api.PyLong_AsLongLongAndOverflow(value, overflow)
    return not overflow[0]


def read_float(value: PyObject, kind: PyObject, number: Ptr[float]) -> bool:
    """Returns false unless the value is a float of a usual type, or an int that is exactly one."""
    if kind is py.float or kind is py.float32 or kind is py.float64:
        number[0] = api.PyFloat_AsDouble(value)
        return True
    integer = dsl.stack_array(int)
    if not read_integer(value, kind, integer):
        return False
    number[0] = float(integer[0])
    return -EXACT_FLOAT_LIMIT <= integer[0] <= EXACT_FLOAT_LIMIT


def unwrap(value: BufferObject, kind: PyObject, addressing: PyObject) -> NdArray:
    """The borrowed view in a Buffer with this addressing. For anything else it returns null."""
    if kind is not py.Buffer or value.addressing is not addressing:
        return NULL
    return NULL if (value.view.flags ^ value.storage.flags) & objects.WRITEABLE_FLAG else value.view


def stand_in(
    value: BufferObject, kind: PyObject, scratch: NdArray, max_rank: i32, is_written: bool
) -> NdArray:
    """The borrowed array that stands for a strided Buffer or for a tensor, or else null."""
    if kind is py.Buffer or hooks.tensor_reader is NULL:
        return unwrap(value, kind, py.none)
    return hooks.tensor_reader(value, kind, scratch, max_rank, is_written)


@dsl.attributes("optsize")
def read_axes(
    rank: int,
    element_bytes: int,
    shape: Ptr[isize],
    byte_strides: Ptr[isize],
    sizes: Ptr[int],
    strides: Ptr[int],
) -> bool:
    """Copy an array's sizes, and its strides in elements. Returns false if one is fractional."""
    for axis in range(rank):
        sizes[axis], strides[axis] = shape[axis], byte_strides[axis] // element_bytes
        if byte_strides[axis] % element_bytes:
            return False
    return True


def free_capsule(capsule: PyObject) -> None:
    libc.free(api.PyCapsule_GetPointer(capsule, NULL))


def owner_of(context: Context, allocated: VoidPtr, fallback: PyObject) -> PyObject:
    """What keeps an allocation alive: a capsule that takes it from the context, or `fallback`."""
    if release(context, allocated):
        capsule = api.PyCapsule_New(allocated, NULL, free_capsule)
        if not capsule:
            libc.free(allocated)
        return capsule
    if not fallback:
        api.PyErr_SetString(py.KernelError, DANGLING)
    api.Py_IncRef(fallback)
    return fallback


@dsl.attributes("optsize")
def view(
    context: Context,
    allocated: VoidPtr,
    fallback: PyObject,
    is_writable: bool,
    dtype: Dtype,
    element_bytes: int,
    first: VoidPtr,
    rank: int,
    sizes: Ptr[index],
    strides: Ptr[index],
) -> NdArray:
    """The array that views a returned memref."""
    owner = owner_of(context, allocated, fallback)
    if not owner:
        return NULL
    if 0 <= rank <= MAX_RANK:
        shape, byte_strides = dsl.stack_array(isize, MAX_RANK), dsl.stack_array(isize, MAX_RANK)
        for axis in range(rank):
            shape[axis], byte_strides[axis] = sizes[axis], strides[axis] * element_bytes
        api.Py_IncRef(dtype)
        flags: i32 = objects.WRITEABLE_FLAG if is_writable else 0
        array = api.PyArray_NewFromDescr(
            py.ndarray, dtype, i32(rank), shape, byte_strides, first, flags, NULL
        )
        if array:
            api.PyArray_SetBaseObject(array, owner)
            return array
    api.Py_DecRef(owner)
    api.PyErr_SetString(py.KernelError, IMPOSSIBLE_SHAPE)
    return NULL


def convert(function: PyObject, argument: PyObject) -> PyObject:
    """Call a function on a reference, which this steals. A null argument gives null."""
    if not argument:
        return NULL
    result = api.PyObject_CallOneArg(function, argument)
    api.Py_DecRef(argument)
    return result


def decode(decoder: PyObject, data: VoidPtr, size_bytes: isize) -> PyObject:
    return convert(decoder, api.PyBytes_FromStringAndSize(data, size_bytes))


@dsl.symbol("py.raise")
@dsl.attributes("optsize")
def raise_failure(context: Context) -> None:
    message = new_message(context)
    if message:
        api.PyErr_SetString(py.KernelError, cast(str, message))
    else:
        api.PyErr_NoMemory()
    libc.free(message)


def first_call(
    kernel: PyObject, arguments: Ptr[PyObject], count: usize, keywords: PyObject
) -> PyObject:
    """The entry point of a function that is not compiled yet."""
    address = api.PyObject_CallOneArg(py.settle, kernel)
    if not address:
        return NULL
    entry: EntryPoint = api.PyLong_AsVoidPtr(address)
    api.Py_DecRef(address)
    return entry(kernel, arguments, count, keywords)


def load_pool() -> bool:
    """A process that makes only short calls never compiles the pool. Returns false if that raised."""
    if parallel.hooks.split_loops is not NULL:
        return True
    result = api.PyObject_CallNoArgs(py.start_threads)
    api.Py_DecRef(result)
    return result is not NULL


def forward(
    kernel: PyObject, arguments: Ptr[PyObject], count: usize, keywords: PyObject
) -> PyObject:
    """The entry point of a function that always takes the slow path."""
    slow_path = api.PyTuple_GetItem(kernel, Kernel._fields.index("slow_path"))
    return api.PyObject_Vectorcall(slow_path, arguments, count, keywords)


EXPORTS = (
    *(read_integer, read_float, unwrap, stand_in, read_axes),
    *(free_capsule, view, convert, decode, raise_failure, first_call, load_pool, forward),
)
