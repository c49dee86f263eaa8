"""`rt-lower-signatures`: functions follow the unrolled convention, and all types become LLVM's.

A memref argument is unrolled into the ABI's slots, and packed into a descriptor again on entry
if anything uses it whole. The results are packed into their frame.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

from xdsl.context import Context
from xdsl.dialects import builtin, llvm
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FunctionType, IntegerType, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.storage import Storage, leaves
from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.func import argument_attributes, is_declaration, is_public, signature_of
from rt_types.lowering.calls.unrolled import NativeSignature, native_signature
from rt_types.lowering.ir import hints, llvm_ops
from rt_types.lowering.ir.builder import Builder, integer_attribute, refuse
from rt_types.lowering.ir.editing import entry_block, erase, functions, ops_in, replace, values_in
from rt_types.lowering.ir.fast_paths import replace_uses, retype
from rt_types.lowering.ir.llvm_ops import POINTER, llvm_type, lowered_type
from rt_types.lowering.ir.symbols import FUNCTION, NO_INLINE
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.legality import require_only
from rt_types.types.layouts import placement_of
from rt_types.types.shaped import AnyMemRefType, descriptor_view, lane_type

_EXTERNAL, _INTERNAL = llvm.LinkageAttr("external"), llvm.LinkageAttr("internal")
_DEFAULT_VISIBILITY = builtin.IntegerAttr(0, builtin.i64)


class LowerSignatures(TargetPass):
    name = "rt-lower-signatures"

    def apply(self, ctx: Context, op: builtin.ModuleOp) -> None:
        target = self.machine_for(op)
        require_only(op, also=RULES.keys() | {"func.func"})
        for function in functions(op):
            _lower_function(function, target)


@lru_cache(maxsize=256)
def _function_type(inputs: Sequence[Attribute], outputs: Sequence[Attribute]) -> FunctionType:
    return FunctionType.from_lists(inputs, outputs)


def _is_internal(op: Operation | None, key: str) -> bool:
    """Whether a symbol is one that `rt-thread-context` made, which no external code calls."""
    return op is not None and reading.text(op, key).startswith(FUNCTION)


def _lower_function(function: Operation, target: Target) -> None:
    is_internal = _is_internal(function, "sym_name")
    with blaming(function):
        signature = native_signature(signature_of(function), target, is_internal)
    special = [
        (op, op.operand_types, op.result_types) for op in ops_in(function) if op.name in RULES
    ]
    changes: dict[int, tuple[Attribute, Attribute | None]] = {}  # To hash a type is slow.
    for owner, value in list(values_in(function)):
        if id(value.type) not in changes:
            with blaming(owner):
                new = lowered_type(value.type, target)
            changes[id(value.type)] = value.type, None if new == value.type else new
        if (type := changes[id(value.type)][1]) is not None:
            retype(value, type)
    for op, operand_types, result_types in special:
        if not (signature.is_indirect and op.name == "func.return"):
            RULES[op.name](Builder(op), op, _function_type(operand_types, result_types), target)

    is_visible = is_declaration(function) or is_public(function)
    marks = None if is_declaration(function) else _marks_of_slots(function, signature)
    if not is_declaration(function):
        _unroll_arguments(function, signature)
        if signature.is_indirect:
            signature.return_indirectly(function, entry_block(function).insert_arg(POINTER, 0))
    lowered = llvm.FuncOp(
        reading.text(function, "sym_name"),
        signature.function_type,
        _EXTERNAL if is_visible else _INTERNAL,
        visibility=_DEFAULT_VISIBILITY,
        body=function.detach_region(0),
        other_props={NO_INLINE: function.get_attr_or_prop(NO_INLINE), "arg_attrs": marks},
    )
    lowered.location = function.location
    assert function.parent is not None
    function.parent.insert_op_before(lowered, function)
    erase(function)


def _marks_of_slots(function: Operation, signature: NativeSignature) -> Attribute | None:
    marks: list[dict[str, Attribute]] = []
    if signature.is_indirect:
        marks.append({hints.UNALIASED: builtin.UnitAttr()})
    for position, slots in enumerate(signature.parameters):
        given = argument_attributes(function, position)
        kept = {name: given[name] for name in hints.OF_PARAMETERS if name in given}
        names = [leaf.name for leaf in leaves(signature.arguments[position])] if kept else ()
        at = names.index("aligned") if "aligned" in names else 0
        marks += (
            kept if n == at and llvm_type(slot) == POINTER else {} for n, slot in enumerate(slots)
        )
    return builtin.ArrayAttr(map(builtin.DictionaryAttr, marks)) if any(marks) else None


def _unroll_arguments(function: Operation, signature: NativeSignature) -> None:
    b, entry = Builder(function), entry_block(function)
    for argument, storage, parameters in zip(
        entry.args, signature.arguments, signature.parameters, strict=True
    ):
        slots = [entry.insert_arg(llvm_type(slot), len(entry.args)) for slot in parameters]
        if len(slots) == 1:
            replace_uses(argument, slots[0])
        else:
            b.move_to(entry, entry.first_op)
            _replace_by_slots(b, argument, storage, slots)
        entry.erase_arg(argument)


def _replace_by_slots(
    b: Builder, descriptor: SSAValue, storage: Storage, slots: Sequence[SSAValue]
) -> None:
    by_path = {}
    for leaf, slot in zip(leaves(storage), slots, strict=True):
        by_path[leaf.path] = slot
        if descriptor.name_hint:
            slot.name_hint = f"{descriptor.name_hint}.{leaf.name.replace('[', '').replace(']', '')}"
    fields = {
        user: by_path.get(reading.integers(user, "position"))
        for use in descriptor.uses
        if (user := use.operation).name == "llvm.extractvalue"
    }
    if any(fields.get(use.operation) is None for use in descriptor.uses):
        replace_uses(descriptor, llvm_ops.pack(b, storage, slots))
    for user, field in fields.items():
        if field is not None:
            replace(user, [field])


# Each rule runs after the values have their new types, and is told what the op's types were.


def _call(b: Builder, op: Operation, before: FunctionType, target: Target) -> None:
    signature = native_signature(before, target, _is_internal(op, "callee"))
    signature.replace_call(b, op, op.properties["callee"], op.operands)


def _call_indirect(b: Builder, op: Operation, before: FunctionType, target: Target) -> None:
    callee = before.inputs.data[0]
    assert isinstance(callee, FunctionType)
    signature = native_signature(callee, target, _is_internal(op.parent_op(), "sym_name"))
    signature.replace_call(b, op, op.operands[0], op.operands[1:])


def _return(b: Builder, op: Operation, before: FunctionType, target: Target) -> None:
    native_signature(_function_type((), before.inputs.data), target).finish(b, op.operands)
    erase(op)


def _function_constant(b: Builder, op: Operation, before: FunctionType, target: Target) -> None:
    replace(op, [llvm_ops.address_of(b, reading.text(op, "value"))])


def _layout(type: Attribute, target: Target) -> object:
    """What a memref's type says of its memory, which its descriptor does not show."""
    if not isinstance(type, AnyMemRefType):
        return None
    layout = isinstance(type, MemRefType) and (descriptor_view(type), placement_of(type))
    return lowered_type(type.element_type, target), layout


