"""`rt-results-to-outs`: a public function copies each memref result into an out-parameter.

It still returns all its results, so that their order stays known. The `xla` symbol stores the other
results through their slots, and frees the memrefs when the call ends.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rt_types.abi.xla import outs_of
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import is_public, signature_of
from rt_types.lowering.analysis.calls import call_graph, redirect
from rt_types.lowering.analysis.effects import Effects, effects_of
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.editing import definitions, entry_block
from rt_types.lowering.ir.outlining import split_off_body
from rt_types.lowering.ir.sizes import dynamic_sizes, new_memref, size_of
from rt_types.lowering.ir.target_pass import blaming


class ResultsToOuts(ModulePass):
    name = "rt-results-to-outs"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        taken, bodies = set(symbols_of(op)), {}
        effects = effects_of(op, call_graph(op))
        for function in filter(is_public, definitions(op)):
            with blaming(function):
                if not outs_of(signature_of(function)):
                    continue
            name = reading.text(function, "sym_name")
            bodies[name] = reading.text(split_off_body(function, taken), "sym_name")
            _copy_out(function, bodies[name], effects[name])
        redirect(op.walk(), bodies)


def _copy_out(function: Operation, body: str, effects: Effects) -> None:
    b, entry, types = Builder(function), entry_block(function), signature_of(function).outputs.data
    b.move_to(entry)
    results = b.call(body, entry.args, types)
    memrefs = [result for result in results if isinstance(result.type, MemRefType)]
    outs = [entry.insert_arg(result.type, len(entry.args)) for result in memrefs]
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
        b.op("memref.copy", [source, out])
    b.op("func.return", results)
    function.properties["function_type"] = FunctionType.from_lists(entry.arg_types, types)
    function.properties.pop("arg_attrs", None)


def _snapshot(b: Builder, memref: SSAValue) -> SSAValue:
    """A temporary copy, which is freed when the call ends."""
    type = reading.type_of(memref, MemRefType)
    dense = MemRefType(type.element_type, type.shape)
    (copy,) = new_memref(b, dense, dynamic_sizes(b, memref, type)).results
    b.op("memref.copy", [memref, copy])
    return copy
