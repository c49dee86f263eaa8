"""`rt-inline-calls`: inlines small functions on tensors, so that fusion sees through their calls.

JAX makes a function of each `relu` or `where`. A call would materialise its operands and results.
"""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from rt_types.dialects.common import reading
from rt_types.dialects.func import is_public, signature_of
from rt_types.lowering.analysis.calls import call_graph, referenced
from rt_types.lowering.ir import traits
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import definitions, entry_block, erase, ops_in, replace
from rt_types.lowering.ir.loops import inline_copy
from rt_types.lowering.ir.symbols import NO_INLINE

_MAX_COPIED_OPS, _MAX_MOVED_OPS = 64, 512
"""For a function with several calls, and with one. A larger one gains little at its boundary."""


@dataclass(frozen=True)
class InlineCalls(ModulePass):
    name = "rt-inline-calls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(map(_is_private_on_tensors, definitions(op))):
            return
        graph, users = call_graph(op), defaultdict[str | None, list[Operation]](list)
        for inner in ops_in(op):
            users[referenced(inner)].append(inner)
        for name, function in graph.functions.items():  # Callees come first.
            calls = [x for x in users[name] if x.name == "func.call"]
            calls = [call for call in calls if not reading.has(call, NO_INLINE)]
            limit = _MAX_MOVED_OPS if len(users[name]) == 1 else _MAX_COPIED_OPS
            if calls and is_inlinable(function) and len(entry_block(function).ops) <= limit:
                for call in calls:
                    replace(call, inline_copy(Builder(call), entry_block(function), call.operands))
                if len(calls) == len(users[name]):
                    erase(function)


def _is_private_on_tensors(function: Operation) -> bool:
    types = *signature_of(function).inputs, *signature_of(function).outputs
    return not is_public(function) and any(isinstance(type, TensorType) for type in types)


def is_inlinable(function: Operation) -> bool:
    """Whether it is one block that only computes tensors and scalars, and calls nothing."""
    return (
        len(function.regions[0].blocks) == 1
        and _is_private_on_tensors(function)
        and not reading.has(function, NO_INLINE)
        and all(map(traits.is_tensor_computation, list(entry_block(function).ops)[:-1]))
    )
