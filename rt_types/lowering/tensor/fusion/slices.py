"""Updating a slice in place, if `insert_slice` puts it back where it came from.

A chain of inserts and loops on the slice is redirected to the whole tensor. A producer that reads the
slice element by element is computed in the loops that insert it.
"""

from collections.abc import Sequence

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import Extent, Index
from rt_types.lowering.ir.editing import ops_in, replace
from rt_types.lowering.ir.sizes import check_index
from rt_types.lowering.ir.traits import READS_TENSORS
from rt_types.lowering.tensor.fusion.builder import Extents, TensorBuilder, is_tensor
from rt_types.lowering.tensor.fusion.checks import Slice

_MAX_DEPTH = 8


def _are_equal(first: SSAValue, second: SSAValue, depth: int = _MAX_DEPTH) -> bool:
    """Tiling computes an offset once for each op that needs it."""
    if first is second or not (isinstance(first, OpResult) and isinstance(second, OpResult)):
        return first is second
    one, other = first.op, second.op
    return (
        depth > 0
        and one.dialect_name() == "arith"
        and (one.name, one.properties) == (other.name, other.properties)
        and (first.index, first.type) == (second.index, second.type)
        and all(
            _are_equal(x, y, depth - 1) for x, y in zip(one.operands, other.operands, strict=True)
        )
    )


def _is_same_place(b: TensorBuilder, tensor: SSAValue, whole: SSAValue, part: Slice) -> bool:
    if tensor not in b.slices or b.slices[tensor][0] is not whole:
        return False
    pairs = zip(b.slices[tensor][1].place, part.place, strict=False)
    return all(isinstance(step, int) and step for step in part.steps) and all(
        _are_equal(x.value, y.value) if isinstance(x, Index) and isinstance(y, Index) else x == y
        for x, y in pairs
    )


# Chains of updates


def _predecessors(value: SSAValue) -> list[tuple[Operation, int]]:
    """The operands of which `value` is the next version. There are none if it is not an update."""
    op = value.owner.parent_op() if isinstance(value, BlockArgument) else value.owner
    assert isinstance(op, Operation) and isinstance(value, BlockArgument | OpResult)
    number = value.index - isinstance(value, BlockArgument)
    yields = [(last, number) for r in op.regions for block in r.blocks if (last := block.last_op)]
    rules = {"tensor.insert": [(op, 1)], "scf.for": [(op, 3 + number), *yields], "scf.if": yields}
    return rules.get(op.name, [])


def update_chain(b: TensorBuilder, op: Operation, part: Slice) -> SSAValue | None:
    """The whole tensor after `op`, if it inserts a slice that only a chain of updates has changed."""
    (last, whole), first = op.operands[:2], None
    chain, updates, pending = dict[SSAValue, None](), {(op, 0)}, [last]
    while pending:
        value = pending.pop()
        if _is_same_place(b, value, whole, part) and first in (None, value):
            first = value
        elif value not in chain:
            if not (edges := _predecessors(value)):
                return None
            chain[value] = None
            updates.update(edges)
            pending += [user.operands[position] for user, position in edges]
            if isinstance(value, OpResult) and value.op.name == "scf.for":
                pending.append(value.op.regions[0].block.args[value.index + 1])
            elif isinstance(value, BlockArgument) and (loop := value.block.parent_op()):
                pending.append(loop.results[value.index - 1])
    if first is None or not _reads_precede_updates(b, op, first, whole, list(chain), updates):
        return None
    _, part = b.slices[first]  # The insertion may compute its place only after the updates.
    for user, position in updates:
        if user.operands[position] is first:
            _redirect(b, user, position, whole, part)
    for value in chain:
        new = Rewriter.replace_value_with_new_type(value, whole.type)
        for use in list(new.uses):
            _redirect(b, use.operation, use.index, new, part, first)
    b.move_before(op)
    return b.sized(op.operands[0], b.sizes(whole))


