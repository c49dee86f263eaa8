"""Handlers that are machine code: a ctypes function, or a Numba `cfunc`."""

import ctypes
from typing import Any

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Operation

from rt_types.abi.attributes import CONVENTION
from rt_types.abi.storage import Scalar, leaves
from rt_types.abi.targets import Target
from rt_types.abi.values import on_memrefs
from rt_types.dialects.common import reading
from rt_types.lowering.calls.declarations import convention_of
from rt_types.lowering.calls.marshalling import CInterface, pointers_for_memrefs
from rt_types.lowering.calls.sites import call_signature
from rt_types.lowering.calls.unrolled import NativeSignature
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.target_pass import blaming

_FOREIGN = ctypes.CFUNCTYPE(None).__mro__[1]
_NEEDS_THE_GIL = ctypes.PYFUNCTYPE(None)._flags_ & ~ctypes.CFUNCTYPE(None)._flags_


def is_native(handler: object) -> bool:
    """Numba is not imported to tell."""
    kind = type(handler)
    return isinstance(handler, str | _FOREIGN) or (
        hasattr(kind, "address") and hasattr(kind, "ctypes")
    )


def address_for(call: Operation, handler: Any, target: Target) -> int:
    """The handler's address, once what is known of its signature agrees with the call's."""
    name = reading.text(call, "callee")
    if isinstance(handler, _FOREIGN):
        function: Any = handler
    else:
        try:
            function = handler.ctypes
        except TypeError:  # ctypes cannot express its signature.
            return int(handler.address)
    if not (address := ctypes.cast(function, ctypes.c_void_p).value):
        raise refuse(call, f"the handler '{name}' is a null pointer", "give a function")
    if function._flags_ & _NEEDS_THE_GIL:
        reason = f"the handler '{name}' needs the GIL, which a native one does not get"
        raise refuse(call, reason, "call it from a Python function")
    if function.argtypes is not None:
        with blaming(call):
            _check_signature(call, name, function, target)
    return address


def _c_signature(call: Operation, target: Target) -> FunctionType:
    signature, convention = on_memrefs(call_signature(call)), convention_of(call)
    if convention == "c-interface":
        return CInterface(Builder(call), signature, target).type
    if convention == "bare-ptr":
        sides = (
            pointers_for_memrefs(types.data) for types in (signature.inputs, signature.outputs)
        )
        return FunctionType.from_lists(*sides)
    return signature


def _check_signature(call: Operation, name: str, function: Any, target: Target) -> None:
    native = NativeSignature(_c_signature(call, target), target)
    slots = [leaf.scalar for group in native.parameters for slot in group for leaf in leaves(slot)]
    returned = [leaf.scalar for leaf in leaves(native.frame)] if native.frame else []
    # A library's function returns an int until somebody says otherwise.
    is_default = function.restype is ctypes.c_int and not hasattr(type(function), "_argtypes_")
    takes = len(slots) == len(function.argtypes) and all(map(_fits, slots, function.argtypes))
    gives = len(returned) < 2 and all(is_default or _fits(s, function.restype) for s in returned)
    if not (takes and gives):
        wanted, result = (", ".join(slot.type for slot in side) for side in (slots, returned))
        found = ", ".join(map(_name, function.argtypes))
        raise refuse(
            call,
            f"under '{convention_of(call)}' the handler '{name}' is called as "
            f"({wanted}) -> ({result}), but it is ({found}) -> {_name(function.restype)}",
            f'change its signature, or state another convention, such as {CONVENTION} = "c-interface"',
        )


def _name(kind: object) -> str:
    return getattr(kind, "__name__", str(kind))


def _fits(slot: Scalar, kind: Any) -> bool:
    """Whether both travel in the same register. An address may be taken for an integer."""
    if kind is None:
        return False
    if not isinstance(kind, type) or not issubclass(kind, ctypes._SimpleCData):
        return slot.type == "ptr" or not issubclass(type(kind), type(ctypes.POINTER(ctypes.c_int)))
    code: str = kind._type_  # type: ignore[attr-defined]
    if code in "fdg":
        return slot.type == {"f": "f32", "d": "f64", "g": "f80"}[code]
    is_narrow = slot.size_bytes < 4 and ctypes.sizeof(kind) == 4  # It is passed extended.
    return slot.type[0] in "ip" and (is_narrow or ctypes.sizeof(kind) == slot.size_bytes)
