"""`rt-thread-context`: each function takes the context first, and returns a status last.

A failed check records its message in the context and returns false, and so does each caller in
turn. Nothing is freed on the way: the context knows every allocation, and the entry point closes
it. Where nothing can fail, LLVM removes all of this again.
"""

from collections.abc import Mapping
from functools import cached_property
from string import Formatter

from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr, i1, i8
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from rt_types.abi.attributes import call_attributes, is_exported
from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place
from rt_types.dialects.func import signature_of
from rt_types.dialects.rt.ops import MAX_CHECK_VALUES
from rt_types.lowering import support
from rt_types.lowering.analysis.calls import call_graph, redirect, referenced
from rt_types.lowering.ir import editing, hints, llvm_ops, symbols
from rt_types.lowering.ir.builder import Builder
from rt_types.lowering.ir.closures import CLOSURE
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.legality import require_flat
from rt_types.native.ir_text import c_text
from rt_types.types.handles import AsyncHandleType

PUBLIC_NAME = "rt.public_name"
"""The attribute in which a function that was public keeps its name."""


def threaded(type: Attribute) -> Attribute:
    """What a function type becomes. Other types stay."""
    if not isinstance(type, FunctionType):
        return type
    inputs, outputs = map(threaded, type.inputs), map(threaded, type.outputs)
    return FunctionType.from_lists([support.CONTEXT, *inputs], [*outputs, i1])


class ThreadContext(TargetPass):
    name = "rt-thread-context"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.machine_for(op)
        defined = {
            reading.text(function, "sym_name"): function for function in editing.definitions(op)
        }
        renamed = {name: symbols.mangled(symbols.FUNCTION, name) for name in defined}
        reentrant, texts = call_graph(op).reentrant, _Texts(op)
        for name, function in defined.items():
            require_flat(function)
            if name in reentrant and CLOSURE not in function.attributes:
                _guard_stack(function, name)
            _Threading(function, target, renamed, texts).run()
        support.declare_called(op)


def _guard_stack(function: Operation, name: str) -> None:
    b, entry = Builder(function), editing.entry_block(function)
    b.move_to(entry, entry.first_op)
    message = f"the recursion of @{name} has used up the stack\nnote: write it as a loop"
    b.check(support.call(b, "rt.has_stack")[0], message)


class _Texts:
    """The module's messages, each a global."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._names: dict[str, str] = {}

    def symbol(self, text: str) -> str:
        if text not in self._names:
            self._names[text] = name = f"{symbols.SUPPORT}text.{len(self._names)}"
            printable = c_text(text).decode()
            type = llvm_ops.array_type(len(printable.encode()) + 1, i8)
            value = StringAttr(printable + "\0")
            self._module.body.block.add_op(
                llvm.GlobalOp(type, name, "internal", constant=True, value=value)
            )
        return self._names[text]


def _printf_format(op: Operation) -> str:
    if op.name == "cf.assert":
        parts = [(f"assertion failed: {reading.text(op, 'msg')}", False)]
    else:
        parsed = Formatter().parse(reading.text(op, "message"))
        parts = [(text, field is not None) for text, field, _, _ in parsed]
    parts.insert(0, (f"{place(op)}: ", False))
    return "".join(text.replace("%", "%%") + "%lld" * has_value for text, has_value in parts)


class _Threading:
    def __init__(
        self, function: Operation, target: Target, renamed: Mapping[str, str], texts: _Texts
    ) -> None:
        self.function = function
        self.target = target
        self.renamed = renamed
        self.texts = texts
        self.context = editing.entry_block(function).insert_arg(support.CONTEXT, 0)
        self.context.name_hint = "context"

    def run(self) -> None:
        properties = self.function.properties
        name = properties["sym_name"]
        is_entry = is_exported(self.function)
        name = self.function.attributes.get(PUBLIC_NAME, name)
        kept = {PUBLIC_NAME: name, **call_attributes(self.function)} if is_entry else {}
        if mark := self.function.attributes.get(symbols.NO_INLINE):
            kept[symbols.NO_INLINE] = mark
        for stale in "arg_attrs", "res_attrs":
            properties.pop(stale, None)
        if marks := self.function.attributes.get(hints.PARAMETERS):
            properties["arg_attrs"] = marks
        self.function.attributes = kept
        properties["sym_name"] = StringAttr(self.renamed[reading.text(self.function, "sym_name")])
        properties["function_type"] = threaded(signature_of(self.function))
        properties["sym_visibility"] = StringAttr("private")
        for _, value in list(editing.values_in(self.function)):
            if isinstance(value.type, FunctionType):
                Rewriter.replace_value_with_new_type(value, threaded(value.type))
        for block in list(self.function.regions[0].blocks):
            for op in list(reversed(block.ops)):
                self._rewrite(op)
        for op in [op for op in editing.ops_in(self.function) if op.name == "rt.context"]:
            editing.replace(op, [self.context])

    def _rewrite(self, op: Operation) -> None:
        calls_ours = op.name == "func.call" and referenced(op) in self.renamed
        redirect([op], self.renamed)
        if op.name == "func.return":
            op.operands = [*op.operands, Builder(op).truth(True)]
        elif op.name in ("cf.assert", "rt.check"):
            self._check(op)
        elif op.name == "rt.propagate":
            Builder(op).cond_branch(
                op.operands[0], (editing.split_after(op), ()), (self._failed, ())
            )
            editing.erase(op)
        elif calls_ours or op.name in ("async.wait", "func.call_indirect"):
            self._call(op)

    def _call(self, op: Operation) -> None:
        b, after = Builder(op), editing.split_after(op)
        operands, callee = list(op.operands), {}
        if op.name != "async.wait":
            operands.insert(op.name == "func.call_indirect", self.context)
        if op.name == "func.call":
            callee["callee"] = op.properties["callee"]
        *results, status = b.op(op.name, operands, [*op.result_types, i1], **callee).results  # type: ignore[arg-type]
        b.cond_branch(status, (after, ()), (self._failed, ()))
        editing.replace(op, results)

    def _check(self, op: Operation) -> None:
        b, after, report = Builder(op), editing.split_after(op), Block()
        condition, *values = op.operands
        b.cond_branch(condition, (after, ()), (report, ()))
        self.function.regions[0].add_block(report)
        b.move_to(report)
        format = llvm_ops.address_of(b, self.texts.symbol(_printf_format(op)))
        padding: list[SSAValue | int] = [0] * (MAX_CHECK_VALUES - len(values))
        support.call(b, "rt.fail", format, *values, *padding)
        b.branch(self._failed)
        editing.erase(op)

    @cached_property
    def _failed(self) -> Block:
        """The block that returns false, with undefined results."""
        b, block = Builder(self.function), Block()
        self.function.regions[0].add_block(block)
        b.move_to(block)
        results = []
        for type in signature_of(self.function).outputs.data[:-1]:
            with blaming(self.function):
                lowered = llvm_ops.lowered_type(type, self.target)
            is_counted = isinstance(type, AsyncHandleType)  # The caller will drop it all the same.
            value = (
                llvm_ops.address(b, 0) if is_counted else b.value("llvm.mlir.undef", (), lowered)
            )
            results.append(b.relabel(value, type))
        b.op("func.return", [*results, b.truth(False)])
        return block
