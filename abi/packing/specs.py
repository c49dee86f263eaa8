"""What a call needs to know of a type, as plain data. `abi.values.spec_of` makes these of xDSL's."""

from collections.abc import Sequence
from dataclasses import dataclass

from rt_types.abi.storage import Storage
from rt_types.elements import Element
from rt_types.layout.algebra.placement import Placement, with_sizes
from rt_types.layout.algebra.strided import UNKNOWN, Strided, Unknown
from rt_types.layout.algebra.tiling import Number
from rt_types.layout.xla.values import Layout


@dataclass(frozen=True)
class Spec:
    """A type that has Python values. This class itself is for scalars."""

    text: str
    element: Element
    storage: Storage

    def __str__(self) -> str:
        return self.text

    @property
    def is_pointer(self) -> bool:
        """Its Python value is an address."""
        return self.text.startswith("!llvm.ptr")


@dataclass(frozen=True)
class TokenSpec(Spec):
    """An async token, whose value is None."""


@dataclass(frozen=True)
class VectorSpec(Spec):
    sizes: tuple[int, ...]


@dataclass(frozen=True)
class MemRefSpec(Spec):
    stated: Strided[Unknown] | None
    """What the type states of its descriptor, in which a tiled or packed memref has zero strides.
    None if it is unranked."""
    is_row_major: bool = False
    """Whether it is ranked and has no layout attribute."""
    formulas: Strided[Number] | None = None
    """The strides, where a layout attribute derives them from the sizes."""
    placement: Placement | None = None
    """The position function of a tiled or packed memref."""
    layout: Layout | None = None
    """Its `#rt.layout`."""
    space: int = 0
    """The address space of its pointers."""

    @property
    def rank(self) -> int | None:
        return None if self.stated is None else self.stated.rank

    def fields(self, rank: int) -> Strided[Unknown]:
        """`stated`, for an unranked memref too."""
        return self.stated or Strided(UNKNOWN, (UNKNOWN,) * rank, (UNKNOWN,) * rank)

    def implied_view(self, sizes: Sequence[Number]) -> Strided[Number] | None:
        """The offset and the strides, if they follow from the sizes."""
        if self.is_row_major:
            return Strided.row_major(sizes)
        return self.formulas and with_sizes(self.formulas, sizes)
