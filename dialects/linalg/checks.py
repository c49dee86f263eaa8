"""The rules of `linalg`, for xDSL's classes and ours."""

from collections.abc import Iterable, Sequence

from xdsl.dialects import builtin
from xdsl.dialects.builtin import MemRefType, TensorType, UnrankedMemRefType, UnrankedTensorType
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check
from rt_types.dialects.common.rules import expect_parent, listed
from rt_types.dialects.linalg import sizes
from rt_types.dialects.linalg.bodies import body_of
from rt_types.dialects.linalg.form import (
    Generic,
    Shaped,
    element_of,
    generic_form,
    iterators_for,
    projection,
    shape_of,
)
from rt_types.dialects.linalg.named import MAPPED, MOVING, NAMED, STRUCTURED
from rt_types.types.affine import formula_of


def _error(parts: Iterable[object]) -> VerifyException:
    return VerifyException("".join(map(str, parts)))


def _check_operands(op: Operation, form: Generic) -> None:
    takes_scalars = op.name not in (*MOVING, "linalg.map", "linalg.reduce", "linalg.softmax")
    for position, type in enumerate(op.operand_types):
        if isinstance(type, UnrankedMemRefType | UnrankedTensorType):
            raise VerifyException(f"operand {position} has no rank; cast {type} to a ranked type")
        if not isinstance(type, Shaped) and not (takes_scalars and position < len(form.inputs)):
            raise VerifyException(f"operand {position} must be a memref or a tensor, not {type}")
    if all(any(isinstance(t, kind) for t in op.operand_types) for kind in (MemRefType, TensorType)):
        raise VerifyException("it mixes tensors and memrefs; use only one of the two")
    tensors = [value.type for value in form.outputs if isinstance(value.type, TensorType)]
    if list(op.result_types) != tensors:
        raise VerifyException(
            f"its results must have the types of its tensor outputs, {listed(tensors)}, "
            f"not {listed(op.result_types)}"
        )


def _check_maps(form: Generic) -> None:
    loops = len(form.iterators)
    for position, (value, map) in enumerate(zip(form.operands, form.maps, strict=True)):
        if map.num_symbols:
            raise VerifyException(f"the map of operand {position} has symbols; use constants")
        if map.num_dims != loops:
            raise VerifyException(
                f"it has {loops} loops, but the map of operand {position} takes {map.num_dims}"
            )
        if len(map.results) != len(shape_of(value)):
            raise VerifyException(
                f"operand {position} must have rank {len(map.results)}, but is {value.type}"
            )


def _check_body(form: Generic) -> None:
    elements, last = [element_of(value) for value in form.operands], form.body.last_op
    if list(form.body.arg_types) != elements:
        raise VerifyException(
            f"its body must take an element of each operand, {listed(elements)}, "
            f"not {listed(form.body.arg_types)}"
        )
    if last is None or last.name != "linalg.yield":
        raise VerifyException("its body must end in linalg.yield")
    if list(last.operand_types) != (stored := elements[len(form.inputs) :]):
        raise VerifyException(
            f"it yields {listed(last.operand_types)}, but its outputs hold {listed(stored)}; "
            "make the element types agree"
        )


def _check_sizes(form: Generic) -> None:
    axes = sizes.axes_of(form)
    sources = sizes.loop_sources(axes, len(form.iterators))
    lengths = [source.static_size for source in sources]
    for axis in axes:
        if axis.static_size is None:
            continue
        if axis.loop is not None:
            if axis.static_size != (length := lengths[axis.loop]):
                raise _error(sizes.disagreement(axis, axis.static_size, sources[axis.loop], length))
        elif 0 not in lengths:
            _check_bounds(axis, axis.static_size, lengths)


def _check_bounds(axis: sizes.Axis, size: int, lengths: Sequence[int | None]) -> None:
    """Try the corners of the loops at which a linear subscript is least and greatest."""
    used = {part.position for part in axis.subscript.dfs() if isinstance(part, AffineDimExpr)}
    if any(lengths[loop] is None for loop in used):
        return
    factors = axis.linear.factors if axis.linear else dict.fromkeys(used, 1)
    for sign in 1, -1:
        corner = [n - 1 if n and factors.get(i, 0) * sign > 0 else 0 for i, n in enumerate(lengths)]
        reached = formula_of(axis.subscript, corner)
        if isinstance(reached, int) and reached >= size:
            raise _error(sizes.too_small(axis, size, reached + 1))
        if isinstance(reached, int) and reached < 0:
            raise _error(sizes.out_of_bounds(axis, size, reached))


