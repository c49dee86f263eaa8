"""`rt-outline-tasks`: the code of each task becomes a function, which `async.start` names.

A task waits for its dependencies as its first step, so `async.wait` is the only op that waits.
"""

from collections.abc import Callable, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr, UnitAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from rt_types.dialects.async_ import delivered
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import argument_names, is_declaration, signature_of
from rt_types.lowering.analysis.calls import call_graph
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.editing import erase, replace
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.outlining import add_function, capture
from rt_types.lowering.ir.symbols import numbered_names
from rt_types.types import AsyncTokenType, AsyncValueType

_NO_TASK = "cannot start a task: there is no memory or no thread for it, or async calls nest a million deep"


class OutlineTasks(ModulePass):
    name = "rt-outline-tasks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # Inner ops come first, so that an outer task captures what they need too.
        ops = [inner for inner in op.walk(region_first=True) if inner.name in RULES]
        if ops:
            outliner = _Outliner(op)
            for inner in ops:
                RULES[inner.name](outliner, inner)
            outliner.suspend_callees()


def _check_made(b: Builder, handle: SSAValue, message: str) -> None:
    address = llvm_ops.number_of(b, b.relabel(handle, POINTER))
    b.check(b.cmpi("ne", address, b.integer(0)), message)


def start_task(
    b: Builder,
    name: str,
    operands: Sequence[SSAValue],
    contents: Sequence[Attribute],
    at_once: bool,
) -> Sequence[SSAValue]:
    """The token of a new task, and a value for each of its function's results."""
    types = [AsyncTokenType(), *map(AsyncValueType, contents)]  # type: ignore[arg-type]
    start = b.op("async.start", operands, types, callee=SymbolRefAttr(name))
    if at_once:
        start.properties["at_once"] = UnitAttr()
    _check_made(b, start.results[0], _NO_TASK)
    return start.results


def _content(b: Builder, value: SSAValue) -> SSAValue:
    """The content of an async value that is ready."""
    return b.value("async.await", [value], delivered([value.type])[0])


class _Outliner:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._names = numbered_names("task", symbols_of(module))
        self._bodies = {
            reading.text(op, "sym_name"): next(self._names)
            for op in module.ops
            if op.name == "async.func"
        }
        self._tasks: list[Operation] = []

    def _add_task(
        self, near: Operation, name: str, body: Region, results: Sequence[Attribute]
    ) -> None:
        self._tasks.append(add_function(self._module, near, name, body, results))

    def execute(self, op: Operation) -> None:
        (dependencies, inputs), b = reading.segments(op), Builder(op)
        region, contents = op.detach_region(0), delivered(op.result_types)
        body = region.block
        with b.at(body, body.first_op):
            for handle in (*dependencies, *inputs):
                b.op("async.wait", [handle])
            for argument, value in zip(body.args, inputs, strict=True):
                argument.replace_all_uses_with(_content(b, value))
                body.erase_arg(argument)
        operands, name = capture(body), next(self._names)
        self._add_task(op, name, region, contents)
        replace(op, start_task(b, name, operands, contents, at_once=False))

    def finish(self, op: Operation) -> None:
        Builder(op).op("func.return", op.operands)
        erase(op)

    def function(self, op: Operation) -> None:
        """External callers get a function that only queues the body, and so returns at once."""
        name, signature = reading.text(op, "sym_name"), signature_of(op)
        if is_declaration(op):
            remedy = "define it, or declare a func.func and call that in a task"
            raise refuse(op, f"@{name} has no body", remedy)
        b = Builder(op)
        entry = Block(arg_types=signature.inputs)
        contents = delivered(signature.outputs)
        for argument, hint in zip(entry.args, names := argument_names(op), strict=True):
            argument.name_hint = hint if argument.is_valid_name(hint) else None
        self._add_task(op, self._bodies[name], op.detach_region(0), contents)
        wrapper = b.op("func.func", regions=[Region(entry)], **op.properties)  # type: ignore[arg-type]
        wrapper.attributes = op.attributes
        wrapper.written_names = names  # type: ignore[attr-defined]
        b.move_to(entry)
        handles = start_task(b, self._bodies[name], entry.args, contents, at_once=False)
        b.op("func.return", handles[-len(signature.outputs) :])
        erase(op)

    def call(self, op: Operation) -> None:
        body, contents = self._bodies[reading.text(op, "callee")], delivered(op.result_types)
        handles = start_task(Builder(op), body, op.operands, contents, at_once=True)
        replace(op, handles[-len(op.results) :])

    def wait(self, op: Operation) -> None:
        Builder(op).op("async.wait", op.operands)
        if not op.results:
            erase(op)

    def group(self, op: Operation) -> None:
        b, (result,) = Builder(op), op.results
        b.move_after(op)
        if op.name == "async.create_group":
            _check_made(b, result, "cannot allocate a group: out of memory")
        else:
            b.check(b.compare(b.extent(result), "sge", 0), _NO_TASK)

    def suspend_callees(self) -> None:
        """A function that waits would block its worker, so a task calls a clone that is a task itself."""
        graph, copies = call_graph(self._module), {}
        waiting = graph.reaching(lambda op: op.name == "async.wait", through=["func.call"])
        for task in self._tasks:  # The list grows.
            for call in [op for op in task.walk() if op.name == "func.call"]:
                if (callee := reading.text(call, "callee")) not in waiting:
                    continue
                if callee not in copies:
                    original, name = graph.functions[callee], next(self._names)
                    self._add_task(original, name, original.regions[0].clone(), call.result_types)
                    copies[callee] = name
                b, name = Builder(call), copies[callee]
                token, *values = start_task(b, name, call.operands, call.result_types, at_once=True)
                b.op("async.wait", [token])
                replace(call, [_content(b, value) for value in values])


RULES: dict[str, Callable[[_Outliner, Operation], None]] = {
    "async.add_to_group": _Outliner.group,
    "async.await": _Outliner.wait,
    "async.await_all": _Outliner.wait,
    "async.call": _Outliner.call,
    "async.create_group": _Outliner.group,
    "async.execute": _Outliner.execute,
    "async.func": _Outliner.function,
    "async.return": _Outliner.finish,
    "async.yield": _Outliner.finish,
}
