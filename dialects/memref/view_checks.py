"""The rules for `memref` ops that relate two memrefs: views, casts and copies."""

from collections.abc import Sequence

from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerType, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check
from rt_types.dialects.common.rules import are_compatible, expect_slice_within
from rt_types.layout.algebra.strided import UNKNOWN, Static, Strided, Unknown, product
from rt_types.types.shaped import (
    AnyMemRefType,
    has_identity_layout,
    static,
    static_sizes,
    static_view,
)

_View = Strided[Unknown]


def permutation(op: Operation) -> list[int]:
    """For each axis of a transpose's result, the axis of the source."""
    results = reading.affine_map(op, "permutation").results
    return [expr.position if isinstance(expr, AffineDimExpr) else -1 for expr in results]


def kept_axes(op: Operation) -> list[int]:
    """The axes that a subview keeps. It may drop those of length 1."""
    sliced, result = _sliced(op), _view(op.results[0])
    kept: list[int] = []
    for size, stride in zip(result.sizes, result.strides, strict=True):
        candidates = []
        for axis in range(kept[-1] + 1 if kept else 0, sliced.rank):
            if sliced.sizes[axis] == size:
                candidates.append(axis)
            if sliced.sizes[axis] != 1:
                break
        # Of several axes of length 1, the stride tells which is meant, if enough are left.
        room = sliced.rank - (result.rank - len(kept))
        exact = [axis for axis in candidates if sliced.strides[axis] == stride and axis <= room]
        units_wanted = _leading_units(result.sizes[len(kept) :])
        exact = [axis for axis in exact if _leading_units(sliced.sizes[axis:]) >= units_wanted]
        kept += (exact or candidates)[:1]
    dropped = [size for axis, size in enumerate(sliced.sizes) if axis not in kept]
    if len(kept) != result.rank or any(size != 1 for size in dropped):
        raise VerifyException(
            f"the sizes are {_listed(sliced.sizes)}, but the result type has "
            f"{_listed(result.sizes)}; only sizes of 1 may be dropped"
        )
    return kept


def _leading_units(sizes: Sequence[Static]) -> int:
    return next((count for count, size in enumerate(sizes) if size != 1), len(sizes))


def _listed(numbers: Sequence[Static]) -> str:
    return f"[{', '.join(map(str, numbers))}]"


def _memref(value: SSAValue) -> MemRefType:
    return reading.type_of(value, MemRefType)


def _view(value: SSAValue) -> _View:
    """Of a tiled or packed memref, only the sizes. The lowering decides which views it allows."""
    sizes = static_sizes(_memref(value))
    return static_view(_memref(value)) or Strided(UNKNOWN, sizes, (UNKNOWN,) * len(sizes))


def _is_strided(op: Operation) -> bool:
    types = (op.operands[0].type, op.results[0].type)
    return all(static_view(type) for type in types if isinstance(type, MemRefType))


def _statics(op: Operation) -> list[list[Static]]:
    lists = reading.slice_operands(op)
    return [[item if isinstance(item, int) else UNKNOWN for item in items] for items in lists]


def _sliced(op: Operation) -> _View:
    source, lists = _view(op.operands[0]), _statics(op)
    if any(len(items) != source.rank for items in lists):
        raise VerifyException(f"it needs {source.rank} offsets, sizes and strides, one per axis")
    return source.slice(*lists)


def check_same_elements(op: Operation, source: Attribute, result: Attribute) -> None:
    assert isinstance(source, AnyMemRefType)
    assert isinstance(result, AnyMemRefType)
    if source.element_type != result.element_type:
        raise VerifyException(f"{source} and {result} must have the same element type")
    may_move = op.name in ("memref.copy", "memref.memory_space_cast")
    if source.memory_space != result.memory_space and not may_move:
        raise VerifyException(f"{source} and {result} must be in the same memory space")


