"""`rt-convert-types`: applies the type conversions, and replaces each tuple by its members.

An op may pass such values on, as calls, loops and branches do. Only an
`unrealized_conversion_cast` looks inside one, and that cast disappears.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from xdsl.context import Context
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    FunctionType,
    ModuleOp,
    TupleType,
    UnregisteredAttr,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue, TypeAttribute
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from rt_types.abi.targets import MIXED_POINTER_SPACES
from rt_types.abi.values import AGGREGATES, address_space
from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place
from rt_types.dialects.common.verifier import verify
from rt_types.dialects.func import signature_of
from rt_types.dialects.rt.conversion import convert_signature, record_signature, repeat_entries
from rt_types.errors import ConversionError
from rt_types.lowering.calls import sites
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.ir.editing import defined_by, erase, ops_in, rebuilt, replace, values_in
from rt_types.types import AsyncValueType
from rt_types.types.conversions import (
    Converter,
    flattened,
    from_rules,
    is_foreign,
    members,
    unconverted,
)
from rt_types.types.printer import mlir_text

_CAST = "builtin.unrealized_conversion_cast"
_PASS_TUPLES = (
    "affine.", "arith.select", "async.call", "builtin.", "cf.", "func.", "rt.call", "scf.",
)  # fmt: skip


@dataclass(frozen=True)
class ConvertTypes(ModulePass):
    name = "rt-convert-types"

    map: tuple[str, ...] = ()
    """Rules such as `!db.cursor=!llvm.ptr`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        convert_types(op, Converter(from_rules(self.map)))


def convert_types(module: ModuleOp, convert: Converter) -> None:
    functions = [op for op in ops_in(module) if op.name in reading.FUNCTIONS]
    typed = [(op, value.type) for op, value in values_in(module)]
    signatures = [(function, signature_of(function)) for function in functions]
    if not any(_is_affected(*each) for each in (*typed, *signatures)):
        return
    for op in ops_in(module):
        try:
            _retype(op, convert)
        except ConversionError as error:
            raise ConversionError(f"{place(op)}: '{op.name}': {error}") from error.__cause__
    _split_tuples(module)
    for cast in [op for op in ops_in(module) if op.name == _CAST]:
        if cast.operand_types == cast.result_types:
            replace(cast, cast.operands)
    verify(module)


def _is_affected(op: Operation, type: Attribute) -> bool:
    if address_space(type) in MIXED_POINTER_SPACES:
        reason = f"{mlir_text(type)} is in an address space that changes the size of pointers"
        raise refuse(op, reason, "use the default address space")
    if isinstance(type, FunctionType):
        return any([_is_affected(op, inner) for inner in (*type.inputs, *type.outputs)])  # noqa: C419
    if type.name in AGGREGATES:
        return any(map(is_foreign, _parts(type)))
    inner = getattr(type, "element_type", None) or getattr(type, "value_type", None)
    return (
        isinstance(type, TupleType) or is_foreign(type) or bool(inner and _is_affected(op, inner))
    )


def _retype(op: Operation, convert: Converter) -> None:
    """Tuples stay whole for now, except in signatures."""
    if op.name in reading.FUNCTIONS:
        convert_signature(op, convert)
        _require_lowerable(op, signature_of(op))
    elif op.name == "rt.call":  # Its operands have their new types already, and its results not.
        written = sites.call_signature(op)
        if converted := record_signature(op, written, [""] * len(written.inputs), convert):
            repeat_entries(op.attributes, "rt.", converted.inputs.data, converted.outputs.data)
    else:
        op.properties = {name: convert(value) for name, value in op.properties.items()}
    for value in defined_by(op):
        _require_lowerable(op, type := convert(value.type))
        type = flattened(type) if isinstance(type, FunctionType) else type
        if type != value.type:
            Rewriter.replace_value_with_new_type(value, type)


