"""Views whose source or result is tiled or packed.

Their descriptors hold only sizes, so a view can do no more than move the pointer. Each op's map
from the result's index to the source's runs through the index algebra twice: on symbols, which
proves that the result's layout gives every element's position, and on SSA values, which emits code.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation

from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.dialects.common import reading
from rt_types.dialects.memref.view_checks import kept_axes, permutation
from rt_types.errors import CompileError
from rt_types.layout.algebra.strided import UNKNOWN, Strided, product
from rt_types.layout.algebra.symbolic import any_index, variable
from rt_types.layout.algebra.tiling import Number, linear, unravel
from rt_types.lowering.analysis.formulas import Formulas
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Extent, Index, refuse
from rt_types.lowering.memref import bounds, casts
from rt_types.lowering.memref.elements import slot_bits
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.values import Ranked
from rt_types.types.layouts import implied_view, placement_of, symbolic_sizes
from rt_types.types.shaped import static_view

_Numbers = Sequence[Number]
_Reader = Callable[[Any], Number]
"""Gives an operand, or an int, as a symbolic number or as an SSA one."""


class _Map(NamedTuple):
    source_sizes: _Numbers
    sizes: _Numbers
    source_index: Callable[[_Numbers], _Numbers]


def _subview(op: Operation, sizes: _Numbers, number: _Reader) -> _Map:
    starts, lengths, steps = (list(map(number, items)) for items in reading.slice_operands(op))
    kept = kept_axes(op)

    def source_index(index: _Numbers) -> _Numbers:
        at = dict(zip(kept, index, strict=True))
        return [start + at.get(axis, 0) * steps[axis] for axis, start in enumerate(starts)]

    return _Map(sizes, [lengths[axis] for axis in kept], source_index)


def _transpose(op: Operation, sizes: _Numbers, number: _Reader) -> _Map:
    axes = permutation(op)
    inverse = sorted(range(len(axes)), key=axes.__getitem__)
    return _Map(sizes, [sizes[axis] for axis in axes], lambda index: [index[k] for k in inverse])


def _cast(op: Operation, sizes: _Numbers, number: _Reader) -> _Map:
    return _Map(_stated(op, sizes), sizes, list)


def _expand_shape(op: Operation, sizes: _Numbers, number: _Reader) -> _Map:
    given = reading.mixed(reading.integers(op, "static_output_shape"), op.operands[1:])
    lengths, groups = list(map(number, given)), reading.groups(op)
    parts = [[_stated(op, lengths)[axis] for axis in group] for group in groups]

    def source_index(index: _Numbers) -> _Numbers:
        pairs = zip(groups, parts, strict=True)
        return [linear([index[axis] for axis in group], part) for group, part in pairs]

    return _Map(list(map(product, parts)), lengths, source_index)


def _collapse_shape(op: Operation, sizes: _Numbers, number: _Reader) -> _Map:
    parts = [[sizes[axis] for axis in group] for group in reading.groups(op)]

    def source_index(index: _Numbers) -> _Numbers:
        pairs = zip(index, parts, strict=True)
        return [at for pair in pairs for at in unravel(*pair)] or [0] * len(sizes)

    return _Map(sizes, list(map(product, parts)), source_index)


_MAPS = {
    "memref.cast": _cast,
    "memref.collapse_shape": _collapse_shape,
    "memref.expand_shape": _expand_shape,
    "memref.memory_space_cast": _cast,
    "memref.subview": _subview,
    "memref.transpose": _transpose,
}


def _types(op: Operation) -> tuple[MemRefType, MemRefType]:
    source, result = op.operands[0].type, op.results[0].type
    if not isinstance(source, MemRefType) or not isinstance(result, MemRefType):
        raise _inexpressible(op, "an unranked memref can describe only a strided layout")
    return source, result


def _stated(op: Operation, sizes: _Numbers) -> list[Number]:
    """The result's static sizes override `sizes`. A run-time check compares the two."""
    return [size if n < 0 else n for n, size in zip(_types(op)[1].get_shape(), sizes, strict=True)]


def _inexpressible(op: Operation, reason: str, remedy: str = "") -> CompileError:
    source, result = op.operands[0].type, op.results[0].type
    return refuse(
        op,
        f"{source} has no such view as {result}: {reason}",
        f"{remedy}{remedy and ', or '}copy the elements into another layout with memref.copy",
    )


def _steps(distance: Callable[[_Numbers], Number], rank: int) -> tuple[Number, ...]:
    return tuple(distance([int(axis == k) for axis in range(rank)]) for k in range(rank))


def _symbolic_position(type: MemRefType, sizes: _Numbers) -> Callable[[_Numbers], Number]:
    if placement := placement_of(type):
        return lambda index: placement.position(sizes, index)
    view = static_view(type)
    assert view is not None
    strides = (variable(f"s{k}") if n is UNKNOWN else n for k, n in enumerate(view.strides))
    formulas: Strided[Number] = Strided(0, tuple(sizes), tuple(strides))
    return formulas.position


