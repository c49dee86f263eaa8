"""The CPython side of entry points: the builtin function that calls one, and what one imports."""

import ctypes
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from rt_types.abi.targets import Target
from rt_types.errors import KernelError
from rt_types.foreign.dlpack import capsule_pointer, python_api
from rt_types.foreign.dynamo import untraced
from rt_types.locking import once
from rt_types.native.cpython.objects import Kernel
from rt_types.pickles import Reduced, reduced
from rt_types.runtime.buffers import Buffer
from rt_types.runtime.jit import support

TENSOR_READER = ctypes.c_void_p()
"""The native function that reads PyTorch's tensors, once there is one."""
_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02
_new_function = python_api(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object
)


class Compiled(Kernel):
    """A finished kernel, as other libraries see it when they look at a function's `__self__`."""

    __slots__ = ()

    def __reduce__(self) -> Reduced:
        return reduced("function", self.compilation, self.name)

    def __iter__(self) -> Iterator[Any]:
        """Dask names a task after all the items of a tuple, and the others differ by process."""
        return iter((self.name, self.compilation))

    def __repr__(self) -> str:
        return f"<the code of @{self.name}>"


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_void_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_void_p),
    )


@untraced
def settle(kernel: Kernel) -> int:
    """What `py.first_call` calls. CPython reads the definition at each call, so later ones go
    straight to the code."""
    address = _MethodDef.from_buffer(kernel.definition).function = kernel.locate()
    return address


def native_function(doc: str, address: int, kernel: Kernel) -> Callable[..., Any]:
    """The builtin function whose code is at `address`. It gets a `definition` of its own."""
    name_text, doc_text = (
        text.replace("\0", "\\00").encode(errors="replace") + b"\0" for text in (kernel.name, doc)
    )
    definition = bytearray(ctypes.sizeof(_MethodDef)) + name_text + doc_text
    method = _MethodDef.from_buffer(definition)
    method.name = ctypes.addressof(method) + ctypes.sizeof(method)
    method.doc = method.name + len(name_text)
    method.function, method.flags = address, _FASTCALL_WITH_KEYWORDS
    finished = Compiled(*kernel._replace(definition=definition))
    function: Callable[..., Any] = _new_function(ctypes.addressof(method), finished, "rt_types")
    return function


def _numpy_functions() -> dict[str, int]:
    package = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    capsule = import_module(f"{package}._multiarray_umath")._ARRAY_API
    table = ctypes.cast(capsule_pointer(capsule, None), ctypes.POINTER(ctypes.c_void_p))
    return {"PyArray_NewFromDescr": table[94], "PyArray_SetBaseObject": table[282]}


_TYPES = bool, complex, float, int, np.float32, np.float64, np.int32, np.int64, np.ndarray
_OBJECTS: dict[str, object] = {
    **{kind.__name__: kind for kind in (*_TYPES, Buffer, KernelError)},
    "none": None,
    "true": True,
    "false": False,
    "settle": settle,
    "start_threads": untraced(support.start_threads),
}


@once
def imports(target: Target) -> dict[str, int]:
    """The addresses of all that an entry point may name."""
    objects = {f"py.{name}": id(value) for name, value in _OBJECTS.items()}
    hooks = {"py.tensor_reader": TENSOR_READER, "py.split_loops": support.SPLIT_LOOPS}
    needed = objects | _numpy_functions() | {k: ctypes.addressof(v) for k, v in hooks.items()}
    return objects | support.load("cpython.entry", needed, target)


@cache
def viewer(target: Target) -> Callable[..., Any]:
    """`py.view`, which makes an array of a memref whose index has the target's width."""
    pointer, value = ctypes.c_void_p, ctypes.py_object
    parameters: list[Any] = [pointer, pointer, value, ctypes.c_bool, value, *[ctypes.c_int64] * 5]
    return ctypes.PYFUNCTYPE(value, *parameters)(imports(target)["py.view"])
