"""The rules for `tensor` ops: the shapes of their operands and results must agree."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerType,
    ShapedType,
    Signedness,
    TensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check
from rt_types.dialects.common.elementwise import element_type
from rt_types.dialects.common.rules import (
    are_compatible,
    expect,
    expect_indices,
    expect_parent,
    expect_slice_within,
)
from rt_types.layout.algebra.strided import UNKNOWN, Static, product
from rt_types.types.shaped import static


def sizes_of(type: Attribute) -> list[Static]:
    assert isinstance(type, ShapedType), f"expected a type of known rank, got {type}"
    return [static(size) for size in type.get_shape()]


def _statics(op: Operation, name: str, dynamic: Sequence[SSAValue]) -> list[Static]:
    numbers = [static(number) for number in reading.integers(op, name)]
    expect(f"the number of operands for {name}", len(dynamic), numbers.count(UNKNOWN))
    return numbers


def _count(sizes: Sequence[Static]) -> Static:
    """Unknown if any size is, even if another is 0, as in upstream."""
    return UNKNOWN if UNKNOWN in sizes else product(sizes)


def _expect_compatible(what: str, found: Sequence[Static], wanted: Sequence[Static]) -> None:
    if not are_compatible(found, wanted):
        expect(what, found, wanted)


def expect_compatible_shapes(source: Attribute, result: Attribute) -> None:
    """What both types know of the shape is the same."""
    if isinstance(source, ShapedType) and isinstance(result, ShapedType):
        _expect_compatible(f"the sizes of the {result.name}", sizes_of(result), sizes_of(source))


def _expect_same_elements(first: SSAValue, *others: SSAValue) -> None:
    for other in others:
        expect("the element type", element_type(other.type), element_type(first.type))


def expect_dynamic_sizes(sizes: Sequence[SSAValue], type: Attribute) -> None:
    if len(sizes) != (wanted := sizes_of(type).count(UNKNOWN)):
        raise VerifyException(f"{type} takes {wanted} sizes, one for each '?', not {len(sizes)}")


def _is_index_like(type: Attribute) -> bool:
    is_signless = isinstance(type, IntegerType) and type.signedness.data is Signedness.SIGNLESS
    return is_signless or type == IndexType()


def _check_dynamic_sizes(op: Operation) -> None:
    expect_dynamic_sizes(op.operands[op.name == "tensor.splat" :], op.result_types[0])


def _check_from_elements(op: Operation) -> None:
    expect("the number of elements", len(op.operands), _count(sizes_of(op.result_types[0])))


def _check_body(op: Operation) -> None:
    """The region gives the element at the indices that it receives."""
    block, result = op.regions[0].block, op.result_types[0]
    expect("the arguments", list(block.arg_types), [IndexType()] * len(sizes_of(result)))
    if block.last_op is None or block.last_op.name != "tensor.yield":
        raise VerifyException("its region must end in tensor.yield")
    expect("what it yields", list(block.last_op.operand_types), [element_type(result)])


def _check_generate(op: Operation) -> None:
    _check_dynamic_sizes(op)
    _check_body(op)


def _check_indices(op: Operation) -> None:
    tensor, *indices = op.operands[op.name == "tensor.insert" :]
    expect_indices(indices, tensor.type, len(sizes_of(tensor.type)))


def _check_dim(op: Operation) -> None:
    source = op.operand_types[0]
    if isinstance(source, TensorType) and not source.get_shape():
        raise VerifyException(f"{source} has no axes")


def _check_cast(op: Operation) -> None:
    _expect_same_elements(op.operands[0], op.results[0])
    expect_compatible_shapes(op.operand_types[0], op.result_types[0])


def _check_bitcast(op: Operation) -> None:
    source, result = op.operand_types[0], op.result_types[0]
    a, b = element_type(source), element_type(result)
    widths = [type.bitwidth for type in (a, b) if isinstance(type, IntegerType | AnyFloat)]
    if len(widths) != 2 or widths[0] != widths[1]:
        raise VerifyException(f"it casts between integers and floats of one width, not {a} to {b}")
    expect_compatible_shapes(source, result)


def kept_axes(sizes: Sequence[Static], reduced: Sequence[Static]) -> list[int] | None:
    """The axes of `sizes` that are left in `reduced`, if it drops only axes of length 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(reduced) and size == reduced[len(kept)]:
            kept.append(axis)
        elif size != 1:
            return None
    return kept if len(kept) == len(reduced) else None


def _check_slice(op: Operation) -> None:
    part, whole = (*op.results, *op.operands)[:2] if "extract" in op.name else op.operands[:2]
    _expect_same_elements(whole, part)
    names, extents = ("static_offsets", "static_sizes", "static_strides"), sizes_of(whole.type)
    lists = [_statics(op, *pair) for pair in zip(names, reading.segments(op)[-3:], strict=True)]
    if any(len(items) != len(extents) for items in lists):
        raise VerifyException(f"it needs {len(extents)} offsets, sizes and strides, one per axis")
    if kept_axes(lists[1], sizes_of(part.type)) is None:
        expect("the sizes of the slice, but for those of 1,", sizes_of(part.type), lists[1])
    expect_slice_within(extents, lists)


def _check_parallel_insert(op: Operation) -> None:
    parent = op.parent_op()
    if parent is None or parent.name != "scf.forall.in_parallel":
        raise VerifyException("it belongs in scf.forall.in_parallel; use tensor.insert_slice here")
    _check_slice(op)