def prove(op: Operation, target: Target) -> None:
    """If `op` is such a view, raise unless its result's layout is provably right.

    This reads the ops that give the operands, so it comes before any of those is lowered.
    """
    if rule_for(op) is not _view:
        return
    source, result = _types(op)
    for type in source, result:
        storage_of(type, target)
    formulas = Formulas(op.operands[0], symbolic_sizes(source))
    mapping = _MAPS[op.name](op, symbolic_sizes(source), formulas.of)
    sizes, position = _stated(op, mapping.sizes), _symbolic_position(source, mapping.source_sizes)
    start = position(mapping.source_index([0] * len(sizes)))
    old, new = slot_bits(op.operands[0]), slot_bits(op.results[0])
    if old != new:
        before, after = (f"{n} bits" if n else "its own width" for n in (old, new))
        raise _inexpressible(op, f"an element takes {before} in the one, and {after} in the other")
    if start * old % 8 != 0:
        reason = "its first element may be in the middle of a byte"
        remedy = "start at a constant or an induction variable that fills a byte"
        raise _inexpressible(op, reason, remedy)

    def distance(index: _Numbers) -> Number:
        return position(mapping.source_index(index)) - start

    index = any_index([formulas.limits.get(size) or size for size in sizes])
    if placement := placement_of(result):
        if distance(index) != placement.position(sizes, index):
            raise _inexpressible(op, "its elements would have to move", _REMEDIES.get(op.name, ""))
        return
    found: Strided[Number] = Strided(0, tuple(sizes), _steps(distance, len(sizes)))
    if distance(index) != found.position(index):
        reason = "it may cross the edge of a tile, which no stride describes"
        raise _inexpressible(op, reason, _REMEDIES.get(op.name, ""))
    stated = implied_view(result, sizes) or static_view(result)
    assert stated is not None
    for axis, (stride, claim) in enumerate(zip(found.strides, stated.strides, strict=True)):
        if sizes[axis] != 1 and claim not in (UNKNOWN, stride):
            shown = stride if isinstance(stride, int) else "dynamic"
            raise _inexpressible(op, f"the stride on axis {axis} is {shown}", "declare it so")


_REMEDIES = {
    "memref.subview": "take whole rows of tiles, or a part of one tile, with starts that are "
    "constants, multiples or induction variables, and with full sizes from memref.dim",
    "memref.transpose": "permute the order in the result's layout too",
}


def _view(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, (value, *_), (_, type), source = f.b, op.operands, _types(op), f.ranked(op.operands[0])
    if f.checked and op.name == "memref.subview":
        bounds.check_slice(b, source.view, *map(f.b.extents, reading.slice_operands(op)))
    mapping = _MAPS[op.name](op, source.view.sizes, b.extent)
    sizes = casts.stated_sizes(f, op, source, mapping.sizes)
    if op.name == "memref.expand_shape":
        casts.check_groups(b, op, source.view.sizes, sizes)
    start = f.position(value, mapping.source_index([0] * len(sizes)))
    if placement := placement_of(type):
        _check_room(f, op, sizes, start + placement.slot_count(sizes))
        first = f.address_at(value, start)
        return [Ranked(source.allocated, first, Strided(0, sizes, (0,) * len(sizes)))]
    # An empty memref's strides are never used, and finding them must not divide by 0.
    filled = [b.select(b.compare(size, "eq", 0), 1, size) for size in source.view.sizes]
    steps = _MAPS[op.name](op, filled, b.extent)
    strides = _steps(lambda index: f.position(value, steps.source_index(index)) - start, len(sizes))
    view: Strided[Index] = Strided(start, sizes, strides)
    stated = source.viewed_as(view).refined(type).view.offset
    shift = 0 if stated is start else start - stated
    aligned = llvm_ops.advance(b, source.aligned, shift, f.element(value).stored)
    return [Ranked(source.allocated, aligned, view)]


def _check_room(f: FunctionLowering, op: Operation, sizes: Sequence[Extent], end: Extent) -> None:
    """The padding of a view is part of its storage, which a caller may read."""
    b, (_, last) = f.b, bounds.position_range(f, op.operands[0])
    fits = b.any(b.compare(end, "sle", last + 1), *(b.compare(n, "eq", 0) for n in sizes))
    if fits is False:
        reason = f"with its padding it ends at slot {end}, past the source's {last + 1}"
        raise _inexpressible(op, reason)
    message = (f"{op.name}: with its padding the view ends at slot ", end, ", past the source's ")
    b.check(fits, *message, last + 1)


def _needs_strides(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    type = next(type for type in (*op.operand_types, *op.result_types) if placement_of(type))
    raise refuse(
        op,
        f"it works with strides, and those cannot describe {type}",
        "use memref.subview, transpose, expand_shape or collapse_shape, or copy it into a plain memref",
    )


def rule_for(op: Operation) -> Rule | None:
    """The rule that overrides the strided one, if `op` is a view that needs it."""
    if op.name not in _MAPS and op.name not in _STRIDED_ONLY:
        return None
    source, result = map(placement_of, (op.operands[0].type, op.results[0].type))
    if op.name == "memref.reinterpret_cast" and not result and not (source and source.slot_bits):
        return None  # It exposes the raw storage, whatever the source's type says.
    return (_view if op.name in _MAPS else _needs_strides) if source or result else None


_STRIDED_ONLY = (
    "memref.extract_strided_metadata",
    "memref.reinterpret_cast",
    "memref.reshape",
    "vector.type_cast",
)