def _check_result(op: Operation, actual: _View) -> None:
    """The result type may be more dynamic than `actual`, but must not contradict it."""
    type, stated = _memref(op.results[0]), _view(op.results[0])
    check_same_elements(op, op.operands[0].type, type)
    if not _is_strided(op):
        if not are_compatible(stated.sizes, actual.sizes):
            raise VerifyException(
                f"the result has sizes {_listed(actual.sizes)}, which do not fit {type}"
            )
        return
    claims = [(stated.offset, actual.offset), *zip(stated.sizes, actual.sizes, strict=False)]
    if 0 not in stated.sizes:  # A stride is never used on an axis of length 1, or with no elements.
        strides = zip(stated.sizes, stated.strides, actual.strides, strict=False)
        claims += [(claim, fact) for size, claim, fact in strides if size != 1]
    if stated.rank != actual.rank or any(claim not in (UNKNOWN, fact) for claim, fact in claims):
        shape = [DYNAMIC_INDEX if size is UNKNOWN else size for size in actual.sizes]
        offset, *steps = (None if n is UNKNOWN else n for n in (actual.offset, *actual.strides))
        layout = builtin.StridedLayoutAttr(steps, offset)
        right = MemRefType(type.element_type, shape, layout, type.memory_space)
        raise VerifyException(f"the result is {right}, not {type}; correct its type")


def _check_subview(op: Operation) -> None:
    _check_result(op, _sliced(op).select(kept_axes(op)))
    expect_slice_within(_view(op.operands[0]).sizes, _statics(op))


def _check_reinterpret_cast(op: Operation) -> None:
    offsets, sizes, strides = _statics(op)
    if len(offsets) != 1 or len(sizes) != len(strides):
        raise VerifyException("it needs one offset, and as many strides as sizes")
    _check_result(op, Strided(offsets[0], tuple(sizes), tuple(strides)))


def _check_transpose(op: Operation) -> None:
    source, axes = _view(op.operands[0]), permutation(op)
    if sorted(axes) != list(range(source.rank)):
        raise VerifyException(f"the map must be a permutation of {source.rank} dimensions")
    _check_result(op, source.select(axes))


def _checked_groups(op: Operation, expanded: _View, collapsed: _View) -> list[tuple[int, ...]]:
    groups = reading.groups(op)
    axes = [axis for group in groups for axis in group]
    if not groups and collapsed.rank == 0 and all(size in (1, UNKNOWN) for size in expanded.sizes):
        return groups
    if len(groups) != collapsed.rank or axes != list(range(expanded.rank)) or not all(groups):
        raise VerifyException(
            f"the groups must split {expanded.rank} axes, in order, into {collapsed.rank} groups"
        )
    merged = [product(expanded.sizes[axis] for axis in group) for group in groups]
    if not are_compatible(merged, collapsed.sizes):
        raise VerifyException(f"the groups hold {_listed(merged)}, not {_listed(collapsed.sizes)}")
    return groups


def _check_expand_shape(op: Operation) -> None:
    source, result = _view(op.operands[0]), _view(op.results[0])
    sizes = [static(size) for size in reading.integers(op, "static_output_shape")]
    if not are_compatible(sizes, result.sizes) or sizes.count(UNKNOWN) != len(op.operands) - 1:
        raise VerifyException(f"output_shape is {_listed(sizes)}, not {_listed(result.sizes)}")
    sizes = [b if a is UNKNOWN else a for a, b in zip(sizes, result.sizes, strict=True)]
    expanded: _View = Strided.row_major(sizes)
    _check_result(op, source.expand(_checked_groups(op, expanded, source), sizes))


