"""`rt-split-functions`: outlines the parts of a huge function.

LLVM's time is quadratic in the loops of one function and in the ops of one block, but only linear
in the functions of a module.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr, UnitAttr
from xdsl.ir import Block, Operation, OpResult, Region
from xdsl.passes import ModulePass

from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.lowering.analysis.calls import call_graph
from rt_types.lowering.analysis.effects import viewed_operand
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.outlining import add_function, capture
from rt_types.lowering.ir.symbols import NO_INLINE, numbered_names
from rt_types.lowering.ir.traits import LOOPS
from rt_types.types.shaped import AnyMemRefType

MAX_LOOPS_PER_FUNCTION = 64
MAX_OPS_PER_BLOCK = 2000

_OPS_PER_PART = 500
_ON_THE_STACK = ("llvm.alloca", "llvm.intr.stack")


@dataclass(frozen=True)
class SplitFunctions(ModulePass):
    name = "rt-split-functions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions, names = call_graph(op).functions, numbered_names("part", symbols_of(op))
        loops: dict[str, int] = {}  # How many each function has, once LLVM has inlined its callees.
        for name, function in functions.items():
            callees = [
                reading.text(call, "callee")
                for call in ops_in(function)
                if call.name == "func.call"
            ]
            for block in list(function.walk_blocks()):
                for part in _parts(block):
                    _outline(part, function, next(names))
            loops[name] = _count_loops(function) + sum(loops.get(callee, 0) for callee in callees)
            if loops[name] > MAX_LOOPS_PER_FUNCTION:
                for callee in filter(loops.get, callees):
                    functions[callee].attributes[NO_INLINE] = UnitAttr()
                _split(function, function, names)


def _count_loops(op: Operation) -> int:
    return sum(inner.name in LOOPS for inner in ops_in(op))


def _outermost_loops(op: Operation) -> Iterator[Operation]:
    for inner in (inner for region in op.regions for block in region.blocks for inner in block.ops):
        yield from [inner] if inner.name in LOOPS else _outermost_loops(inner)


def _split(op: Operation, function: Operation, names: Iterator[str]) -> None:
    if _count_loops(op) > MAX_LOOPS_PER_FUNCTION:
        for loop in list(_outermost_loops(op)):
            _split(loop, function, names)
            _outline([loop], function, next(names))


def _parts(block: Block) -> list[list[Operation]]:
    """Long stretches of straight-line code in a huge block. Constants and memrefs stay where they are."""
    runs: list[list[Operation]] = [[]]
    for op in list(block.ops)[:-1] if len(block.ops) > MAX_OPS_PER_BLOCK else ():
        defines_memref = any(isinstance(type, AnyMemRefType) for type in op.result_types)
        if op.regions or defines_memref or op.name.startswith(_ON_THE_STACK):
            runs.append([])
        elif op.name != "arith.constant":
            runs += [[]] if len(runs[-1]) == _OPS_PER_PART else []
            runs[-1].append(op)
    return [run for run in runs if len(run) > _OPS_PER_PART // 5]


def _outline(ops: list[Operation], neighbour: Operation, name: str) -> None:
    moved = {inner for op in ops for inner in op.walk()}
    if any(op.name == "async.wait" for op in moved):  # Only a task's own function can suspend it.
        return
    b, body, module = Builder(ops[-1]), Block(), neighbour.parent_op()
    assert isinstance(module, ModuleOp)
    results = [
        r for op in ops for r in op.results if any(use.operation not in moved for use in r.uses)
    ]
    types = [result.type for result in results]
    call = b.op("func.call", (), types, callee=SymbolRefAttr(name))
    for result, replacement in zip(results, call.results, strict=True):
        result.replace_uses_with_if(replacement, lambda use: use.operation not in moved)
    body.add_ops([b.block.detach_op(op) for op in ops])
    call.operands = capture(body, _is_plain_view)
    b.move_to(body)
    b.op("func.return", results)
    add_function(module, neighbour, name, Region(body), types).attributes[NO_INLINE] = UnitAttr()


def _is_plain_view(value: OpResult) -> bool:
    """`memref.reshape` reads its shape from memory, which may have changed since."""
    return value.op.name not in ("memref.reshape", "rt.adopt") and viewed_operand(value) is not None