def _check_form(op: Operation, form: Generic) -> None:
    _check_operands(op, form)
    _check_maps(form)
    _check_body(form)
    _check_sizes(form)


def _check_structured(op: Operation) -> None:
    form = generic_form(op)
    _check_form(op, form)
    if form.body.parent is None:
        # The verifier reads the region next, and xDSL builds an ill-typed one for mixed widths.
        op.regions[0].erase_block(op.regions[0].block)
        op.regions[0].add_block(form.body)
    if op.name in MAPPED:
        _check_product(op, form)
    if op.name == "linalg.fill" and isinstance(form.inputs[0].type, Shaped):
        raise VerifyException("its input must be a scalar; use linalg.broadcast")


def _check_product(op: Operation, form: Generic) -> None:
    loops = len(NAMED[op.name].loops)
    if loops and len(form.iterators) != loops:
        raise VerifyException(f"its maps must take {loops} loops, not {len(form.iterators)}")
    for position, map in enumerate(form.maps):
        plain = {expr for expr in map.results if isinstance(expr, AffineDimExpr)}
        if len(plain) != len(map.results):
            raise VerifyException(
                f"the map of operand {position} may only reorder and drop loops; "
                "use a linalg.generic"
            )


def _check_index(op: Operation) -> None:
    owner = op.parent_op()
    while owner is not None and owner.name not in STRUCTURED:
        owner = owner.parent_op()
    if owner is None:
        raise VerifyException("it must be in the body of a linalg op")
    loop, loops = reading.integer(op, "dim"), len(generic_form(owner).iterators)
    if not 0 <= loop < loops:
        raise VerifyException(f"there is no loop {loop}: its {owner.name} has {loops}")


def softmax_outline(op: Operation) -> Generic:
    """The generic form of a copy, whose operand constraints are those of `linalg.softmax`."""
    source, target = op.operands
    rank = len(shape_of(source))
    every, body = projection(rank, range(rank)), body_of("fill", [*map(element_of, op.operands)])
    return Generic((source,), (target,), (every, every), iterators_for(every), body)


def _check_softmax(op: Operation) -> None:
    form = softmax_outline(op)
    _check_form(op, form)
    axis, source = reading.integer(op, "dimension"), op.operands[0]
    if not 0 <= axis < len(form.iterators):
        raise VerifyException(f"{source.type} has no dimension {axis}")
    if not isinstance(element_of(source), builtin.AnyFloat):
        raise VerifyException(f"it needs floats, not {element_of(source)}")


def _check_packing(op: Operation) -> None:
    plain, packed = op.operands[:2] if op.name == "linalg.pack" else op.operands[1::-1]
    rank, tiled = len(shape_of(plain)), reading.integers(op, "inner_dims_pos")
    tiles = reading.integers(op, "static_inner_tiles")
    if len(set(tiled) & set(range(rank))) != len(tiled) or len(tiles) != len(tiled):
        raise VerifyException(f"it needs one tile for each of some distinct axes of {plain.type}")
    if len(shape_of(packed)) != rank + len(tiles):
        raise VerifyException(f"{packed.type} must have rank {rank + len(tiles)}")
    dynamic = reading.segments(op)[-1] if op.name == "linalg.pack" else op.operands[2:]
    if tiles.count(builtin.DYNAMIC_INDEX) != len(dynamic):
        raise VerifyException("it needs one operand for each dynamic tile")
    if op.result_types[0] != op.operand_types[1]:
        raise VerifyException(f"its result must be a {op.operand_types[1]}")


CHECKS: dict[str, Check] = dict.fromkeys(STRUCTURED, _check_structured) | {
    "linalg.index": _check_index,
    "linalg.pack": _check_packing,
    "linalg.softmax": _check_softmax,
    "linalg.unpack": _check_packing,
    "linalg.yield": lambda op: expect_parent(op, STRUCTURED),
}
