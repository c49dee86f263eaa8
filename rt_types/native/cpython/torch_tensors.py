"""Giving a PyTorch tensor the fields of an ndarray, for the length of one call."""

from typing import cast

from rt_types.native import dsl
from rt_types.native.cpython import api, objects
from rt_types.native.cpython.api import py
from rt_types.native.cpython.dlpack import Tensor
from rt_types.native.cpython.objects import DTYPE_TABLE_SIDE, Dtype, NdArray, PyObject
from rt_types.native.dsl import NULL, Globals, Inline, Ptr, VoidPtr, i32, isize, u8, u32, u64

__prefix__ = "py."


class torch(Globals, prefix="torch.", is_external=True):
    """`runtime/call/torch_fast_path.py` gives their addresses."""

    Tensor: Inline[PyObject]
    Parameter: Inline[PyObject]
    requires_grad: Inline[PyObject]
    """The name of that attribute."""
    is_grad_enabled: Inline[PyObject]
    increment_version: Inline[PyObject]
    dtypes: Ptr[Dtype]
    unusual_keys: int
    """The dispatch keys that a plain tensor on the CPU does not have."""
    impl_offset: int
    """The offset of the `TensorImpl` pointer in a Python tensor."""
    keys_offset: int
    storage_offset: int
    """Offsets in a `TensorImpl`."""
    data_offset: int
    size_offset: int
    """Offsets in a `StorageImpl`."""


@dsl.extern
@dsl.symbol("torch.describe")
def describe(tensor: PyObject, described: Tensor) -> i32: ...


def read_tensor(
    tensor: PyObject, kind: PyObject, scratch: NdArray, max_rank: i32, is_written: bool
) -> NdArray:
    """Fill `scratch` and return it. For anything unusual it returns null, with no exception set."""
    if kind is not torch.Tensor and kind is not torch.Parameter:
        return NULL
    described = dsl.stack(Tensor)
    if (
        is_plain(tensor)
        and not describe(tensor, described)
        and fill_array(scratch, described, max_rank)
        and fits_storage(tensor, scratch, described.bits >> 3)
        and (not is_written or mark_written(tensor))
    ):
        return scratch
    api.PyErr_Clear()
    return NULL


@dsl.macro
def pointer_at(owner: VoidPtr, offset_bytes: int) -> Ptr[u8]:
    return dsl.load(Ptr[u8], cast(Ptr[u8], owner) + offset_bytes)


def is_plain(tensor: PyObject) -> bool:
    """Whether its memory holds its values, and autograd would record no use of it."""
    keys = dsl.load(int, pointer_at(tensor, torch.impl_offset) + torch.keys_offset)
    if keys & torch.unusual_keys:
        return False
    is_recorded = api.PyObject_GetAttr(tensor, torch.requires_grad)
    api.Py_DecRef(is_recorded)
    if is_recorded is py.true:
        is_recorded = api.PyObject_CallNoArgs(torch.is_grad_enabled)
        api.Py_DecRef(is_recorded)
    return is_recorded is py.false


def fill_array(array: NdArray, described: Tensor, max_rank: i32) -> bool:
    """The sizes and the strides are stored after the array's fields."""
    rank, element_bytes = described.rank, int(described.bits >> 3)
    if described.code >= DTYPE_TABLE_SIDE or described.lanes != 1 or u32(rank) > u32(max_rank):
        return False
    sizes: Ptr[int] = described.shape
    strides: Ptr[int] = described.strides
    shape = cast(Ptr[isize], cast(Ptr[u8], array) + dsl.size_of(NdArray))
    byte_strides, count, is_row_major = shape + rank, 1, True
    for axis in range(rank - 1, -1, -1):
        size, stride = sizes[axis], strides[axis]
        shape[axis], byte_strides[axis] = size, stride * element_bytes
        is_row_major &= stride == count or size == 1
        count *= size
    array.rank, array.shape, array.strides = rank, shape, byte_strides
    array.data = cast(Ptr[u8], described.data) + described.offset_bytes
    array.flags = i32(objects.WRITEABLE_FLAG | objects.ROW_MAJOR_FLAG * is_row_major)
    array.dtype = torch.dtypes[int(described.code) * DTYPE_TABLE_SIDE + element_bytes]
    return array.dtype is not NULL


def fits_storage(tensor: PyObject, array: NdArray, element_bytes: int) -> bool:
    """Whether the last element is inside the storage, which may have been shrunk.

    Strides are never negative. An empty tensor may fail this check.
    """
    end = cast(int, array.data) + element_bytes
    for axis in range(array.rank):
        end += (array.shape[axis] - 1) * array.strides[axis]
    storage = pointer_at(pointer_at(tensor, torch.impl_offset), torch.storage_offset)
    start = dsl.load(int, storage + torch.data_offset)
    return start != 0 and u64(end - start) <= dsl.load(u64, storage + torch.size_offset)


def mark_written(tensor: PyObject) -> bool:
    tensors = api.PyTuple_Pack(1, tensor)
    if not tensors:
        return False
    result = api.PyObject_CallOneArg(torch.increment_version, tensors)
    api.Py_DecRef(tensors)
    api.Py_DecRef(result)
    return result is not NULL


EXPORTS = (read_tensor,)
