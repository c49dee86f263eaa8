"""The rules that turn tensor ops into memref ops. The values already have their memref types."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import erase, rebuilt
from rt_types.lowering.ir.loops import inline
from rt_types.lowering.tensor.bufferization import buffers
from rt_types.lowering.tensor.bufferization.ownership import Uniqueness, updated_positions
from rt_types.types.layouts import LayoutAttr

Rule = Callable[[Builder, Operation, Uniqueness], Sequence[SSAValue]]


def _renamed(name: str) -> Rule:
    return lambda b, op, known: b.op(name, op.operands, op.result_types).results


def _writable(b: Builder, op: Operation, position: int, known: Uniqueness) -> SSAValue:
    buffer = op.operands[position]
    return buffer if (op, position) in known.unique else buffers.writable(b, buffer)


def _insert(b: Builder, op: Operation, known: Uniqueness) -> Sequence[SSAValue]:
    (value, _, *index), buffer = op.operands, _writable(b, op, 1, known)
    b.op("memref.store", [value, buffer, *index])
    return [buffer]


def update(b: Builder, op: Operation, known: Uniqueness) -> Sequence[SSAValue]:
    """For an op that has a form on memrefs, without results."""
    positions = updated_positions(op)
    for position in positions:
        op.operands[position] = _writable(b, op, position, known)
    rebuilt(b, op, op.operands, [])
    return [op.operands[position] for position in positions]


def _generate(b: Builder, op: Operation, known: Uniqueness) -> Sequence[SSAValue]:
    type = reading.type_of(op.results[0], MemRefType)
    sizes = b.extents(reading.mixed(type.get_shape(), op.operands))
    if release := known.reused.get(op):
        (buffer,) = release.operands
        erase(release)
    else:
        buffer = buffers.allocated(b, type, op.operands)
    layout, axes = type.layout, range(len(sizes))
    order = layout.data.major_to_minor if isinstance(layout, LayoutAttr) else axes
    with ExitStack() as nest:
        moving = {a: nest.enter_context(b.loop(sizes[a])) for a in order if sizes[a] != 1}
        index = [b.index(moving.get(axis, 0)) for axis in axes]
        (element,) = inline(b, op.regions[0].block, index).operands
        b.op("memref.store", [element, buffer, *index])
    return [buffer]


def _to_buffer(b: Builder, op: Operation, known: Uniqueness) -> Sequence[SSAValue]:
    return [buffers.plain_copy(b, op.operands[0], op.results[0].type, "memref.alloca")]


def _copy(b: Builder, op: Operation, known: Uniqueness) -> Sequence[SSAValue]:
    return [buffers.copy_of(b, op.operands[0], op.results[0].type)]


RULES: dict[str, Rule] = {
    "bufferization.materialize_in_destination": _renamed("memref.copy"),
    "bufferization.to_buffer": _to_buffer,
    "bufferization.to_tensor": _copy,
    "rt.bitcast": _renamed("rt.view_as"),
    "rt.relayout": _copy,
    "tensor.cast": _renamed("memref.cast"),
    "tensor.dim": _renamed("memref.dim"),
    "tensor.empty": lambda b, op, known: [buffers.allocated(b, op.results[0].type, op.operands)],
    "tensor.extract": _renamed("memref.load"),
    "tensor.generate": _generate,
    "tensor.insert": _insert,
    "tensor.rank": _renamed("memref.rank"),
    "tensor.reshape": _renamed("memref.reshape"),
}


def make_carried_unique(loop: Operation, known: Uniqueness) -> None:
    """Make unique the initial values that the analysis assumed to be so."""
    for position in range(len(loop.operands)):
        if (loop, position) in known.made_unique:
            loop.operands[position] = _writable(Builder(loop), loop, position, known)


def forward_unchanged(op: Operation) -> None:
    """Forward a buffer that a loop or a conditional yields unchanged, having updated it in place."""
    yields = [last for region in op.regions for block in region.blocks if (last := block.last_op)]
    operands, kept = list(op.operands), list(op.results)
    for result in reversed([r for r in op.results if isinstance(r.type, MemRefType)]):
        first, *others = (last.operands[result.index] for last in yields)
        is_carried = op.name == "scf.for" and first is op.regions[0].block.args[result.index + 1]
        if not is_carried and others != [first]:
            continue
        result.replace_all_uses_with(operands[result.index + 3] if is_carried else first)
        if is_carried:
            first.replace_all_uses_with(operands.pop(result.index + 3))
            op.regions[0].block.erase_arg(op.regions[0].block.args[result.index + 1])
        for last in yields:
            last.operands = [v for n, v in enumerate(last.operands) if n != result.index]
        del kept[result.index]
    if len(kept) < len(op.results):
        new = rebuilt(Builder(op), op, operands, [result.type for result in kept])
        for old, result in zip(kept, new.results, strict=True):
            old.replace_all_uses_with(result)
        erase(op)