def _reads_precede_updates(
    b: TensorBuilder,
    insertion: Operation,
    first: SSAValue,
    whole: SSAValue,
    chain: Sequence[SSAValue],
    updates: set[tuple[Operation, int]],
) -> bool:
    """Whether each version is only read, and only before its update. Else all would be copied."""
    tops, top = list[Operation](), first.owner
    while isinstance(top, Operation) and top is not insertion:
        tops.append(top)
        top = top.next_op  # type: ignore[assignment]
    if top is not insertion:
        return False
    positions = {op: n for n, op in enumerate(x for top in [*tops, top] for x in ops_in(top))}
    for value in (whole, *chain):
        updated = first if value is whole else value
        users = [use.operation for use in updated.uses if (use.operation, use.index) in updates]
        if not all(user in positions for user in users):
            return False
        deadline = min((positions[user] for user in users), default=len(positions))
        for use in value.uses:
            user, host = use.operation, use.operation.parent_op()
            if (user, use.index) in updates or user is insertion:
                continue
            if value is whole and user not in positions:
                continue
            has_shortcut = host and host.results and b.producers.get(host.results[0])
            is_read = value is whole or (
                user.name in ("tensor.dim", "tensor.extract") and not has_shortcut
            )
            if not is_read or positions.get(user, deadline) >= deadline:
                return False
    return True


def _redirect(
    b: TensorBuilder,
    op: Operation,
    position: int,
    whole: SSAValue,
    part: Slice,
    first: SSAValue | None = None,
) -> None:
    b.move_before(op)
    op.operands[position], sizes = whole, [part.sizes[axis] for axis in part.kept]
    if op.name == "tensor.dim":
        size = sizes[reading.constant_integer(op.operands[1]) or 0]
        b.replace_size(Index(op.results[0], b), size, since=first)
        replace(op, [b.index(size)])
    elif op.name in ("tensor.extract", "tensor.insert"):
        index = b.extents(op.operands[position + 1 :])
        if b.checked:
            check_index(b, index, sizes)
        op.operands = [*op.operands[: position + 1], *map(b.index, part.from_part(index))]


# Producers


def update_elements(b: TensorBuilder, op: Operation, part: Slice) -> SSAValue | None:
    """The whole tensor after `op`, if it inserts a producer whose elements replace those they read."""
    (source, whole), path = op.operands[:2], set[SSAValue]()

    def reads_slice(tensor: SSAValue, depth: int) -> bool:
        """Whether it is the slice, or a producer that can be inlined to read each element in turn."""
        if _is_same_place(b, tensor, whole, part):
            return True
        users = {use.operation.parent for use in tensor.uses}
        if tensor not in b.producers or len(users) > 1 or not depth:
            return False
        assert isinstance(tensor, OpResult)
        operands = (v for inner in ops_in(tensor.op) for v in inner.operands if is_tensor(v))
        stored = (value for value in operands if value not in b.producers)
        # One that may have been updated in place since would have to be copied.
        if not all(use.operation.name in READS_TENSORS for value in stored for use in value.uses):
            return False
        reached = [reads_slice(read.operands[0], depth - 1) for read in _pointwise_reads(b, tensor)]
        path.update([tensor] * any(reached))
        return any(reached)

    def element(tensor: SSAValue, index: Extents, so_far: SSAValue, loops: int) -> SSAValue:
        if tensor not in path:
            return b.read(so_far, part.from_part(index))
        assert isinstance(tensor, OpResult)
        body, reads = tensor.op.regions[0].block, _pointwise_reads(b, tensor)
        copies = dict[SSAValue, SSAValue](zip(body.args, map(b.index, index), strict=True))
        *ops, last = body.ops
        for old in ops:
            read = old.operands[0] if old in reads else None
            if read and (read in path or _is_same_place(b, read, whole, part)):
                copies[old.results[0]] = element(read, index, so_far, loops)
            else:
                b.copy_op(old, copies, loops)
        return copies.get(last.operands[0], last.operands[0])

    if not source.has_one_use() or not reads_slice(source, _MAX_DEPTH):
        return None
    contractions = sum(tensor.owner in b.contractions for tensor in path)
    if contractions > 1:
        return None

    def step(so_far: SSAValue, index: Extents, loops: int) -> SSAValue:
        kept = [index[axis] for axis in part.kept]
        return b.write(element(source, kept, so_far, loops), so_far, part.in_whole(index))

    result = b.update(whole, part.sizes, step)
    if contractions and isinstance(result, OpResult):
        b.contractions.add(result.op)
    return result


def _pointwise_reads(b: TensorBuilder, tensor: OpResult) -> list[Operation]:
    """The reads of a producer's body at its own index, one for each tensor."""
    body, sizes = tensor.op.regions[0].block, b.sizes(tensor)
    own: list[Extent] = [
        0 if n == 1 else Index(i, b) for n, i in zip(sizes, body.args, strict=True)
    ]
    reads = (op for op in body.ops if op.name == "tensor.extract")
    found = {op.operands[0]: op for op in reads if b.extents(op.operands[1:]) == own}
    return list(found.values())
