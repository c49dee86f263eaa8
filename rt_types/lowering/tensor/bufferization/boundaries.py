"""Function boundaries, at which tensors cross as plain memrefs without a reference count."""

from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    DictionaryAttr,
    FunctionType,
    MemRefType,
    ModuleOp,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    i1,
)
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.handles import innermost
from rt_types.dialects.common import reading
from rt_types.dialects.func import signature_of
from rt_types.dialects.syntax.resources import retyped_literal
from rt_types.lowering.calls import sites
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.conditionals import either
from rt_types.lowering.ir.constants import constant_global
from rt_types.lowering.ir.editing import entry_block, rebuilt, replace
from rt_types.lowering.ir.symbols import WAS_TENSOR, unique_name
from rt_types.lowering.tensor.bufferization import buffers
from rt_types.types.shaped import AnyMemRefType
from rt_types.types.tensors import AnyTensorType, tensor_type_of, with_layout


def holds_tensor(type: Attribute) -> bool:
    return isinstance(innermost(type)[0], AnyTensorType)


def _marked(
    entries: Attribute | None, types: Sequence[Attribute], *marks: str
) -> ArrayAttr[Attribute]:
    """The attributes of arguments or results, with `marks` on those that are tensors."""
    given = entries.data if isinstance(entries, ArrayAttr) else ()
    marked = []
    for position, type in enumerate(types):
        entry = given[position] if position < len(given) else None
        added = dict.fromkeys(marks if holds_tensor(type) else (), UnitAttr())
        marked.append(
            DictionaryAttr({**(entry.data if isinstance(entry, DictionaryAttr) else {}), **added})
        )
    return ArrayAttr(marked)


def mark_signature(function: Operation) -> None:
    signature, properties = signature_of(function), function.properties
    properties["arg_attrs"] = _marked(
        properties.get("arg_attrs"), signature.inputs.data, WAS_TENSOR, sites.READ_ONLY
    )
    properties["res_attrs"] = _marked(
        properties.get("res_attrs"), signature.outputs.data, WAS_TENSOR
    )


def wrap_body(function: Operation, body: Operation, before: FunctionType) -> None:
    """Make a public function, whose type on tensors was `before`, a wrapper that calls `body`."""
    b, entry = Builder(function), entry_block(function)
    b.move_to(entry)
    arguments = [
        buffers.borrowed(b, value) if isinstance(type, AnyTensorType) else value
        for value, type in zip(entry.args, before.inputs, strict=True)
    ]
    results = b.call(reading.text(body, "sym_name"), arguments, signature_of(body).outputs.data)
    returns = [block.last_op for block in body.regions[0].blocks if block.last_op]
    returned = zip(*(op.operands for op in returns if op.name == "func.return"), strict=True)
    fresh = [i for i, values in enumerate(returned) if all(map(buffers.is_fresh, values))]
    # Nothing else refers to these, so they need no code for a copy.
    return_tensors(
        b.op("func.return", results), before.outputs.data, dict.fromkeys(fresh, buffers.lent)
    )


def return_tensors(
    op: Operation,
    before: Sequence[Attribute],
    special: Mapping[int, Callable[[Builder, SSAValue], SSAValue]],
) -> None:
    """Transfer the returned tensors to the caller. `special` overrides how, by position."""
    for position, type in enumerate(before):
        if isinstance(type, AnyTensorType):
            convert = special.get(position, buffers.owned_by_caller)
            op.operands[position] = convert(Builder(op), op.operands[position])


def borrow_content(op: Operation) -> None:
    """The content of an async value is shared by all who await it, and lives as long as the call."""
    b = Builder(op)
    replace(op, [buffers.borrowed(b, b.value(op.name, op.operands, op.results[0].type))])


def drop_erasing_casts(function: Operation) -> None:
    """Drop the casts that only hide a layout from a callee which takes any strides."""
    for cast in [op for op in function.walk() if op.name == "tensor.cast"]:
        source, (result,) = cast.operands[0].type, cast.results
        is_erasing = isinstance(source, TensorType) and with_layout(source, None) == result.type
        if is_erasing and all(use.operation.name == "func.call" for use in result.uses):
            replace(cast, cast.operands)


def call_external(op: Operation, before: FunctionType, wanted: Sequence[Attribute]) -> None:
    """Pass tensors to external code as borrowed memrefs of the types `wanted`, and own its results."""
    b, operands, is_callback = Builder(op), list(op.operands), op.name == "rt.call"
    for position, type in enumerate(before.inputs):
        if isinstance(type, AnyTensorType):
            lent = buffers.view(b, "rt.show" if is_callback else "rt.lend", operands[position])
            is_same = lent.type == wanted[position]
            operands[position] = (
                lent if is_same else b.value("memref.cast", [lent], wanted[position])
            )
    if is_callback:
        for which, types, mark in (
            (sites.ARGUMENT_MARKS, before.inputs.data[1:], sites.READ_ONLY),
            (sites.RESULT_MARKS, before.outputs.data[1:], sites.EXCLUSIVE),
        ):
            op.attributes[which] = _marked(op.attributes.get(which), types, mark)
    call = rebuilt(b, op, operands, op.result_types)
    known = [value for value in operands if isinstance(value.type, AnyMemRefType)]
    results: list[SSAValue] = []
    for result, type in zip(call.results, before.outputs, strict=True):
        results.append(
            _owned(b, result, None if is_callback else known)
            if isinstance(type, AnyTensorType)
            else result
        )
        known += [result] * isinstance(result.type, AnyMemRefType)
    replace(op, results)


def _owned(b: Builder, result: SSAValue, known: Sequence[SSAValue] | None) -> SSAValue:
    """Take ownership of a result. One that aliases an argument or a global is copied."""
    is_new = known is None or b.value("rt.is_new", [result, *known], i1)
    adopted = either(
        b,
        is_new,
        lambda: buffers.view(b, "rt.adopt", result),
        lambda: buffers.copy_of(b, result, result.type),
    )
    return buffers.dense(b, adopted)


class Constants:
    """Each constant tensor is a global, once for each layout in which it is used."""

    def __init__(self, module: ModuleOp, taken: set[str]) -> None:
        self._module, self._taken = module, taken
        self._names: dict[tuple[Attribute, Attribute], str] = {}

    def lower(self, op: Operation) -> None:
        value, type = op.properties["value"], reading.type_of(op.results[0], MemRefType)
        literal = DenseIntOrFPElementsAttr | DenseResourceAttr
        if not isinstance(value, literal) or not isinstance(value.type, TensorType):
            raise refuse(op, f"its value is {value}", "write it as dense<...>")
        b, value = Builder(op), retyped_literal(value, tensor_type_of(type))
        if (value, type) not in self._names:
            name = unique_name(f"constant.{len(self._names)}", ".", self._taken)
            self._names[value, type] = name
            with b.at(self._module.body.block):
                constant_global(b, name, type, value)
        symbol = SymbolRefAttr(self._names[value, type])
        replace(op, [buffers.borrowed(b, b.value("memref.get_global", (), type, name=symbol))])
