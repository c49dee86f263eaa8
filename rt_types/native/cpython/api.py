"""The functions and objects of CPython and NumPy that native code uses."""

from collections.abc import Callable

from rt_types.native.cpython.objects import Dtype, NdArray, PyObject
from rt_types.native.dsl import Globals, Inline, Ptr, VoidPtr, extern, i32, isize, usize


class py(Globals, prefix="py.", is_external=True):
    """`runtime/jit/cpython.py` gives their addresses."""

    none: Inline[PyObject]
    true: Inline[PyObject]
    false: Inline[PyObject]
    bool: Inline[PyObject]
    int: Inline[PyObject]
    int32: Inline[PyObject]
    int64: Inline[PyObject]
    float: Inline[PyObject]
    float32: Inline[PyObject]
    float64: Inline[PyObject]
    ndarray: Inline[PyObject]
    Buffer: Inline[PyObject]
    KernelError: Inline[PyObject]
    settle: Inline[PyObject]


@extern
def Py_IncRef(value: PyObject) -> None: ...
@extern
def Py_DecRef(value: PyObject) -> None: ...
@extern
def PyObject_GetAttr(value: PyObject, name: PyObject) -> PyObject: ...
@extern
def PyObject_CallNoArgs(function: PyObject) -> PyObject: ...
@extern
def PyObject_CallOneArg(function: PyObject, argument: PyObject) -> PyObject: ...
@extern
def PyObject_CallFunction(function: PyObject, format: str, *arguments: object) -> PyObject: ...
@extern
def PyObject_Vectorcall(
    function: PyObject, arguments: Ptr[PyObject], count: usize, keywords: PyObject
) -> PyObject: ...
@extern
def PyFloat_AsDouble(number: PyObject) -> float: ...
@extern
def PyLong_AsLongLongAndOverflow(number: PyObject, overflow: Ptr[i32]) -> int: ...
@extern
def PyLong_AsVoidPtr(number: PyObject) -> VoidPtr: ...
@extern
def PyBytes_FromStringAndSize(data: VoidPtr, size_bytes: isize) -> PyObject: ...
@extern
def PyTuple_GetItem(items: PyObject, position: isize) -> PyObject: ...
@extern
def PyTuple_Pack(count: isize, *items: PyObject) -> PyObject: ...
@extern
def PyCapsule_New(data: VoidPtr, name: str, destructor: Callable[[PyObject], None]) -> PyObject: ...
@extern
def PyCapsule_GetPointer(capsule: PyObject, name: str) -> VoidPtr: ...
@extern
def PyCapsule_IsValid(capsule: PyObject, name: str) -> i32: ...
@extern
def PyErr_NoMemory() -> PyObject: ...
@extern
def PyErr_SetString(kind: PyObject, message: str) -> None: ...
@extern
def PyErr_Fetch(kind: Ptr[PyObject], error: Ptr[PyObject], trace: Ptr[PyObject]) -> None: ...
@extern
def PyErr_NormalizeException(
    kind: Ptr[PyObject], error: Ptr[PyObject], trace: Ptr[PyObject]
) -> None: ...
@extern
def PyErr_Clear() -> None: ...
@extern
def PyGILState_Ensure() -> i32: ...
@extern
def PyGILState_Release(state: i32) -> None: ...
@extern
def PyGILState_GetThisThreadState() -> VoidPtr: ...
@extern
def PyArray_NewFromDescr(
    kind: PyObject,
    dtype: Dtype,
    rank: i32,
    shape: Ptr[isize],
    strides: Ptr[isize],
    data: VoidPtr,
    flags: i32,
    parent: PyObject,
) -> NdArray: ...
@extern
def PyArray_SetBaseObject(array: NdArray, base: PyObject) -> i32: ...
