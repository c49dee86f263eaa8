"""The calling conventions. The queries, the lowering, the linker and the header ask these objects.

The runtime's linker imports this module, so it must not import xDSL.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from rt_types.abi.storage import Scalar, Storage, Struct
from rt_types.errors import AbiError, ArgumentError

if TYPE_CHECKING:
    from xdsl.ir import Attribute

Refusal: TypeAlias = tuple[str, str]
"""A reason and a remedy."""

_XLA_RESULT_STEP_BYTES = 8
_USE_DESCRIPTORS = "use the 'unrolled' or 'c-interface' convention"


class Convention:
    """Upstream's plain symbol, which has a parameter for each field of a descriptor.

    Every other convention is a subclass that overrides what differs.
    """

    name = "unrolled"
    """How options, attributes, JSON, pickles and artifacts refer to it."""
    prefix = ""
    """What a function's symbol has in front of its name."""
    has_descriptors = True
    """Otherwise a memref is a single pointer, and its type states the rest."""
    passes_descriptors_by_pointer = False
    packs_arguments = False
    """Whether the only parameter is an array of pointers, one to the value of each slot."""
    can_be_declared = True
    """Whether a declaration or a custom call may state it in `rt.convention`."""
    allows_outs = False
    """Whether `results_to_outs` applies to it."""
    serves_kernels = True
    """Whether upstream lowers a GPU kernel to it."""
    returns_status = False
    """Whether it checks its arguments, reports a failure, and gives each result memory of its own."""

    def symbol(self, name: str) -> str:
        return self.prefix + name

    def refusal(self, type: Attribute, storage: Storage, is_result: bool) -> Refusal | None:
        """Why a type that has storage cannot be passed or returned, if it cannot."""
        return None

    def frame(self, results: Sequence[Storage]) -> Struct:
        """The layout of all the results."""
        return Struct(tuple((f"result{i}", result) for i, result in enumerate(results)))

    def returned(self, results: Sequence[Storage]) -> Storage | None:
        """What the function gives back: nothing, its only result, or the frame of several."""
        return self.frame(results) if len(results) > 1 else next(iter(results), None)

    def returns_by_pointer(self, results: Sequence[Storage]) -> bool:
        """Whether the caller passes, first of all, the address at which to store the results."""
        return False

    def leading_slots(self, takes_context: bool, results: Sequence[Storage]) -> Sequence[str]:
        """The names of the pointers that come before the arguments."""
        return ["result"] if self.returns_by_pointer(results) else []

    def trailing_slots(self, results: Sequence[Storage]) -> Sequence[str]:
        """The names of the pointers that come after them."""
        return []


class CInterface(Convention):
    """Upstream's C wrapper, which passes descriptors and returns structs by pointer."""

    name = "c-interface"
    prefix = "_mlir_ciface_"
    passes_descriptors_by_pointer = True
    serves_kernels = False

    def returns_by_pointer(self, results: Sequence[Storage]) -> bool:
        return isinstance(self.returned(results), Struct)


class BarePointer(Convention):
    """Upstream's `llvm.bareptr`."""

    name = "bare-ptr"
    has_descriptors = False

    def refusal(self, type: Attribute, storage: Storage, is_result: bool) -> Refusal | None:
        from xdsl.dialects.builtin import MemRefType

        from rt_types.layout.algebra.strided import UNKNOWN
        from rt_types.types.layouts import placement_of
        from rt_types.types.shaped import AnyMemRefType, has_identity_layout, static_view

        if not isinstance(type, AnyMemRefType):
            return None
        if isinstance(type, MemRefType):
            if placement_of(type) is not None:
                return "'bare-ptr' is only for layouts that strides describe", _USE_DESCRIPTORS
            # Upstream treats the strides outside an axis of size 0 as dynamic.
            is_dynamic = has_identity_layout(type) and 0 in type.get_shape()[1:]
            view = None if is_dynamic else static_view(type)
            if view is not None and UNKNOWN not in (view.offset, *view.sizes, *view.strides):
                return None
        reason = "under 'bare-ptr' the rank, sizes, strides and offset must all be static"
        return reason, f"make them static, or {_USE_DESCRIPTORS}"


class Xla(Convention):
    """XLA's `void f(void** args)`. The context comes first, and points to the result buffer."""

    name = "xla"
    packs_arguments = True
    can_be_declared = False
    allows_outs = True
    serves_kernels = False

    def refusal(self, type: Attribute, storage: Storage, is_result: bool) -> Refusal | None:
        if type.name == "unranked_memref":
            return "under 'xla' a memref needs a rank", "cast it to a ranked memref"
        if type.name in ("vector", "fun"):
            return "XLA's runtime has no such type", f"pass a memref, or {_USE_DESCRIPTORS}"
        if is_result and type.name == "llvm.ptr":
            return "under 'xla' a pointer cannot be a result", "return a memref"
        if is_result and max(storage.size_bytes, _XLA_RESULT_STEP_BYTES) % _XLA_RESULT_STEP_BYTES:
            reason = f"under 'xla' a result takes a multiple of 8 bytes, not {storage.size_bytes}"
            return reason, "use index_bits=64 on a 64-bit target, or another convention"
        return None

    def frame(self, results: Sequence[Storage]) -> Struct:
        """Each result advances by its size, or 8 bytes at least, whatever its alignment."""
        step = _XLA_RESULT_STEP_BYTES
        return super().frame([Scalar("i64", max(r.size_bytes, step), step) for r in results])

    def leading_slots(self, takes_context: bool, results: Sequence[Storage]) -> Sequence[str]:
        return [] if takes_context else ["context"]


class Status(Convention):
    """Ours, for host programs: `int32_t f(arguments..., result pointers..., char **message)`."""

    name = "status"
    passes_descriptors_by_pointer = returns_status = True
    serves_kernels = False

    def refusal(self, type: Attribute, storage: Storage, is_result: bool) -> Refusal | None:
        content = getattr(type, "value_type", type)
        if is_result and content.name == "async.value" and "memref" in str(content):
            return "under 'status' a memref is in at most one async value", "await the outer one"
        return None

    def trailing_slots(self, results: Sequence[Storage]) -> Sequence[str]:
        return [*(f"result{i}" for i in range(len(results))), "message"]


UNROLLED, C_INTERFACE, BARE_POINTER, XLA = Convention(), CInterface(), BarePointer(), Xla()
STATUS = Status()

CONVENTIONS = {each.name: each for each in (UNROLLED, C_INTERFACE, BARE_POINTER, XLA, STATUS)}

DEFAULT_SYMBOLS = (UNROLLED, C_INTERFACE)
"""The conventions of a library and of its header, unless one is chosen."""


def find_convention(name: str) -> Convention:
    if not isinstance(name, str) or name not in CONVENTIONS:
        known = ", ".join(CONVENTIONS)
        raise AbiError(f"unknown convention {name!r}\nnote: the conventions are {known}")
    return CONVENTIONS[name]


def chosen_convention(name: str | None, results_to_outs: bool = False) -> Convention | None:
    """The convention that a user's options choose, if any. Raises if the options conflict."""
    convention = None if name is None else find_convention(name)
    if results_to_outs and not (convention and convention.allows_outs):
        raise ArgumentError(
            "results become arguments only under 'xla'\n"
            "note: add --convention xla, or in Python convention='xla'"
        )
    return convention
