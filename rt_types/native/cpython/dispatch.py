"""The fast path of `rt.jit`: from the types, dtypes and shapes of a call's arguments to its code."""

from typing import cast

from rt_types.native import dsl
from rt_types.native.cpython import api
from rt_types.native.cpython.api import py
from rt_types.native.cpython.entry import forward
from rt_types.native.cpython.objects import Kernel, NdArray, PyObject
from rt_types.native.dsl import NULL, Globals, Inline, Ptr, isize, u8, usize

__prefix__ = "py."

ITEMS_OFFSET_BYTES = tuple.__basicsize__
EQUAL = 2


class jax(Globals, prefix="jax.", is_external=True):
    """`frameworks/jax/dispatch.py` gives their addresses."""

    Array: Inline[PyObject]
    aval: Inline[PyObject]
    """The name of the attribute that holds an array's shape and dtype."""
    trace_context: Inline[PyObject]
    """Gives a tuple of the configuration that affects tracing."""


def signature(kernel: PyObject, arguments: Ptr[NdArray], count: usize, names: PyObject) -> PyObject:
    """Bytes with the address of each argument's type. After an ndarray's come its type number, its
    rank and its sizes, and after a JAX array's the address of its `aval`."""
    size = 0
    for i in range(int(count)):
        is_numpys = arguments[i].type is py.ndarray
        size += 3 + arguments[i].rank if is_numpys else 2
    key = api.PyBytes_FromStringAndSize(NULL, size * dsl.size_of(isize))
    if not key:
        return NULL
    words: Ptr[isize] = api.PyBytes_AsString(key)
    for i in range(int(count)):
        value = arguments[i]
        words[0], words[1] = cast(isize, value.type), 0
        if value.type is py.ndarray:
            words[1], words[2] = value.dtype.type_number, value.rank
            for axis in range(value.rank):
                words[3 + axis] = value.shape[axis]
            words += 1 + value.rank
        elif value.type is jax.Array:
            aval = api.PyObject_GetAttr(value, jax.aval)
            words[1] = cast(isize, aval)
            api.Py_DecRef(aval if aval else key)
            if not aval:
                return NULL
        words += 2
    return key


@dsl.macro
def items_of(items: PyObject) -> Ptr[PyObject]:
    return cast(Ptr[PyObject], cast(Ptr[u8], items) + ITEMS_OFFSET_BYTES)


def is_current(context: PyObject) -> bool:
    """Whether JAX is configured so. Python's own comparison takes as long as a small kernel."""
    current = api.PyObject_CallNoArgs(jax.trace_context)
    is_same = current is not NULL and api.PyTuple_Size(current) == api.PyTuple_Size(context)
    for i in range(api.PyTuple_Size(context) if is_same else 0):
        is_same &= items_of(current)[i] is items_of(context)[i]
    if not is_same:
        is_same = current is not NULL and api.PyObject_RichCompareBool(current, context, EQUAL) > 0
        api.PyErr_Clear()  # The slow path meets it again.
    api.Py_DecRef(current)
    return is_same


def dispatch(kernel: PyObject, arguments: Ptr[NdArray], count: usize, names: PyObject) -> PyObject:
    """The kernel's `code` maps a signature to a tuple that starts with a context and a function."""
    if not names:
        key = signature(kernel, arguments, count, names)
        if not key:
            return NULL
        found = api.PyDict_GetItem(items_of(kernel)[Kernel._fields.index("code")], key)
        api.Py_IncRef(found)
        api.Py_DecRef(key)
        if found is not NULL and is_current(items_of(found)[0]):
            result = api.PyObject_Vectorcall(
                items_of(found)[1], cast(Ptr[PyObject], arguments), count, NULL
            )
            api.Py_DecRef(found)
            return result
        api.Py_DecRef(found)
    return forward(kernel, cast(Ptr[PyObject], arguments), count, names)


EXPORTS = (signature, dispatch)