def _parts(attribute: Attribute) -> Iterator[Attribute]:
    """Each type in `attribute`, at any depth, from the outside in."""
    if isinstance(attribute, TypeAttribute):
        yield attribute
    is_array = isinstance(attribute, ArrayAttr)
    for inner in getattr(attribute, "data" if is_array else "parameters", ()):
        yield from _parts(inner)


def _require_lowerable(op: Operation, type: Attribute) -> None:
    for part in _parts(type):
        if isinstance(part, UnregisteredAttr) and part.is_type.data:
            raise unconverted(part)
        if isinstance(part, AsyncValueType) and isinstance(part.value_type, TupleType):
            reason = f"{mlir_text(part)} would hold several values"
            raise refuse(op, reason, "give each member an !async.value of its own")


def _split_tuples(module: ModuleOp) -> None:
    """Each tuple is first defined by a cast of its members, which its users then read instead."""
    ops, joins = ops_in(module), dict[SSAValue, Operation]()
    for op in ops:
        if not op.name.startswith(_PASS_TUPLES):
            _refuse_tuples(op)
        for block in (block for region in op.regions for block in region.blocks):
            _split_arguments(op, block, joins)
    # The results come first, since in a graph of blocks a use may precede its definition.
    ops = [new for op in ops for new in _split_results(op, joins)]
    for op in ops:
        if any(operand in joins for operand in op.operands):
            _split_operands(op, joins)
    for join in joins.values():
        erase(join)


def _refuse_tuples(op: Operation) -> None:
    for type in *op.operand_types, *op.result_types:
        if isinstance(type, TupleType):
            reason = f"only calls, loops, branches and selections pass on a {mlir_text(type)}"
            raise refuse(op, reason, "use its members, which an unrealized_conversion_cast gives")


def _join(
    b: Builder, parts: list[SSAValue], whole: SSAValue, joins: dict[SSAValue, Operation]
) -> None:
    join = b.op(_CAST, parts, [whole.type])
    whole.replace_all_uses_with(join.results[0])
    joins[join.results[0]] = join


def _split_arguments(op: Operation, block: Block, joins: dict[SSAValue, Operation]) -> None:
    for whole in [a for a in block.args if isinstance(a.type, TupleType)]:
        b = Builder(op)
        b.move_to(block, block.first_op)
        _join(b, [block.insert_arg(t, whole.index) for t in members([whole.type])], whole, joins)
        block.erase_arg(whole)


def _split_results(op: Operation, joins: dict[SSAValue, Operation]) -> list[Operation]:
    """The ops that take the place of `op`."""
    if not any(isinstance(type, TupleType) for type in op.result_types):
        return [op]
    b, types = Builder(op), members(op.result_types)
    if op.name == "arith.select":  # It has one result, and an `scf.if` has any number.
        new = b.op(
            "scf.if", op.operands[:1], types, regions=[_yielding(b, v) for v in op.operands[1:]]
        )
    else:
        new = rebuilt(b, op, op.operands, types)
    groups = reading.split(new.results, (len(members([type])) for type in op.result_types))
    for whole, parts in zip(op.results, groups, strict=True):
        if isinstance(whole.type, TupleType):
            _join(b, list(parts), whole, joins)
        else:
            whole.replace_all_uses_with(parts[0])
    erase(op)
    return ops_in(new) if op.name == "arith.select" else [new]


def _yielding(b: Builder, value: SSAValue) -> Region:
    with b.at(block := Block()):
        b.op("scf.yield", [value])
    return Region(block)


def _split_operands(op: Operation, joins: dict[SSAValue, Operation]) -> None:
    groups = [joins[value].operands if value in joins else [value] for value in op.operands]
    # The cases of a `cf.switch` divide its last operands once more.
    for name in op.properties.keys() & {"operandSegmentSizes", "case_operand_segments"}:
        counts = reading.integers(op, name)
        widths = map(len, groups[len(groups) - sum(counts) :])
        sizes = [sum(islice(widths, count)) for count in counts]
        op.properties[name] = DenseArrayBase.from_list(i32, sizes)
    op.operands = [value for group in groups for value in group]
