"""The interface of non-strided layouts, which the lowering and the call share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from rt_types.layout.algebra import tiling
from rt_types.layout.algebra.strided import Strided
from rt_types.layout.algebra.symbolic import evaluate
from rt_types.layout.algebra.tiling import Number
from rt_types.layout.xla.values import Layout


class Placement(ABC):
    """A tiled or packed layout, in which an element's position depends only on the sizes."""

    slot_bits: int = 0
    """The width of a slot, or 0 if that is the element's own."""

    @abstractmethod
    def position(self, sizes: Sequence[Number], index: Sequence[Number]) -> Number:
        """The slot of an element. The first element's is 0."""

    @abstractmethod
    def slot_count(self, sizes: Sequence[Number]) -> Number:
        """The elements and the padding."""

    @abstractmethod
    def layout_for(self, sizes: Sequence[int]) -> Layout:
        """Law: at these sizes, the layout has the same positions and the same count."""


@dataclass(frozen=True)
class XlaPlacement(Placement):
    layout: Layout
    slot_bits: int = 0

    def position(self, sizes: Sequence[Number], index: Sequence[Number]) -> Number:
        return tiling.position(self.layout, sizes, index)

    def slot_count(self, sizes: Sequence[Number]) -> Number:
        return tiling.slot_count(self.layout, sizes)

    def layout_for(self, sizes: Sequence[int]) -> Layout:
        """A split moves no element, so a split point beyond these sizes is dropped."""
        layout, splits = self.layout, []
        for axis, points in layout.split_configs:
            if inside := [n for n in points if n < sizes[layout.major_to_minor[axis]]]:
                splits.append((axis, inside))
        return layout.replace(split_configs=splits) if layout.split_configs else layout


def with_sizes(formulas: Strided[Number], sizes: Sequence[Number]) -> Strided[Number]:
    """Evaluate an offset and strides that are formulas in the variables `n0`, `n1` and so on."""
    offset, *strides = (
        evaluate(formula, lambda size: sizes[int(size.name[1:])])
        for formula in (formulas.offset, *formulas.strides)
    )
    return Strided(offset, tuple(sizes), tuple(strides))
