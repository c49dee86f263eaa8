"""Which transposes and reshapes are bitcasts, and the layouts that make them so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby
from math import prod
from typing import TypeAlias

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr, AffineMap

from rt_types.dialects.common import reading
from rt_types.dialects.linalg.form import generic_form, shape_of
from rt_types.layout.algebra.proofs import agree
from rt_types.layout.algebra.symbolic import Value, any_index, variable
from rt_types.layout.algebra.tiling import linear, position, slot_count, unravel
from rt_types.layout.xla.values import Layout
from rt_types.lowering.tensor.relations import Axes, Relation, canonical, reordered
from rt_types.types.tensors import layout_of

RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")

Sizes: TypeAlias = tuple[int, ...]
Group: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]
"""Axes of the source, and the axes of the result that hold the same elements."""


def is_bitcast(op: Operation) -> bool:
    """Whether `op` is a transpose or a reshape whose result can share its operand's storage."""
    relation = reshape_of(op) or transpose_of(op)
    if relation is None:
        return False
    source, result = (reading.type_of(v, TensorType) for v in (op.operands[0], op.results[0]))
    before, after, sizes = layout_of(source), layout_of(result), result.get_shape()
    if isinstance(relation, Reshape):
        return _shares_storage(relation, before, after)
    return canonical(relation.forward(before), sizes) is canonical(after, sizes)


def axes_between(operand: AffineMap, output: AffineMap) -> tuple[int, ...] | None:
    """For each axis of the operand, that of the output, if both maps only permute the loops."""
    loops = {AffineDimExpr(loop) for loop in range(output.num_dims)}
    if any(len(m.results) != len(loops) or set(m.results) != loops for m in (operand, output)):
        return None
    return tuple(map(output.results.index, operand.results))


def transpose_of(op: Operation) -> Axes | None:
    """For `linalg.transpose` on tensors, and a `linalg.generic` that does no more than that."""
    if op.name not in ("linalg.transpose", "linalg.generic") or len(op.results) != 1:
        return None
    form = generic_form(op)
    if len(form.inputs) != 1 or not isinstance(form.inputs[0].type, TensorType):
        return None
    first, axes = form.body.first_op, axes_between(*form.maps)
    if axes is None or first is None or first.name != "linalg.yield":
        return None
    return Axes(axes, len(axes)) if first.operands[0] is form.body.args[0] else None


@dataclass(frozen=True, slots=True)
class Reshape(Relation):
    source: Sizes
    result: Sizes
    groups: tuple[Group, ...]

    def forward(self, operand: Layout) -> Layout | None:
        return _propagated(self, operand)

    def backward(self, own: Layout, given: Layout) -> Layout | None:
        return given if _shares_storage(self, given, own) else _propagated(self.inverse(), own)

    def inverse(self) -> "Reshape":
        return Reshape(self.result, self.source, tuple((new, old) for old, new in self.groups))


def reshape_of(op: Operation) -> Reshape | None:
    """For a reshape between ranked tensors."""
    if op.name not in RESHAPES:
        return None
    if not all(isinstance(v.type, TensorType) for v in (op.operands[0], op.results[0])):
        return None
    source, result = shape_of(op.operands[0]), shape_of(op.results[0])
    if op.name == "tensor.reshape" or not source or not result:
        return Reshape(source, result, _common_groups(source, result))
    groups = tuple((group, (axis,)) for axis, group in enumerate(reading.groups(op)))
    if op.name == "tensor.collapse_shape":
        return Reshape(source, result, groups)
    return Reshape(result, source, groups).inverse()


def _common_groups(source: Sizes, result: Sizes) -> tuple[Group, ...]:
    """Split both shapes wherever the sizes on one side have the same product."""
    cuts = [(0, 0)]
    for i in range(1, len(source)):
        for j in range(cuts[-1][1] + 1, len(result)):
            sides = (source[:i], result[:j]), (source[i:], result[j:])
            if any(min(a + b) > 0 and prod(a) == prod(b) for a, b in sides):
                cuts.append((i, j))
                break
    ends = zip(cuts, [*cuts[1:], (len(source), len(result))], strict=True)
    return tuple((tuple(range(i, k)), tuple(range(j, m))) for (i, j), (k, m) in ends)


