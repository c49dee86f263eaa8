"""Handlers that are machine code: a ctypes function, or a Numba `cfunc`."""

import ctypes
from typing import Any

from rt_types.abi.storage import Scalar
from rt_types.compiler.artifact import CustomCall

_FOREIGN = ctypes.CFUNCTYPE(None).__mro__[1]
_NEEDS_THE_GIL = ctypes.PYFUNCTYPE(None)._flags_ & ~ctypes.CFUNCTYPE(None)._flags_


def is_native(handler: object) -> bool:
    """It recognises a `cfunc` without importing Numba."""
    kind = type(handler)
    return isinstance(handler, str | _FOREIGN) or (
        hasattr(kind, "address") and hasattr(kind, "ctypes")
    )


def address_for(call: CustomCall, handler: Any) -> int:
    """The handler's address, once what is known of its signature agrees with the call's."""
    name = call.name
    if isinstance(handler, _FOREIGN):
        function: Any = handler
    else:
        try:
            function = handler.ctypes
        except TypeError:  # ctypes cannot express its signature.
            return int(handler.address)
    if not (address := ctypes.cast(function, ctypes.c_void_p).value):
        raise call.place.refuse(f"the handler '{name}' is a null pointer", "give a function")
    if function._flags_ & _NEEDS_THE_GIL:
        reason = f"the handler '{name}' needs the GIL, which a native one does not get"
        raise call.place.refuse(reason, "call it from a Python function")
    if function.argtypes is not None:
        _check_signature(call, function)
    return address


def _check_signature(call: CustomCall, function: Any) -> None:
    if isinstance(call.prototype, str):
        raise call.place.refuse(*call.prototype.split("\nnote: ", 1))
    slots, returned = call.prototype
    # A library's function returns an int until somebody says otherwise.
    is_default = function.restype is ctypes.c_int and not hasattr(type(function), "_argtypes_")
    takes = len(slots) == len(function.argtypes) and all(map(_fits, slots, function.argtypes))
    gives = len(returned) < 2 and all(is_default or _fits(s, function.restype) for s in returned)
    if not (takes and gives):
        wanted, result = (", ".join(slot.type for slot in side) for side in (slots, returned))
        found = ", ".join(map(_name, function.argtypes))
        raise call.place.refuse(
            f"under '{call.conventions[0]}' the handler '{call.name}' is called as "
            f"({wanted}) -> ({result}), but it is ({found}) -> {_name(function.restype)}",
            'change its signature, or state another convention, such as rt.convention = "c-interface"',
        )


def _name(kind: object) -> str:
    return getattr(kind, "__name__", str(kind))


def _fits(slot: Scalar, kind: Any) -> bool:
    """Whether both are passed in the same register. An address may be taken for an integer."""
    if kind is None:
        return False
    if not isinstance(kind, type) or not issubclass(kind, ctypes._SimpleCData):
        return slot.type == "ptr" or not issubclass(type(kind), type(ctypes.POINTER(ctypes.c_int)))
    code: str = kind._type_  # type: ignore[attr-defined]
    if code in "fdg":
        return slot.type == {"f": "f32", "d": "f64", "g": "f80"}[code]
    is_narrow = slot.size_bytes < 4 and ctypes.sizeof(kind) == 4  # It is passed extended.
    return slot.type[0] in "ip" and (is_narrow or ctypes.sizeof(kind) == slot.size_bytes)
