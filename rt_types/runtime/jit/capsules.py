"""Versioned DLPack capsules, which have a read-only flag. NumPy makes none before 2.1."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rt_types.foreign import dlpack
from rt_types.foreign.memory import array_at
from rt_types.locking import once
from rt_types.runtime.jit import support

_HAS_VERSIONED_CAPSULES = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


def versioned_capsule(array: NDArray[Any]) -> object:
    """`array` has elements that NumPy can export, and strides that count them."""
    if _HAS_VERSIONED_CAPSULES:
        return array.__dlpack__(max_version=dlpack.VERSION)
    strides = [stride // array.itemsize for stride in array.strides]
    legacy = array_at(array.ctypes.data, array.dtype, array.shape, strides, array).__dlpack__()
    held = dlpack.managed_in(legacy)
    flags = 0 if array.flags.writeable else dlpack.READ_ONLY
    context = ctypes.addressof(held)
    capsule = _wrap()(dlpack.Versioned(*dlpack.VERSION, context, flags=flags, tensor=held.tensor))
    dlpack.mark_used(legacy)
    return capsule


@once
def _wrap() -> Callable[[dlpack.Versioned], object]:
    found = support.load("cpython.dlpack", {})
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(dlpack.Versioned))
    return prototype(found["py.versioned_capsule"])