def _check_collapse_shape(op: Operation) -> None:
    source, result = _view(op.operands[0]), _view(op.results[0])
    sizes, strides = [], []
    for position, group in enumerate(_checked_groups(op, source, result)):
        part = source.select([axis for axis in group if source.sizes[axis] != 1] or group[-1:])
        dense = part.select([-1]).expand([range(part.rank)], part.sizes)
        used = [k for k, size in enumerate(part.sizes) if size is not UNKNOWN]
        is_contiguous = are_compatible(part.select(used).strides, dense.select(used).strides)
        if 0 not in source.sizes and not is_contiguous:
            raise VerifyException(
                f"the axes {list(group)} of {op.operands[0].type} are not contiguous; "
                "copy them into a dense memref first"
            )
        sizes.append(product(part.sizes))
        # A dynamic innermost size may be 1, so the stride is then known only at run time.
        is_dynamic = part.rank > 1 and UNKNOWN in (part.sizes[-1], part.strides[-1])
        strides.append(result.strides[position] if is_dynamic else part.strides[-1])
    _check_result(op, Strided(source.offset, tuple(sizes), tuple(strides)))


def _check_cast(op: Operation) -> None:
    source, result = op.operands[0].type, op.results[0].type
    check_same_elements(op, source, result)
    if not isinstance(source, MemRefType) or not isinstance(result, MemRefType):
        if op.name == "memref.memory_space_cast" and type(source) is not type(result):
            raise VerifyException(f"only the memory space may differ between {source} and {result}")
        return
    fits = are_compatible(static_sizes(source), static_sizes(result))
    if fits and source.layout != result.layout:
        a, b = static_view(source), static_view(result)
        if a is not None and b is not None:
            used = [axis for axis in range(a.rank) if 1 not in (a.sizes[axis], b.sizes[axis])]
            a, b = a.select(used), b.select(used)
            fits = are_compatible((a.offset, *a.strides), (b.offset, *b.strides))
    if not fits:
        raise VerifyException(
            f"{source} and {result} disagree on a size, a stride or the offset; "
            "use memref.copy to move the elements, or memref.reinterpret_cast to relabel them"
        )


def _check_copy(op: Operation) -> None:
    source, target = op.operand_types
    check_same_elements(op, source, target)
    if isinstance(source, MemRefType) and isinstance(target, MemRefType):
        a, b = static_sizes(source), static_sizes(target)
        if not are_compatible(a, b):
            raise VerifyException(f"the source has sizes {_listed(a)}, and the target {_listed(b)}")


def _check_reshape(op: Operation) -> None:
    source, shape, result = op.operands[0].type, _memref(op.operands[1]), op.results[0].type
    check_same_elements(op, source, result)
    if shape.get_num_dims() != 1 or not isinstance(shape.element_type, IndexType | IntegerType):
        raise VerifyException(f"the shape is a 1-D memref of integers, not {shape}")
    for type in source, result:
        if isinstance(type, MemRefType) and _is_strided(op) and not has_identity_layout(type):
            raise VerifyException(f"it needs the identity layout, not {type}")
    if isinstance(result, MemRefType) and shape.get_shape() != (result.get_num_dims(),):
        raise VerifyException(f"{result} needs a shape of {result.get_num_dims()} sizes: {shape}")


def _check_metadata(op: Operation) -> None:
    rank, base = _view(op.operands[0]).rank, _memref(op.results[0])
    check_same_elements(op, op.operands[0].type, base)
    if len(op.results) != 2 + 2 * rank or base.get_num_dims() or not has_identity_layout(base):
        raise VerifyException(f"it gives a plain memref of rank 0, and {1 + 2 * rank} indices")


CHECKS: dict[str, Check] = {
    "memref.cast": _check_cast,
    "memref.collapse_shape": _check_collapse_shape,
    "memref.copy": _check_copy,
    "memref.expand_shape": _check_expand_shape,
    "memref.extract_strided_metadata": _check_metadata,
    "memref.memory_space_cast": _check_cast,
    "memref.reinterpret_cast": _check_reinterpret_cast,
    "memref.reshape": _check_reshape,
    "memref.subview": _check_subview,
    "memref.transpose": _check_transpose,
}
