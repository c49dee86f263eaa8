"""Scalar replacement of the small tensors that an `scf.while` carries, such as its counter.

Otherwise each iteration would allocate them anew.
"""

from collections.abc import Iterable, Sequence
from itertools import islice, product

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import rebuilt, replace

_MAX_ELEMENTS = 16


def replace_carried_tensors(loop: Operation) -> None:
    if not any(map(_indices, (*loop.operand_types, *loop.result_types))):
        return
    b = Builder(loop)
    for block in (region.block for region in loop.regions):
        last, old = block.last_op, block.args
        assert last is not None
        b.move_to(block, last)
        last.operands = _split(b, last.operands)
        b.move_to(block, block.first_op)
        new = [block.insert_arg(type, len(block.args)) for type in _split_types(block.arg_types)]
        for argument, value in zip(old, _joined(b, old, new), strict=True):
            argument.replace_all_uses_with(value)
            block.erase_arg(argument)
    b.move_before(loop)
    results = rebuilt(b, loop, _split(b, loop.operands), _split_types(loop.result_types)).results
    replace(loop, _joined(b, loop.results, results))


def _indices(type: Attribute) -> list[tuple[int, ...]]:
    """Those of its elements, if it is a small tensor."""
    if not isinstance(type, TensorType) or not type.has_static_shape():
        return []
    is_small = 0 < type.element_count() <= _MAX_ELEMENTS
    return list(product(*map(range, type.get_shape()))) if is_small else []


def _split_types(types: Iterable[Attribute]) -> list[Attribute]:
    return [
        part
        for type in types
        for part in [getattr(type, "element_type", type)] * len(_indices(type)) or [type]
    ]


def _split(b: Builder, values: Iterable[SSAValue]) -> list[SSAValue]:
    parts: list[SSAValue] = []
    for value in values:
        reads = zip(_indices(value.type), _split_types([value.type]), strict=False)
        parts += [
            b.value("tensor.extract", [value, *map(b.index, index)], type) for index, type in reads
        ] or [value]
    return parts


def _joined(b: Builder, like: Iterable[SSAValue], parts: Sequence[SSAValue]) -> list[SSAValue]:
    """The inverse of `_split`."""
    remaining = iter(parts)
    return [
        b.value("tensor.from_elements", list(islice(remaining, count)), value.type)
        if (count := len(_indices(value.type)))
        else next(remaining)
        for value in like
    ]
