"""Upstream's memref descriptors. Nothing else knows the order of their fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

from rt_types.abi.storage import Array, Storage, Struct, integer, pointer
from rt_types.abi.targets import Target
from rt_types.arguments import diagnosed
from rt_types.errors import ArgumentError
from rt_types.layout.algebra.strided import Ix

GLOBAL_MARK = 0xDEADBEEF
"""The `allocated` pointer of a global, which nobody may free."""

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Descriptor(Generic[_T]):
    """The fields of a ranked memref. Element `i` is at `aligned[offset + sum(i * strides)]`."""

    allocated: _T
    aligned: _T
    offset: _T
    sizes: tuple[_T, ...]
    strides: tuple[_T, ...]

    @property
    def slots(self) -> tuple[_T, ...]:
        return (self.allocated, self.aligned, self.offset, *self.sizes, *self.strides)

    @staticmethod
    @diagnosed
    def from_slots(slots: Sequence[_T]) -> Descriptor[_T]:
        if len(given := tuple(slots)) < 3:
            raise ArgumentError(f"a descriptor has at least 3 slots, got {len(given)}")
        allocated, aligned, offset, *rest = given
        rank = len(rest) // 2
        return Descriptor(allocated, aligned, offset, tuple(rest[:rank]), tuple(rest[rank:]))


@dataclass(frozen=True, slots=True)
class UnrankedDescriptor(Generic[_T]):
    """The fields of an unranked memref: the rank, and the address of a ranked descriptor."""

    rank: _T
    descriptor: _T

    @property
    def slots(self) -> tuple[_T, ...]:
        return (self.rank, self.descriptor)

    @staticmethod
    def from_slots(slots: Sequence[_T]) -> UnrankedDescriptor[_T]:
        return UnrankedDescriptor(*slots)


@lru_cache(maxsize=256)
def ranked_storage(rank: int, target: Target, space: int = 0) -> Struct:
    address, index = pointer(target, space), integer(target.index_bits, target)
    members: list[tuple[str, Storage]] = [
        ("allocated", address),
        ("aligned", address),
        ("offset", index),
    ]
    if rank:
        members += [("sizes", Array(index, rank)), ("strides", Array(index, rank))]
    return Struct(tuple(members))


def unranked_storage(target: Target) -> Struct:
    return Struct((("rank", integer(target.index_bits, target)), ("descriptor", pointer(target))))


def field_offset_bytes(field: str, rank: Ix | int, target: Target) -> Ix | int:
    """The offset of `field` in a descriptor whose rank may be dynamic. That of `end` is its size."""
    offsets = ranked_storage(1, target).offsets_bytes
    arrays_before = {"strides": 1, "end": 2}.get(field)
    if arrays_before is None:
        return offsets[field]
    start: Ix | int = rank * (arrays_before * target.index_bits // 8) + offsets["sizes"]
    return start
