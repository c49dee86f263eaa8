"""The functions and objects of CPython and NumPy that native code uses."""

from collections.abc import Callable

from rt_types.native import dsl
from rt_types.native.cpython.objects import Dtype, NdArray, PyObject
from rt_types.native.dsl import Globals, Inline, Ptr, VoidPtr, i32, isize, usize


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
    start_threads: Inline[PyObject]


@dsl.extern
def Py_IncRef(value: PyObject) -> None: ...
@dsl.extern
def Py_DecRef(value: PyObject) -> None: ...
@dsl.extern
def PyObject_GetAttr(value: PyObject, name: PyObject) -> PyObject: ...
@dsl.extern
def PyObject_CallNoArgs(function: PyObject) -> PyObject: ...
@dsl.extern
def PyObject_CallOneArg(function: PyObject, argument: PyObject) -> PyObject: ...
@dsl.extern
def PyObject_CallFunction(function: PyObject, format: str, *arguments: object) -> PyObject: ...
@dsl.extern
def PyObject_Vectorcall(
    function: PyObject, arguments: Ptr[PyObject], count: usize, keywords: PyObject
) -> PyObject: ...
@dsl.extern
def PyFloat_AsDouble(number: PyObject) -> float: ...
@dsl.extern
def PyLong_AsLongLongAndOverflow(number: PyObject, overflow: Ptr[i32]) -> int: ...
@dsl.extern
def PyLong_AsVoidPtr(number: PyObject) -> VoidPtr: ...
@dsl.extern
def PyBytes_FromStringAndSize(data: VoidPtr, size_bytes: isize) -> PyObject: ...
@dsl.extern
def PyBytes_AsString(value: PyObject) -> VoidPtr: ...
@dsl.extern
def PyObject_RichCompareBool(left: PyObject, right: PyObject, operator: i32) -> i32: ...
@dsl.extern
def PyDict_GetItem(items: PyObject, key: PyObject) -> PyObject: ...
@dsl.extern
def PyTuple_Size(items: PyObject) -> isize: ...
@dsl.extern
def PyTuple_GetItem(items: PyObject, position: isize) -> PyObject: ...
@dsl.extern
def PyTuple_Pack(count: isize, *items: PyObject) -> PyObject: ...
@dsl.extern
def PyCapsule_New(data: VoidPtr, name: str, destructor: Callable[[PyObject], None]) -> PyObject: ...
@dsl.extern
def PyCapsule_GetPointer(capsule: PyObject, name: str) -> VoidPtr: ...
@dsl.extern
def PyCapsule_IsValid(capsule: PyObject, name: str) -> i32: ...
@dsl.extern
def PyErr_NoMemory() -> PyObject: ...
@dsl.extern
def PyErr_SetString(kind: PyObject, message: str) -> None: ...
@dsl.extern
def PyErr_Fetch(kind: Ptr[PyObject], error: Ptr[PyObject], trace: Ptr[PyObject]) -> None: ...
@dsl.extern
def PyErr_NormalizeException(
    kind: Ptr[PyObject], error: Ptr[PyObject], trace: Ptr[PyObject]
) -> None: ...
@dsl.extern
def PyErr_Clear() -> None: ...
@dsl.extern
def PyGILState_Ensure() -> i32: ...
@dsl.extern
def PyGILState_Release(state: i32) -> None: ...
@dsl.extern
def PyGILState_GetThisThreadState() -> VoidPtr: ...
@dsl.extern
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
@dsl.extern
def PyArray_SetBaseObject(array: NdArray, base: PyObject) -> i32: ...