@lru_cache(maxsize=4096)
def _propagated(reshape: Reshape, layout: Layout) -> Layout | None:
    is_shared = partial(_shares_storage, reshape, layout)
    return next(filter(is_shared, _candidates(reshape, layout)), None)


def _candidates(reshape: Reshape, layout: Layout) -> Iterator[Layout]:
    """Candidate layouts, in which the groups keep their order in memory.

    The tiles are kept, moved with their axes, or dropped.
    """
    group_of = {axis: group for group in reshape.groups for axis in group[0]}

    def following(axes: Sequence[int]) -> list[int]:
        return [new for _, group in dict.fromkeys(map(group_of.__getitem__, axes)) for new in group]

    order, rank = layout.major_to_minor, len(reshape.result)
    if layout.tiles:
        tiled = reordered(layout, following(order), rank)
        yield tiled
        covered = list(zip(order[::-1], layout.tiles[0].dimensions[::-1], strict=False))[::-1]
        tile: list[int | str] = []
        for (_, new), entries in groupby(covered, lambda entry: group_of[entry[0]]):
            tile += ["*"] * (len(new) - 1) + [list(entries)[-1][1]]
        if tile:
            yield tiled.replace(tiles=[tile, *layout.tiles[1:]])
    longer = [axis for axis in order if reshape.source[axis] != 1]
    yield canonical(reordered(layout, following(longer), rank).replace(tiles=()), reshape.result)


@lru_cache(maxsize=4096)
def _shares_storage(reshape: Reshape, before: Layout, after: Layout) -> bool:
    """Law: each element has one position under both layouts, whatever the dynamic sizes are."""
    kinds = {(layout.element_size_in_bits, layout.memory_space) for layout in (before, after)}
    source, result = reshape.source, reshape.result
    if len(kinds) > 1:
        return False
    if before is Layout.row_major(len(source)) and after is Layout.row_major(len(result)):
        return True
    if DYNAMIC_INDEX in source + result:
        return _always_shares(reshape, before, after)
    return slot_count(before, source) == slot_count(after, result) and agree(
        lambda index: position(before, source, unravel(linear(index, result), source)),
        partial(position, after, result),
        result,
    )


def _always_shares(reshape: Reshape, before: Layout, after: Layout) -> bool:
    """Whether both sides have the same position formula, with each group taken as one axis."""
    sides = (reshape, before), (reshape.inverse(), after)
    for (split, fine), (_, coarse) in sides, sides[::-1]:
        if all(len(new) == 1 for _, new in split.groups):
            return _merges(split.source, [old for old, _ in split.groups], fine, coarse)
    merged = _merged_order(reshape, before)
    return merged is not None and all(
        _merges(side.source, [old for old, _ in side.groups], layout, merged)
        for side, layout in sides
    )


def _merged_order(reshape: Reshape, layout: Layout) -> Layout | None:
    groups = tuple((old, (axis,)) for axis, (old, _) in enumerate(reshape.groups))
    return _propagated(Reshape(reshape.source, (DYNAMIC_INDEX,) * len(groups), groups), layout)


def _merges(shape: Sizes, groups: Sequence[Sequence[int]], fine: Layout, coarse: Layout) -> bool:
    sizes: list[Value] = [
        variable(f"n{axis}") if size == DYNAMIC_INDEX else size for axis, size in enumerate(shape)
    ]
    index = any_index(sizes)
    merged_sizes = [prod(sizes[axis] for axis in group) for group in groups]
    merged_index = [linear([index[a] for a in g], [sizes[a] for a in g]) for g in groups]
    return bool(
        position(fine, sizes, index) == position(coarse, merged_sizes, merged_index)
        and slot_count(fine, sizes) == slot_count(coarse, merged_sizes)
    )
