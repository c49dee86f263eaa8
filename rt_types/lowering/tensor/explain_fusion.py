"""Which layout copies fusion merges into loops that would run anyway."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, FusedLoc, ModuleOp, NoneAttr
from xdsl.ir import Operation

from rt_types.abi.targets import Target
from rt_types.lowering.tensor.bitcasts import is_bitcast
from rt_types.lowering.tensor.fusion.fuse_tensors import FuseTensors


def fused_copies(module: ModuleOp, copies: Sequence[Operation], target: Target) -> set[Operation]:
    """Fuse `module` in place, and give those of the copies that end up without a loop of their own.

    Fusion preserves locations, so each op that moves elements is traced by a unique location.
    """
    served: dict[Operation, Operation | None] = {copy: copy for copy in copies}
    for op in module.walk():
        if op not in served and (op.name in ("rt.bitcast", "tensor.cast") or is_bitcast(op)):
            source = op.operands[0].owner
            served[op] = served.get(source) if isinstance(source, Operation) else None
    marks = [FusedLoc(ArrayAttr([op.location]), NoneAttr()) for op in served]
    for op, mark in zip(served, marks, strict=True):
        op.location = mark
    movers = dict(zip(map(id, marks), served.values(), strict=True))
    FuseTensors(target.triple, target.index_bits).apply(Context(), module)
    alone = {
        movers.get(id(op.location))
        for op in module.walk()
        if (read := _only_read(op)) and id(read.location) in movers
    }
    return set(copies) - alone


def _only_read(op: Operation) -> Operation | None:
    """If `op` stores elements unchanged, the op that reads them."""
    if op.name != "tensor.generate":
        return op if op.name == "rt.relayout" else None
    last = op.regions[0].block.last_op
    read = last and last.operands[0].owner
    return read if isinstance(read, Operation) and read.name == "tensor.extract" else None
