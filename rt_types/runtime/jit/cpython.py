"""The objects of Python and the functions of NumPy that entry points import."""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from rt_types.abi.targets import Target
from rt_types.errors import KernelError
from rt_types.foreign.dlpack import capsule_pointer
from rt_types.locking import once
from rt_types.runtime.buffers import Buffer
from rt_types.runtime.jit import support
from rt_types.runtime.jit.kernels import settle

TENSOR_READER = ctypes.c_void_p()
"""The native function that reads PyTorch's tensors, once there is one."""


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
}


@once
def imports(target: Target) -> dict[str, int]:
    """The addresses of all that an entry point may name."""
    objects = {f"py.{name}": id(value) for name, value in _OBJECTS.items()}
    needed = objects | _numpy_functions() | {"py.tensor_reader": ctypes.addressof(TENSOR_READER)}
    return objects | support.load("cpython.entry", needed, target)


@cache
def viewer(target: Target) -> Callable[..., Any]:
    """`py.view`, which makes an array of a memref whose index has the target's width."""
    pointer, value = ctypes.c_void_p, ctypes.py_object
    parameters: list[Any] = [pointer, pointer, value, ctypes.c_bool, value, *[ctypes.c_int64] * 5]
    return ctypes.PYFUNCTYPE(value, *parameters)(imports(target)["py.view"])
