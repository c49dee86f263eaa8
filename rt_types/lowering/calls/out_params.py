"""`rt-results-to-outs`: a public function leaves each memref result in an out-parameter.

It still returns all its results, so that their order stays known. The `xla` symbol stores the other
results through their slots, and frees the memrefs when the call ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue

from rt_types.abi.xla import outs_of
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import is_public, result_attributes, signature_of
from rt_types.lowering.analysis.calls import CallGraph, call_graph, redirect
from rt_types.lowering.analysis.effects import Effects, constant_globals, effects_of
from rt_types.lowering.calls.destinations import add_parameters, copy_unless, write_in_place
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import definitions, entry_block
from rt_types.lowering.ir.outlining import split_off_body
from rt_types.lowering.ir.sizes import address_in, dynamic_sizes, new_memref, size_of
from rt_types.lowering.ir.symbols import WAS_TENSOR
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.loops.alias_checks import may_overlap_itself


@dataclass(frozen=True)
class ResultsToOuts(TargetPass):
    name = "rt-results-to-outs"

    checked: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        taken, bodies, graph = set(symbols_of(op)), {}, call_graph(op)
        effects = effects_of(op, graph)
        has_variables = sum(x.name == "memref.global" for x in op.ops) > len(constant_globals(op))
        for function in filter(is_public, definitions(op)):
            with blaming(function):
                if not outs_of(signature_of(function)):
                    continue
            name = reading.text(function, "sym_name")
            chain = _chain_of_calls(function, graph, split_off_body(function, taken))
            bodies[name] = reading.text(chain[0], "sym_name")
            is_seen = self.checked or has_variables or effects[name].written or graph.callers[name]
            is_direct = not is_seen and write_in_place(chain[-1], self.machine_for(op))
            _copy_out(function, chain, effects[name], is_direct)
        redirect(op.walk(), bodies)


def _chain_of_calls(function: Operation, graph: CallGraph, body: Operation) -> list[Operation]:
    """The body, and then the function that it wraps, if bufferization has made it a wrapper."""
    name, results = reading.text(function, "sym_name"), range(len(signature_of(function).outputs))
    if any(WAS_TENSOR in result_attributes(function, n) for n in results):
        (call,) = (op for op in entry_block(body).ops if op.name == "func.call")
        if graph.callers[callee := reading.text(call, "callee")] == {name}:
            return [body, graph.functions[callee]]
    return [body]


def _copy_out(
    function: Operation, chain: Sequence[Operation], effects: Effects, is_direct: bool
) -> None:
    b, entry, types = Builder(function), entry_block(function), signature_of(function).outputs.data
    arguments, kinds = entry.args, [type for type in types if isinstance(type, MemRefType)]
    outs = add_parameters(function, kinds)
    for wrapper in chain[:-1] if is_direct else ():
        (call,) = (op for op in entry_block(wrapper).ops if op.name == "func.call")
        call.operands = [*call.operands, *add_parameters(wrapper, kinds)]
    b.move_to(entry)
    results = b.call(
        reading.text(chain[0], "sym_name"), entry.args if is_direct else arguments, types
    )
    memrefs = [result for result in results if isinstance(result.type, MemRefType)]
    for result, out in zip(memrefs, outs, strict=True):
        for axis in range(reading.type_of(out, MemRefType).get_num_dims()):
            size, room = size_of(b, result, axis), size_of(b, out, axis)
            message = (f"result {result.index} has size ", size, f" on axis {axis}")
            b.check(b.compare(size, "eq", room), *message, ", but its out has size ", room)
    # An earlier out may be the very memory that a result views.
    sources = [
        _snapshot(b, result) if i and effects.viewed[result.index] else result
        for i, result in enumerate(memrefs)
    ]
    for source, out in zip(sources, outs, strict=True):
        starts = (address_in(b, memref) for memref in (source, out))
        is_in_place = is_direct and not may_overlap_itself(out) and b.cmpi("eq", *starts)
        copy_unless(b, is_in_place, source, out)
    b.op("func.return", results)


def _snapshot(b: Builder, memref: SSAValue) -> SSAValue:
    """A temporary copy, which is freed when the call ends."""
    type = reading.type_of(memref, MemRefType)
    dense = MemRefType(type.element_type, type.shape)
    (copy,) = new_memref(b, dense, dynamic_sizes(b, memref, type)).results
    b.op("memref.copy", [memref, copy])
    return copy
