"""`rt-lower-control-flow`: structured control flow becomes branches between blocks.

xDSL's own pass silently leaves `scf.while` and `scf.execute_region`, and knows no unsigned loops.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.arith import IntegerOverflowAttr, IntegerOverflowFlag
from xdsl.dialects.builtin import IntegerType, ModuleOp, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from rt_types.dialects.common import reading
from rt_types.lowering.ir import hints
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import (
    definitions,
    erase,
    erase_unreachable_blocks,
    replace,
    split_after,
)

_NSW = IntegerOverflowAttr([IntegerOverflowFlag.NSW])
_NUW = IntegerOverflowAttr([IntegerOverflowFlag.NUW])
_YIELDS = ("scf.yield", "memref.alloca_scope.return")


def _yield_to(region: Region, successor: Block) -> Block:
    """Turn each yield of `region` into a branch, and give the block that starts the region."""
    for block in region.blocks:
        last = block.last_op
        if last is not None and last.name in _YIELDS:
            Builder(last).branch(successor, last.operands)
            erase(last)
    return region.blocks[0] if region.blocks else successor


def _can_step_without_clamping(op: Operation) -> bool:
    """Whether the loop may add its step freely: it is 1, or far below its type's limit."""
    type, step = op.operands[2].type, reading.constant_integer(op.operands[2])
    is_wide = type == i64 or not isinstance(type, IntegerType)
    return step == 1 or (is_wide and not reading.has(op, "unsignedCmp") and step in range(2**16))


def _less(op: Operation) -> str:
    return "ult" if reading.has(op, "unsignedCmp") else "slt"


def check_step(b: Builder, op: Operation) -> None:
    (lower, upper, step), less = op.operands[:3], _less(op)
    known = reading.constant_integer(step)
    if known is None or known <= 0:  # A pass may have folded it to such a constant.
        is_sound = b.cmpi(less, b.constant(0, step.type), step)
        message = ("the step of scf.for must be positive, not ", step)
    elif known > 1 and _can_step_without_clamping(op):
        beyond = b.value("arith.addi", [upper, b.constant(known - 1, step.type)], step.type)
        is_sound = b.cmpi("slt", upper, beyond)
        message = ("the induction variable of scf.for would overflow past ", upper)
    else:
        return
    b.check(b.any(is_sound, b.cmpi(less.replace("lt", "ge"), lower, upper)), *message)


def _increment(b: Builder, op: Operation, induction: SSAValue) -> SSAValue:
    """The induction variable plus the step, or the upper bound where that sum could wrap around."""
    _, upper, step = op.operands[:3]
    type, is_unsigned = induction.type, reading.has(op, "unsignedCmp")
    if _can_step_without_clamping(op):
        flags = _NUW if is_unsigned else _NSW
        return b.value("arith.addi", [induction, step], type, overflowFlags=flags)
    has_room = b.cmpi("ult", step, b.value("arith.subi", [upper, induction], type))
    following = b.value("arith.addi", [induction, step], type)
    return b.choose(has_room, following, upper)


def _for(b: Builder, op: Operation, after: Block) -> None:
    lower, upper, _, *initial = op.operands
    check_step(b, op)
    body = op.regions[0].block
    header, last = Block(arg_types=body.arg_types), body.last_op
    assert last is not None
    op.regions[0].insert_block_before(header, body)
    b.branch(header, [lower, *initial])

    b.move_to(header)
    induction, *carried = header.args
    b.cond_branch(b.cmpi(_less(op), induction, upper), (body, ()), (after, carried))
    _inline_arguments(body, header.args)

    b.move_to(body, last)
    b.branch(header, [_increment(b, op, induction), *last.operands])
    erase(last)
    assert body.last_op is not None
    body.last_op.attributes |= {n: op.attributes[n] for n in hints.OF_LOOPS if n in op.attributes}


def _inline_arguments(block: Block, values: Sequence[SSAValue]) -> None:
    for argument, value in reversed(list(zip(block.args, values, strict=True))):
        argument.replace_all_uses_with(value)
        block.erase_arg(argument)


def _if(b: Builder, op: Operation, after: Block) -> None:
    then, otherwise = (_yield_to(region, after) for region in op.regions)
    b.cond_branch(op.operands[0], (then, ()), (otherwise, ()))


def _while(b: Builder, op: Operation, after: Block) -> None:
    test = op.regions[0].block
    b.branch(test, op.operands)
    last = test.last_op
    assert last is not None
    condition, *passed = last.operands
    Builder(last).cond_branch(condition, (_yield_to(op.regions[1], test), passed), (after, passed))
    erase(last)


def _index_switch(b: Builder, op: Operation, after: Block) -> None:
    default, *starts = [_yield_to(region, after) for region in op.regions]
    cases = dict(zip(reading.integers(op, "cases"), starts, strict=True))
    b.switch(b.integer(op.operands[0]), default, cases)


def _run_once(b: Builder, op: Operation, after: Block) -> None:
    b.branch(_yield_to(op.regions[0], after))


RULES: dict[str, Callable[[Builder, Operation, Block], None]] = {
    "memref.alloca_scope": _run_once,  # An alloca never grows the stack, so there is nothing to undo.
    "scf.execute_region": _run_once,
    "scf.for": _for,
    "scf.if": _if,
    "scf.index_switch": _index_switch,
    "scf.while": _while,
}


@dataclass(frozen=True)
class LowerControlFlow(ModulePass):
    name = "rt-lower-control-flow"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in definitions(op):
            erase_unreachable_blocks(function)
            pending = list(function.regions[0].blocks)
            while pending:
                for inner in [op for op in reversed(pending.pop().ops) if op.name in RULES]:
                    pending += _flatten(inner)


def _flatten(op: Operation) -> list[Block]:
    """Put the regions of `op` between the two halves of its block. Gives the moved blocks."""
    after = split_after(op, op.result_types)
    RULES[op.name](Builder(op), op, after)
    moved = [block for region in op.regions for block in region.blocks]
    for region in op.regions:
        region.move_blocks_before(after)
    replace(op, after.args)
    return moved
