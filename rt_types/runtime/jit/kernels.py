"""A kernel as a CPython builtin: what it knows of itself, and the definition that CPython reads."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from rt_types.foreign.dlpack import python_api
from rt_types.foreign.dynamo import untraced
from rt_types.native.cpython.objects import Kernel
from rt_types.pickles import Reduced, reduced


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


_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02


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
    create = python_api(
        "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object
    )
    function: Callable[..., Any] = create(
        ctypes.addressof(method), Compiled(*kernel._replace(definition=definition)), "rt_types"
    )
    return function
