"""The calling conventions: how each passes an argument and places the results."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import FunctionType, MemRefType, UnrankedMemRefType, VectorType
from xdsl.ir import Attribute

from rt_types.abi.records import ArgumentAbi, Field, Slot
from rt_types.abi.storage import Array, Scalar, Storage, Struct, leaves, pointer
from rt_types.abi.symbols import symbol_of
from rt_types.abi.targets import Target
from rt_types.abi.values import no_abi, storage_of
from rt_types.errors import AbiError
from rt_types.layout.algebra.strided import UNKNOWN
from rt_types.types import KernelContextType
from rt_types.types.layouts import placement_of
from rt_types.types.shaped import AnyMemRefType, has_identity_layout, static_view

_XLA_RESULT_STEP_BYTES = 8


def fields_of(storage: Storage) -> tuple[Field, ...]:
    return tuple(
        Field(leaf.name or "value", leaf.scalar.type, leaf.offset_bytes, leaf.scalar.size_bytes)
        for leaf in leaves(storage)
    )


def _slot(name: str, storage: Storage) -> Slot:
    return Slot(name, _text(storage), storage.size_bytes)


def _text(storage: Storage) -> str:
    if isinstance(storage, Array):
        return f"array<{storage.count} x {_text(storage.element)}>"
    if isinstance(storage, Struct):
        return f"struct<({', '.join(_text(member) for _, member in storage.members)})>"
    return storage.type


class Unrolled:
    """Upstream's plain symbol: each field of a descriptor is a parameter of its own."""

    name = "unrolled"

    def __init__(self, target: Target) -> None:
        self.target = target

    def symbol(self, name: str) -> str:
        return symbol_of(name, self.name)

    def storage(self, type: Attribute) -> Storage:
        return storage_of(type, self.target)

    def argument(self, type: Attribute) -> ArgumentAbi:
        storage = self.storage(type)
        if isinstance(type, AnyMemRefType):
            return self.memref_argument(type, storage)
        name = "context" if isinstance(type, KernelContextType) else "value"
        return ArgumentAbi(type, (_slot(name, storage),))

    def memref_argument(self, type: Attribute, storage: Storage) -> ArgumentAbi:
        return ArgumentAbi(type, tuple(_slot(leaf.name, leaf.scalar) for leaf in leaves(storage)))

    def result(self, type: Attribute) -> Storage:
        if isinstance(type, KernelContextType):
            raise no_abi(
                type,
                "it cannot be a result, since it ends with the call",
                "take it as an argument instead",
            )
        return self.storage(type)

    def frame(self, results: Sequence[Storage]) -> Struct:
        return Struct(tuple((f"result{i}", result) for i, result in enumerate(results)))

    def returned(self, results: Sequence[Storage]) -> Storage | None:
        """What the native function returns: nothing, its only result, or the frame of several."""
        return self.frame(results) if len(results) > 1 else next(iter(results), None)

    def leading_slots(
        self, arguments: Sequence[Attribute], results: Sequence[Storage]
    ) -> tuple[Slot, ...]:
        return ()


class CInterface(Unrolled):
    """`_mlir_ciface_NAME`: whatever is a descriptor or a returned struct travels by pointer."""

    name = "c-interface"

    def memref_argument(self, type: Attribute, storage: Storage) -> ArgumentAbi:
        slot = _slot("descriptor", pointer(self.target))
        return ArgumentAbi(type, (slot,), fields_of(storage), storage.size_bytes)

    def leading_slots(
        self, arguments: Sequence[Attribute], results: Sequence[Storage]
    ) -> tuple[Slot, ...]:
        is_struct = isinstance(self.returned(results), Struct)
        return (_slot("result", pointer(self.target)),) if is_struct else ()


class BarePointer(Unrolled):
    """A memref is one pointer, so its type has to state all the rest."""

    name = "bare-ptr"

    def storage(self, type: Attribute) -> Storage:
        storage = super().storage(type)
        if not isinstance(type, AnyMemRefType):
            return storage
        if isinstance(type, MemRefType) and placement_of(type) is not None:
            raise no_abi(
                type,
                "'bare-ptr' is only for layouts that strides describe",
                "use the 'unrolled' or 'c-interface' convention",
            )
        view = static_view(type) if isinstance(type, MemRefType) else None
        # Upstream takes the strides outside an axis of length 0 for dynamic.
        hollow = (
            isinstance(type, MemRefType) and has_identity_layout(type) and 0 in type.get_shape()[1:]
        )
        if view is None or hollow or UNKNOWN in (view.offset, *view.sizes, *view.strides):
            raise no_abi(
                type,
                "under 'bare-ptr' the rank, sizes, strides and offset must all be static",
                "make them static, or use the 'unrolled' or 'c-interface' convention",
            )
        return pointer(self.target)

    def memref_argument(self, type: Attribute, storage: Storage) -> ArgumentAbi:
        return ArgumentAbi(type, (_slot("aligned", storage),))


class Xla(Unrolled):
    """XLA's `void f(void** args)`: each slot points to its value, and the context comes first."""

    name = "xla"

    def storage(self, type: Attribute) -> Storage:
        if isinstance(type, UnrankedMemRefType):
            raise no_abi(type, "under 'xla' a memref needs a rank", "cast it to a ranked memref")
        if isinstance(type, VectorType | FunctionType):
            raise no_abi(
                type,
                "XLA's runtime has no such type",
                "pass a memref, or use the 'unrolled' or 'c-interface' convention",
            )
        return super().storage(type)

    def result(self, type: Attribute) -> Storage:
        if type.name == "llvm.ptr":
            raise no_abi(type, "under 'xla' a pointer cannot be a result", "return a memref")
        storage = super().result(type)
        if max(storage.size_bytes, _XLA_RESULT_STEP_BYTES) % _XLA_RESULT_STEP_BYTES:
            raise no_abi(
                type,
                f"under 'xla' a result takes a multiple of 8 bytes, not {storage.size_bytes}",
                "use index_bits=64 on a 64-bit target, or another convention",
            )
        return storage

    def frame(self, results: Sequence[Storage]) -> Struct:
        """Each result advances by its size, or 8 bytes at least, whatever its alignment."""
        word = Scalar("i64", _XLA_RESULT_STEP_BYTES, _XLA_RESULT_STEP_BYTES)
        steps = [replace(word, size_bytes=max(r.size_bytes, word.size_bytes)) for r in results]
        return super().frame(steps)

    def leading_slots(
        self, arguments: Sequence[Attribute], results: Sequence[Storage]
    ) -> tuple[Slot, ...]:
        if arguments and isinstance(arguments[0], KernelContextType):
            return ()
        return (_slot("context", pointer(self.target)),)


CONVENTIONS = {kind.name: kind for kind in (Unrolled, CInterface, BarePointer, Xla)}

DEFAULT_SYMBOLS = ("unrolled", "c-interface")
"""The conventions of a library and of its header, unless one is chosen."""


def find_convention(name: str, target: Target) -> Unrolled:
    if not isinstance(name, str) or name not in CONVENTIONS:
        known = ", ".join(CONVENTIONS)
        raise AbiError(f"unknown convention {name!r}\nnote: the conventions are {known}")
    return CONVENTIONS[name](target)
