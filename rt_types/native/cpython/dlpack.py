"""DLPack's structs in native code, and a versioned capsule whose tensor wraps a legacy one.

A consumer may free that on any thread, with an exception pending, or while the interpreter exits.
So its deleter cannot be Python code.
"""

import ctypes
from collections.abc import Callable
from typing import Annotated, Any

from rt_types.foreign import dlpack
from rt_types.native import dsl, libc
from rt_types.native.cpython import api
from rt_types.native.cpython.objects import PyObject
from rt_types.native.dsl import Inline, IntType, Struct, VoidPtr

__prefix__ = "py."

NAME = "dltensor_versioned"


def _struct_like(structure: Any) -> Any:
    """The native struct that has the fields of a ctypes one. Each pointer becomes a `VoidPtr`."""
    fields: dict[str, object] = {}
    for name, field in structure._fields_:
        if issubclass(field, ctypes.Structure):
            fields[name] = Inline[_struct_like(field)]  # type: ignore[misc]
        elif isinstance(zero := getattr(field(), "value", None), int):
            fields[name] = Annotated[int, IntType(8 * ctypes.sizeof(field), field(-1).value < zero)]
        else:
            fields[name] = VoidPtr
    return type(structure.__name__, (Struct,), {"__annotations__": fields})


Tensor: Any = _struct_like(dlpack.Tensor)
Legacy: Any = _struct_like(dlpack.Legacy)
Versioned: Any = _struct_like(dlpack.Versioned)


def versioned_capsule(filled: Versioned) -> PyObject:
    """A capsule of a copy of `filled`, whose context is the legacy tensor."""
    managed: Versioned = libc.malloc(dsl.size_of(Versioned))
    if not managed:
        return api.PyErr_NoMemory()
    dsl.move_bytes(managed, filled, dsl.size_of(Versioned))
    managed.deleter = delete_tensor
    return api.PyCapsule_New(managed, NAME, destroy_capsule)


def delete_tensor(managed: Versioned) -> None:
    legacy: Legacy = managed.context
    deleter: Callable[[Legacy], None] = legacy.deleter
    deleter(legacy)
    libc.free(managed)


def destroy_capsule(capsule: PyObject) -> None:
    """A consumer that takes the tensor renames the capsule, and calls the deleter itself."""
    if api.PyCapsule_IsValid(capsule, NAME):
        delete_tensor(api.PyCapsule_GetPointer(capsule, NAME))


EXPORTS = (versioned_capsule,)
