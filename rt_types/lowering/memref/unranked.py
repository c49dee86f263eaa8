"""Moving an unranked memref's descriptor where the memref would outlive its storage.

As upstream does, a callee returns a copy on the heap, which the caller moves into its own frame.
A loop's iterations share their memory, so each starts by moving the descriptors that it carries.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import UnrankedMemRefType
from xdsl.ir import Block, Operation

from rt_types.abi.descriptor import field_offset_bytes
from rt_types.layout.algebra.strided import MAX_RANK
from rt_types.lowering import support
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.memref.function import FunctionLowering, Result, Rule
from rt_types.lowering.memref.scratch import allocate, may_repeat
from rt_types.lowering.memref.values import Unranked
from rt_types.types.shaped import AnyMemRefType


def rule_for(op: Operation) -> Rule | None:
    """The rule for a call or a return of an unranked memref."""
    values = op.operands if op.name == "func.return" else op.results
    is_unranked = op.name in RULES and any(isinstance(v.type, UnrankedMemRefType) for v in values)
    return RULES[op.name] if is_unranked else None


def own_carried(f: FunctionLowering, block: Block) -> None:
    """Give the unranked arguments of a block that may run again descriptors of their own."""
    carried = [value for value in block.args if isinstance(value.type, UnrankedMemRefType)]
    if carried and (first := block.first_op) is not None and may_repeat(first):
        types = [value.type for value in carried]
        marker = Builder(first).op("builtin.unrealized_conversion_cast", carried, types)
        for value, copy in zip(carried, marker.results, strict=True):
            value.replace_uses_with_if(copy, lambda use: use.operation is not marker)
        f.lower(marker, _carry)


def _carry(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    """A parallel move: all go to temporaries first, since one may be in another's destination."""
    most_bytes, aside = field_offset_bytes("end", MAX_RANK, f.target), []
    for position, value in enumerate(op.operands):
        memref = f.unranked(value, op)
        f.b.check(f.b.compare(memref.rank, "ule", MAX_RANK), "a memref has rank ", memref.rank)
        memory = f.scratch.temporary(f"carried {position}", most_bytes)
        aside.append(f.descriptors.moved(memref, memory))
    return [f.descriptors.moved(memref, f.descriptor_memory(op)) for memref in aside]


def _return(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, operands = f.b, list(op.operands)
    for position, value in enumerate(operands):
        if isinstance(value.type, UnrankedMemRefType):
            memref = f.unranked(value, op)
            _, memory = allocate(b, b.integer(field_offset_bytes("end", memref.rank, f.target)), 1)
            packed = f.descriptors.pack(f.descriptors.moved(memref, memory))
            operands[position] = b.relabel(packed, value.type)
    b.op("func.return", operands)
    return []


def _call(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    b, results = f.b, []
    for value in b.op(op.name, op.operands, op.result_types, **op.properties).results:  # type: ignore[arg-type]
        result = f.descriptors.unpack(value) if isinstance(value.type, AnyMemRefType) else value
        if isinstance(result, Unranked):
            b.check(b.compare(result.rank, "ule", MAX_RANK), "a result has rank ", result.rank)
            memory = f.descriptor_memory(op)
            theirs, result = result.descriptor, f.descriptors.moved(result, memory)
            support.call(b, "rt.free", theirs)
        results.append(result)
    return results


RULES: dict[str, Rule] = {"func.call": _call, "func.call_indirect": _call, "func.return": _return}