def _relabel(b: Builder, op: Operation, before: FunctionType, target: Target) -> None:
    pairs = zip(before.inputs, before.outputs, strict=False)
    layouts = [{_layout(type, target) for type in pair} - {None} for pair in pairs]
    if op.operand_types != op.result_types or any(len(found) > 1 for found in layouts):
        reason = f"{before} changes how the value is stored"
        raise refuse(op, reason, "use a cast of the arith or memref dialect")
    replace(op, op.operands)


def _index_cast(b: Builder, op: Operation, before: FunctionType, target: Target) -> None:
    (value,), type = op.operands, op.results[0].type
    old, new = lane_type(value.type), lane_type(type)
    if not isinstance(old, IntegerType) or not isinstance(new, IntegerType):
        raise refuse(op, "it cannot cast a whole memref", "cast each element that is loaded")
    widen = "arith.extui" if op.name.endswith("ui") else "arith.extsi"
    name = widen if new.bitwidth > old.bitwidth else "arith.trunci"
    replace(op, [value if old == new else b.value(name, [value], type)])


def _retyped(value: Attribute, type: Attribute) -> Attribute:
    """A constant of `index` or of a small float, as the integer that now holds it."""
    lane = lane_type(type)
    if not isinstance(lane, IntegerType):
        assert isinstance(value, DenseIntOrFPElementsAttr)
        return DenseIntOrFPElementsAttr(type, value.data)  # type: ignore[arg-type]
    if isinstance(value, builtin.IntegerAttr):
        return integer_attribute(value.value.data, lane)
    if isinstance(value, builtin.FloatAttr):
        return integer_attribute(value.type.pack([value.value.data])[0], lane)
    assert isinstance(value, DenseIntOrFPElementsAttr)
    data, step = value.data.data, value.get_element_type().compile_time_size
    numbers = (int.from_bytes(data[i : i + step], "little") for i in range(0, len(data), step))
    packed = lane.pack([integer_attribute(number, lane).value.data for number in numbers])
    return DenseIntOrFPElementsAttr(type, builtin.BytesAttr(packed))  # type: ignore[arg-type]


def _constant(b: Builder, op: Operation, before: FunctionType, target: Target) -> None:
    if isinstance(before.outputs.data[0], MemRefType):
        raise refuse(op, "a memref cannot be a constant", "use memref.global")
    if before.outputs.data != op.result_types:
        op.properties["value"] = _retyped(op.properties["value"], op.results[0].type)


def _switch(b: Builder, op: Operation, before: FunctionType, target: Target) -> None:
    if before.inputs.data[0] != op.operands[0].type and len(op.successors) > 1:
        type = builtin.VectorType(op.operands[0].type, [len(op.successors) - 1])
        op.properties["case_values"] = _retyped(op.properties["case_values"], type)


RULES: dict[str, Callable[[Builder, Operation, FunctionType, Target], None]] = {
    "arith.constant": _constant,
    "arith.index_cast": _index_cast,
    "arith.index_castui": _index_cast,
    "builtin.unrealized_conversion_cast": _relabel,
    "cf.switch": _switch,
    "func.call": _call,
    "func.call_indirect": _call_indirect,
    "func.constant": _function_constant,
    "func.return": _return,
}
