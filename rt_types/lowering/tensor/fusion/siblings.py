"""Multi-output fusion: successive producers that stay materialised become one loop nest.

Inlining stops at a tensor that two nests read, such as the moments in a step of Adam. In one nest
its elements pass through registers, and it is stored only if something else reads it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import prod

from xdsl.ir import Block, Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering.ir import traits
from rt_types.lowering.ir.editing import erase, ops_in, replace
from rt_types.lowering.tensor.fusion.builder import Extents, TensorBuilder, is_tensor, ranked
from rt_types.types.tensors import layout_of

_MIN_ELEMENTS = 4096
"""Smaller tensors stay in the L1 cache."""
_MAX_OUTPUTS, _MAX_INPUTS = 3, 7
"""Loop optimisation takes a nest with so many accesses."""


def fuse_siblings(b: TensorBuilder, generates: Sequence[Operation]) -> None:
    """`generates` are in reverse order."""
    candidates = dict.fromkeys(op for op in generates if _is_candidate(op))
    for last in list(candidates):
        if last in candidates and len((group := _grown(last, candidates)).members) > 1:
            for member in group.members:
                del candidates[member]
            _merge(b, group.members[::-1], group.outputs[::-1], group.dying())


def _is_candidate(op: Operation) -> bool:
    type = ranked(op.results[0])
    return (
        type.has_static_shape()
        and prod(type.get_shape()) >= _MIN_ELEMENTS
        and not layout_of(type).tiles
        and not any(inner.regions for inner in op.regions[0].block.ops)
    )


class _Group:
    """It grows from its last member to its first."""

    def __init__(self, last: Operation) -> None:
        self.members, self.outputs = [last], [last.results[0]]
        self._reads = _reads(last)
        self._inside = set(ops_in(last))

    def add(self, op: Operation) -> bool:
        """Tells whether it has joined, for which it must share a tensor with the group."""
        tensor, own, like = op.results[0], _reads(op), ranked(self.members[0].results[0])
        is_alike = ranked(tensor).shape == like.shape and (
            layout_of(ranked(tensor)).major_to_minor == layout_of(like).major_to_minor
        )
        in_step = (tensor, *(source for source, reader in own if reader is None))
        is_shared = any((source, None) in self._reads for source in in_step)
        reads = (self._reads | own) - {(tensor, None)}
        is_output = any(use.operation not in self._inside for use in tensor.uses)
        outputs = self.outputs + [tensor] * is_output
        fits = len(outputs) <= _MAX_OUTPUTS and len(reads) <= _MAX_INPUTS
        if not (is_alike and is_shared and fits) or any(source is tensor for source, _ in reads):
            return False
        self.members.append(op)
        self._inside.update(ops_in(op))
        self._reads, self.outputs = reads, outputs
        return True

    def dying(self) -> list[SSAValue]:
        """The temporaries that only it reads, and only in step, so that it may overwrite them."""
        block = self.members[0].parent
        assert block is not None
        reads = (op for x in self.members for op in ops_in(x) if _is_in_step(op, x))
        readers: dict[SSAValue, set[Operation]] = defaultdict(set)
        for op in reads:
            readers[op.operands[0]].add(op)
        return [
            tensor
            for tensor, ops in readers.items()
            if _is_temporary(tensor, block)
            and tensor.owner not in self._inside
            and all(use.operation in ops for use in tensor.uses)
        ]


def _is_temporary(tensor: SSAValue, block: Block) -> bool:
    """Whether each run of `block` has it anew, and mostly as the only owner of its storage."""
    if isinstance(owner := tensor.owner, Operation):
        return owner.parent is block and owner.name in ("tensor.generate", *traits.LOOPS)
    return owner is block and getattr(block.parent_op(), "name", None) in traits.LOOPS


def _reads(generate: Operation) -> set[tuple[SSAValue, Operation | None]]:
    """Each tensor that it uses, with the op that does so, or None for a read at its own index."""
    return {
        (value, None if _is_in_step(op, generate) else op)
        for op in generate.regions[0].block.ops
        for value in op.operands
        if is_tensor(value)
    }


def _is_in_step(op: Operation, generate: Operation) -> bool:
    shape, index = ranked(generate.results[0]).get_shape(), generate.regions[0].block.args
    if op.name != "tensor.extract" or ranked(op.operands[0]).get_shape() != shape:
        return False
    triples = zip(op.operands[1:], index, shape, strict=True)
    return all(
        i is own or (size == 1 and reading.constant_integer(i) == 0) for i, own, size in triples
    )


def _grown(last: Operation, candidates: Collection[Operation]) -> _Group:
    """The members sink to the last, past ops that only compute scalars from scalars."""
    group, op = _Group(last), last.prev_op
    while op and (group.add(op) if op in candidates else _is_scalar(op)):
        op = op.prev_op
    return group


def _is_scalar(op: Operation) -> bool:
    is_harmless = traits.is_pure(op) and not op.regions
    return is_harmless and not any(map(is_tensor, (*op.operands, *op.results)))


def _merge(
    b: TensorBuilder,
    members: Sequence[Operation],
    outputs: Sequence[SSAValue],
    dying: list[SSAValue],
) -> None:
    def step(so_far: Sequence[SSAValue], index: Extents, _: int) -> list[SSAValue]:
        pairs = zip(initial, so_far, strict=True)
        elements = {first: b.read(now, index) for first, now in pairs if first in dying}
        for member in members:
            body = member.regions[0].block
            copies = dict[SSAValue, SSAValue](zip(body.args, map(b.index, index), strict=True))
            *ops, last = body.ops
            for op in ops:
                if op.name == "tensor.extract" and op.operands[0] in elements:
                    copies[op.results[0]] = elements[op.operands[0]]
                else:
                    b.insert(op.clone(copies, clone_name_hints=False))
            elements[member.results[0]] = copies.get(last.operands[0], last.operands[0])
        return [
            b.write(elements[x], tensor, index) for x, tensor in zip(outputs, so_far, strict=True)
        ]

    b.move_before(members[-1])
    type = ranked(outputs[0])
    initial: list[SSAValue] = []
    for output in outputs:
        free = [x for x in dying if x.type == output.type and x not in initial]
        initial.append(free[0] if free else b.empty(ranked(output), type.get_shape()))
    results = b.carry(initial, type.get_shape(), layout_of(type).major_to_minor, step)
    stored = dict(zip(outputs, results, strict=True))
    for member in reversed(members):
        if result := stored.get(member.results[0]):
            result.name_hint = member.results[0].name_hint
            replace(member, [result])
        else:
            erase(member)