def _check_groups(op: Operation, expanded: SSAValue, collapsed: SSAValue) -> None:
    _expect_same_elements(expanded, collapsed)
    groups, sizes = reading.groups(op), sizes_of(expanded.type)
    named = [axis for group in groups for axis in group]
    is_scalar = not groups and all(size in (1, UNKNOWN) for size in sizes)
    if not is_scalar and (named != list(range(len(sizes))) or not all(groups)):
        raise VerifyException(f"the groups must name each axis of {expanded.type}, in order")
    merged = [_count([sizes[axis] for axis in group]) for group in groups]
    expect("the collapsed sizes", sizes_of(collapsed.type), merged)


def _check_collapse_shape(op: Operation) -> None:
    _check_groups(op, op.operands[0], op.results[0])


def _check_expand_shape(op: Operation) -> None:
    stated = _statics(op, "static_output_shape", op.operands[1:])
    _expect_compatible("output_shape", stated, sizes_of(op.result_types[0]))
    _check_groups(op, op.results[0], op.operands[0])


def _check_reshape(op: Operation) -> None:
    (source, shape), result = op.operand_types, op.result_types[0]
    _expect_same_elements(op.operands[0], op.results[0])
    if len(sizes_of(shape)) != 1 or not _is_index_like(element_type(shape)):
        raise VerifyException(f"the shape is a 1-D tensor of integers, not {shape}")
    if not isinstance(result, TensorType):
        return
    expect("the length of the shape", sizes_of(shape)[0], result.get_num_dims())
    if isinstance(source, TensorType):
        counts = [[_count(sizes_of(type))] for type in (result, source)]
        _expect_compatible("the number of elements", *counts)


def _check_pad(op: Operation) -> None:
    [source], *dynamic = reading.segments(op)
    low, high = _statics(op, "static_low", dynamic[0]), _statics(op, "static_high", dynamic[1])
    sizes, stated = sizes_of(source.type), sizes_of(op.result_types[0])
    _expect_same_elements(source, op.results[0])
    if not len(low) == len(high) == len(stated) == len(sizes):
        raise VerifyException(f"low, high and the result each need {len(sizes)} sizes")
    padded = [before + size + after for before, size, after in zip(low, sizes, high, strict=True)]
    known = [b if a is UNKNOWN else a for a, b in zip(padded, stated, strict=True)]
    expect("the sizes of the result", stated, known)
    _check_body(op)


def _check_concat(op: Operation) -> None:
    axis, stated = reading.integer(op, "dim"), sizes_of(op.result_types[0])
    shapes = [sizes_of(type) for type in op.operand_types]
    if not shapes or axis not in range(len(stated)) or {*map(len, shapes)} != {len(stated)}:
        raise VerifyException(f"it needs inputs of the result's rank, with an axis {axis}")
    _expect_same_elements(op.results[0], *op.operands)
    for position, (*sizes, joined) in enumerate(zip(*shapes, stated, strict=True)):
        if position == axis:
            sizes = [sum(sizes[1:], sizes[0])]
        if len({*sizes, joined} - {UNKNOWN}) > 1:
            given = " and ".join(map(str, sizes))
            raise VerifyException(f"on axis {position} the inputs give {given}, not {joined}")


def _check_gathered(op: Operation, name: str, whole: SSAValue, part: SSAValue) -> None:
    """Each row of the last operand holds coordinates in `whole`, on the axes that `name` lists."""
    indices, axes, sizes = op.operand_types[-1], reading.integers(op, name), sizes_of(whole.type)
    _expect_same_elements(whole, part)
    if not axes or list(axes) != [axis for axis in range(len(sizes)) if axis in axes]:
        raise VerifyException(f"{name} must list axes of {whole.type} in increasing order")
    if sizes_of(indices)[-1:] != [len(axes)] or not _is_index_like(element_type(indices)):
        raise VerifyException(f"the indices are integers in rows of {len(axes)}, not {indices}")
    rows, found = sizes_of(indices)[:-1], sizes_of(part.type)
    if found != rows + [size for axis, size in enumerate(sizes) if axis not in axes]:
        slices = [1 if axis in axes else size for axis, size in enumerate(sizes)]
        expect("the sizes of the slices", found, rows + slices)


def _check_gather(op: Operation) -> None:
    _check_gathered(op, "gather_dims", op.operands[0], op.results[0])


def _check_scatter(op: Operation) -> None:
    if not reading.has(op, "unique"):
        raise VerifyException("it needs 'unique', the promise that no index is repeated")
    _check_gathered(op, "scatter_dims", op.operands[1], op.operands[0])


CHECKS: dict[str, Check] = {
    "tensor.bitcast": _check_bitcast,
    "tensor.cast": _check_cast,
    "tensor.collapse_shape": _check_collapse_shape,
    "tensor.concat": _check_concat,
    "tensor.dim": _check_dim,
    "tensor.empty": _check_dynamic_sizes,
    "tensor.expand_shape": _check_expand_shape,
    "tensor.extract": _check_indices,
    "tensor.extract_slice": _check_slice,
    "tensor.from_elements": _check_from_elements,
    "tensor.gather": _check_gather,
    "tensor.generate": _check_generate,
    "tensor.insert": _check_indices,
    "tensor.insert_slice": _check_slice,
    "tensor.pad": _check_pad,
    "tensor.parallel_insert_slice": _check_parallel_insert,
    "tensor.reshape": _check_reshape,
    "tensor.scatter": _check_scatter,
    "tensor.splat": _check_dynamic_sizes,
    "tensor.yield": lambda op: expect_parent(op, ("tensor.generate", "tensor.pad")),
}
