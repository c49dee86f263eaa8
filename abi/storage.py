"""The memory layout of a value: a tree of scalars, arrays and structs, laid out as LLVM does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from rt_types.abi.targets import Target


def align_up(offset_bytes: int, align_bytes: int) -> int:
    return offset_bytes + -offset_bytes % align_bytes


@dataclass(frozen=True)
class Scalar:
    """What one register or slot holds. `type` is MLIR's text for it, or `ptr`."""

    type: str
    size_bytes: int
    align_bytes: int


@dataclass(frozen=True)
class Array:
    element: Storage
    count: int

    @property
    def size_bytes(self) -> int:
        return self.element.size_bytes * self.count

    @property
    def align_bytes(self) -> int:
        return self.element.align_bytes


@dataclass(frozen=True)
class Struct:
    members: tuple[tuple[str, Storage], ...]
    is_packed: bool = False

    @cached_property
    def offsets_bytes(self) -> dict[str, int]:
        """The members go in order, each at its own alignment, as C would place them."""
        offsets, end = {}, 0
        for name, member in self.members:
            offsets[name] = end if self.is_packed else align_up(end, member.align_bytes)
            end = offsets[name] + member.size_bytes
        return offsets

    @cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(_leaves(self))

    @cached_property
    def size_bytes(self) -> int:
        ends = (self.offsets_bytes[name] + member.size_bytes for name, member in self.members[-1:])
        return align_up(next(ends, 0), self.align_bytes)

    @property
    def align_bytes(self) -> int:
        return max((m.align_bytes for _, m in self.members if not self.is_packed), default=1)


Storage: TypeAlias = Scalar | Array | Struct


class Leaf(NamedTuple):
    name: str
    path: tuple[int, ...]
    """The position that `llvm.extractvalue` takes."""
    offset_bytes: int
    scalar: Scalar


def leaves(storage: Storage) -> tuple[Leaf, ...]:
    """Every scalar in `storage`, in order of address."""
    return storage.leaves if isinstance(storage, Struct) else tuple(_leaves(storage))


def _leaves(storage: Storage) -> Iterator[Leaf]:
    if isinstance(storage, Scalar):
        yield Leaf("", (), 0, storage)
        return
    if isinstance(storage, Array):
        step = storage.element.size_bytes
        parts = [(f"[{i}]", i * step, storage.element) for i in range(storage.count)]
    else:
        parts = [(name, storage.offsets_bytes[name], part) for name, part in storage.members]
    for position, (name, start, part) in enumerate(parts):
        for leaf in leaves(part):
            dot = "." if leaf.name[:1].isalpha() else ""
            path = (position, *leaf.path)
            yield Leaf(name + dot + leaf.name, path, start + leaf.offset_bytes, leaf.scalar)


def pointer(target: Target, space: int = 0) -> Scalar:
    bits = target.pointer_bits(space)
    align_bytes = target.align_64_bytes if bits == 64 else 1 << (bits // 8 - 1).bit_length()
    # AMD's fat pointer of 160 bits is passed as a struct of 128 and 32.
    return padded("ptr", bits, 16 if bits == 160 else align_bytes)


def number(type: str, bits: int, target: Target) -> Scalar:
    return padded(type, bits, target.scalar_align_bytes(bits))


def integer(bits: int, target: Target) -> Scalar:
    return number(f"i{bits}", bits, target)


def padded(type: str, bits: int, align_bytes: int) -> Scalar:
    return Scalar(type, align_up(-(-bits // 8), align_bytes), align_bytes)
