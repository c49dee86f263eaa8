"""Repairs to `llvm`: the ops and the syntax that C compilers and upstream's conversions print.

Most of these ops are checked only as the ops that `rt-legalize` makes of them.
"""

from collections.abc import Sequence
from typing import ClassVar, Self, TypeVar

from xdsl.dialects import cf, llvm
from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FunctionType,
    IntAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    VectorType,
    i1,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, Pure, SymbolTable
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.arith import PREDICATES
from rt_types.dialects.cf import CHECKS as CF_CHECKS
from rt_types.dialects.cf import ConditionalBranchOp
from rt_types.dialects.common import reading
from rt_types.dialects.common.elementwise import with_element_type
from rt_types.dialects.common.rules import expect
from rt_types.dialects.llvm.types import AnyStructType
from rt_types.dialects.registry import Check, repaired, variants
from rt_types.dialects.syntax.pieces import (
    parse_operands,
    parse_optional_typed_operands,
    segments,
    show,
)

_Op = TypeVar("_Op", bound=Operation)

_LINKAGES = (
    "appending", "available_externally", "common", "extern_weak", "external", "internal",
    "linkonce", "linkonce_odr", "private", "weak", "weak_odr",
)  # fmt: skip
_VISIBILITIES = {"hidden": 1, "protected": 2}
_UNNAMED = {"local_unnamed_addr": 1, "unnamed_addr": 2}
_ORDERINGS = {
    "unordered": 1,
    "monotonic": 2,
    "acquire": 4,
    "release": 5,
    "acq_rel": 6,
    "seq_cst": 7,
}
_GEP_FLAGS = {"inbounds": 3, "nusw": 2, "nuw": 4}
_PREDICATES = {
    "llvm.icmp": tuple(PREDICATES["arith.cmpi"]),
    "llvm.fcmp": ("_false", *PREDICATES["arith.cmpf"][1:-1], "_true"),
}

_INTRINSICS = (
    "abs", "acos", "asin", "atan", "atan2", "bitreverse", "bswap", "cosh", "ctlz", "ctpop", "cttz",
    "exp10", "fmuladd", "frexp", "fshl", "fshr", "is.fpclass", "ldexp", "llrint", "llround",
    "log10", "lrint", "lround", "maximum", "memcpy", "memmove", "memset", "minimum", "nearbyint",
    "powi", "rint", "round", "roundeven", "scmp", "sincos", "sinh", "smax", "smin", "tan", "tanh",
    "trunc", "ucmp", "umax", "umin",
    *(f"{sign}{op}.sat" for sign in "su" for op in ("add", "sub", "shl")),
    *(f"{sign}{op}.with.overflow" for sign in "su" for op in ("add", "sub", "mul")),
    *(f"vector.reduce.{op}" for op in ("add", "mul", "and", "or", "xor", "smax", "smin", "umax")),
    *(f"vector.reduce.{op}" for op in ("umin", "fmax", "fmin", "fmaximum", "fminimum")),
)  # fmt: skip


def _parse_units(parser: Parser, *names: str) -> dict[str, Attribute]:
    """Optional keywords, in order. A trailing underscore is only in the property's name."""
    return {name: UnitAttr() for name in names if parser.parse_optional_keyword(name.rstrip("_"))}


def _parse_choice(parser: Parser, name: str, codes: dict[str, int]) -> dict[str, Attribute]:
    word = parser.parse_optional_keyword_in(codes)
    return {name: IntegerAttr(codes[word], i64)} if word else {}


def _parse_linkage(parser: Parser) -> dict[str, Attribute]:
    linkage = llvm.LinkageAttr(parser.parse_optional_keyword_in(_LINKAGES) or "external")
    return {"linkage": linkage, **_parse_choice(parser, "visibility_", _VISIBILITIES)}


def _parse_convention(parser: Parser) -> dict[str, Attribute]:
    word = parser.parse_optional_keyword_in(llvm.LLVM_CALLING_CONVS)
    return {"CConv": llvm.CallingConventionAttr(word or "ccc")}


def _parse_clause(parser: Parser, name: str) -> dict[str, Attribute]:
    """`name(attribute)`, or nothing."""
    if parser.parse_optional_keyword(name) is None:
        return {}
    with parser.in_parens():
        return {name: parser.parse_attribute()}


def _parse_marks(parser: Parser) -> DictionaryAttr:
    marks = DictionaryAttr(parser.parse_optional_attr_dict())
    parser.parse_optional_location()
    return marks


def _parse_signature(
    parser: Parser, properties: dict[str, Attribute]
) -> tuple[llvm.LLVMFunctionType, list[Parser.Argument]]:
    """`(%a: A {marks}, ...) -> (R {marks})`, with or without names. The marks join `properties`."""
    inputs: list[Attribute] = []
    arguments: list[Parser.Argument] = []
    marks: dict[str, list[DictionaryAttr]] = {"arg_attrs": [], "res_attrs": []}
    is_variadic, output = False, None

    def parameter() -> None:
        nonlocal is_variadic
        if is_variadic:
            parser.raise_error("'...' must be the last parameter")
        if is_variadic := parser.parse_optional_punctuation("...") is not None:
            return
        argument = parser.parse_optional_argument()
        inputs.append(argument.type if argument else parser.parse_type())
        arguments.extend([argument] if argument else [])
        marks["arg_attrs"].append(_parse_marks(parser))

    parser.parse_comma_separated_list(parser.Delimiter.PAREN, parameter)
    if parser.parse_optional_punctuation("->"):
        if parser.parse_optional_punctuation("("):
            output = parser.parse_optional_type()
            marks["res_attrs"].append(_parse_marks(parser))
            parser.parse_punctuation(")", "; an llvm function has at most one result")
        else:
            output = parser.parse_type()
    properties |= {k: ArrayAttr(v) for k, v in marks.items() if any(entry.data for entry in v)}
    return llvm.LLVMFunctionType(inputs, output, is_variadic), arguments


def results_of(type: llvm.LLVMFunctionType) -> list[Attribute]:
    return [] if isinstance(type.output, llvm.LLVMVoidType) else [type.output]


def string_bytes(value: Attribute | None) -> bytes | None:
    """What a string literal holds, which need not be UTF-8."""
    if isinstance(value, StringAttr):
        return value.data.encode()
    return value.data if isinstance(value, BytesAttr) else None


class FuncOp(llvm.FuncOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = _parse_linkage(parser) | _parse_choice(parser, "unnamed_addr", _UNNAMED)
        properties |= _parse_convention(parser) | {"sym_name": parser.parse_symbol_name()}
        type, arguments = _parse_signature(parser, properties)
        properties |= _parse_clause(parser, "comdat") | {"function_type": type}
        attributes = parser.parse_optional_attr_dict_with_keyword()
        body = parser.parse_optional_region(arguments or None) or Region()
        return cls.create(
            properties=properties, attributes=attributes.data if attributes else {}, regions=[body]
        )


class GlobalOp(llvm.GlobalOp):
    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        if not reading.integer(self, "visibility_"):  # xDSL would print it where upstream cannot.
            self.properties.pop("visibility_", None)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = _parse_linkage(parser) | _parse_units(parser, "thread_local_")
        properties |= _parse_choice(parser, "unnamed_addr", _UNNAMED)
        properties |= _parse_units(parser, "thread_local_", "constant")
        properties |= {"sym_name": parser.parse_symbol_name(), "addr_space": IntegerAttr(0, i32)}
        with parser.in_parens():
            value = parser.parse_optional_attribute()
        properties |= _parse_clause(parser, "comdat") | ({} if value is None else {"value": value})
        attributes = parser.parse_optional_attr_dict()
        if (text := string_bytes(value)) is not None and parser._current_token.text != ":":
            properties["global_type"] = llvm.LLVMArrayType(IntAttr(len(text)), i8)
        else:
            parser.parse_punctuation(":")
            properties["global_type"] = parser.parse_type()
        body = parser.parse_optional_region() or Region()
        return cls.create(properties=properties, attributes=attributes, regions=[body])


class CallOp(llvm.CallOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = _parse_convention(parser)
        if kind := parser.parse_optional_keyword_in({kind.value for kind in llvm.TailCallKind}):
            properties["TailCallKind"] = llvm.TailCallKindAttr(llvm.TailCallKind(kind))
        callee = parser.parse_optional_symbol_name()
        operands = [] if callee else [parser.parse_unresolved_operand()]
        operands += parser.parse_op_args_list()
        if variadic := _parse_clause(parser, "vararg"):
            properties["var_callee_type"] = variadic["vararg"]
        attributes, types = parser.parse_optional_attr_dict(), list[Attribute]()
        parser.parse_punctuation(":")
        if callee:
            properties["callee"] = SymbolRefAttr(callee)
        else:
            types.append(parser.parse_type())
            parser.parse_punctuation(",")
        start, (type, _) = parser.pos, _parse_signature(parser, properties)
        return cls.create(
            operands=parser.resolve_operands(operands, [*types, *type.inputs], start),
            result_types=results_of(type),
            properties=properties | segments(len(operands), 0),
            attributes=attributes,
        )


def _parse_access(parser: Parser, count: int) -> tuple[Sequence[SSAValue], dict[str, Attribute]]:
    """A load or a store, up to the types of its `count` operands."""
    attributes, comma_separated = _parse_units(parser, "volatile_"), parser.Delimiter.NONE
    operands = parser.parse_comma_separated_list(comma_separated, parser.parse_unresolved_operand)
    if parser.parse_optional_keyword("atomic"):
        attributes |= _parse_clause(parser, "syncscope")
        attributes |= _parse_choice(parser, "ordering", _ORDERINGS)
    attributes |= _parse_units(parser, "invariant")
    if parser.parse_optional_keyword("invariant_group"):
        attributes["invariantGroup"] = UnitAttr()
    attributes |= parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    start, types = parser.pos, parser.parse_comma_separated_list(comma_separated, parser.parse_type)
    if len(types) != count:
        parser.raise_error(f"expected {count} types, got {len(types)}", start)
    return parser.resolve_operands(operands, types, start), attributes


class LoadOp(llvm.LoadOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, attributes = _parse_access(parser, 1)
        parser.parse_punctuation("->")
        types = [parser.parse_type()]
        return cls.create(operands=operands, result_types=types, attributes=attributes)


class StoreOp(llvm.StoreOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, attributes = _parse_access(parser, 2)
        return cls.create(operands=operands, attributes=attributes)


class GEPOp(llvm.GEPOp):
    def verify_(self) -> None:
        """Unlike xDSL's, this takes packed structs and vectors."""
        self.get_irdl_definition().verify(self)
        indices, type = reading.integers(self, "rawConstantIndices"), self.elem_type
        expect("the number of indices", len(self.ssa_indices), indices.count(llvm.GEP_USE_SSA_VAL))
        for index in indices[1:]:
            if isinstance(type, AnyStructType) and 0 <= index < len(type.types):
                type = type.types.data[index]
            elif isinstance(type, llvm.LLVMArrayType | VectorType):
                type = type.element_type if isinstance(type, VectorType) else type.type
            else:
                raise VerifyException(f"an index names no member of {type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flags = 0
        while word := parser.parse_optional_keyword_in(_GEP_FLAGS):
            flags |= _GEP_FLAGS[word]
            parser.parse_optional_punctuation("|")
        op = super().parse(parser)
        assert isinstance(op, cls)
        op.properties["noWrapFlags"] = IntegerAttr(flags, i32)
        op.properties |= {"inbounds": UnitAttr()} if flags & 1 else {}
        return op


def _member_at(type: Attribute, position: Sequence[int]) -> Attribute:
    for index in position:
        if isinstance(type, llvm.LLVMArrayType) and 0 <= index < type.size.data:
            type = type.type
        elif isinstance(type, AnyStructType) and 0 <= index < len(type.types):
            type = type.types.data[index]
        else:
            raise VerifyException(f"{type} has no member {index}")
    return type


def _parse_member_access(op: type[_Op], parser: Parser, inserts: bool) -> _Op:
    """Unlike xDSL's syntax, this takes packed structs."""
    start, operands = parser.pos, parse_operands(parser)[::-1]
    position = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    member = _member_at(whole := parser.parse_type(), position)
    return op.create(
        operands=parser.resolve_operands(operands, [whole, member] if inserts else [whole], start),
        result_types=[whole if inserts else member],
        properties={"position": DenseArrayBase.from_list(i64, position)},
        attributes=attributes,
    )


class ExtractValueOp(llvm.ExtractValueOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return _parse_member_access(cls, parser, inserts=False)


class InsertValueOp(llvm.InsertValueOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return _parse_member_access(cls, parser, inserts=True)


class CondBrOp(ConditionalBranchOp):
    name: ClassVar[str] = "llvm.cond_br"


class SwitchOp(cf.SwitchOp):
    name: ClassVar[str] = "llvm.switch"

    print = Operation.print  # The generic syntax.

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def target() -> tuple[Block, Sequence[SSAValue]]:
            return parser.parse_successor(), parse_optional_typed_operands(parser)

        def case() -> tuple[int, tuple[Block, Sequence[SSAValue]]]:
            number = parser.parse_integer()
            parser.parse_punctuation(":")
            return number, target()

        flag = parser.parse_unresolved_operand()
        parser.parse_punctuation(":")
        start, type = parser.pos, parser.parse_type()
        if not isinstance(type, IntegerType) or type.bitwidth > 64:
            parser.raise_error(f"expected an integer of at most 64 bits, got {type}", start)
        parser.parse_punctuation(",")
        default, passed = target()
        cases = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, case)
        counts = [len(values) for _, (_, values) in cases]
        properties = segments(1, len(passed), sum(counts))
        properties["case_operand_segments"] = DenseArrayBase.from_list(i32, counts)
        if cases:
            numbers = [type.normalized_value(n, truncate_bits=True) or 0 for n, _ in cases]
            vector = VectorType(type, [len(cases)])
            properties["case_values"] = DenseIntOrFPElementsAttr.from_list(vector, numbers)
        return cls.create(
            operands=[
                parser.resolve_operand(flag, type),
                *passed,
                *(value for _, (_, values) in cases for value in values),
            ],
            successors=[default, *(block for _, (block, _) in cases)],
            properties=properties,
            attributes=parser.parse_optional_attr_dict(),
        )


class _Comparison(IRDLOperation):
    """Unlike xDSL's, it also takes vectors of floats, and pointers."""

    T: ClassVar = VarConstraint("T", AnyAttr())

    lhs = operand_def(T)
    rhs = operand_def(T)
    res = result_def()
    predicate = prop_def(IntegerAttr)

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, predicate = parser.pos, parser.parse_str_literal()
        if predicate not in (names := _PREDICATES[cls.name]):
            parser.raise_error(f"expected one of {', '.join(names)}", start)
        left, _ = parser.parse_unresolved_operand(), parser.parse_punctuation(",")
        right, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands([left, right], [type, type], start),
            result_types=[with_element_type(type, i1)],
            properties={"predicate": IntegerAttr(names.index(predicate), i64)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, f' "{_PREDICATES[self.name][self.predicate.value.data]}" ', self.operands)
        printer.print_op_attributes(self.attributes)
        show(printer, " : ", self.lhs.type)


@irdl_op_definition
class SelectOp(IRDLOperation):
    name = "llvm.select"

    T: ClassVar = VarConstraint("T", AnyAttr())

    cond = operand_def()
    lhs = operand_def(T)
    rhs = operand_def(T)
    res = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$cond `,` $lhs `,` $rhs attr-dict `:` type($cond) `,` type($res)"


class TruncOp(llvm.TruncOp):
    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        if isinstance(flags := self.properties.get("overflowFlags"), IntegerAttr):
            self.properties["overflowFlags"] = llvm.OverflowAttr.from_int(flags.value.data)


@irdl_op_definition
class ConstantOp(IRDLOperation):
    name = "llvm.mlir.constant"

    value = prop_def()
    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "`(` $value `)` attr-dict `:` type($result)"


@irdl_op_definition
class ExtractElementOp(IRDLOperation):
    name = "llvm.extractelement"

    T: ClassVar = VarConstraint("T", AnyAttr())

    vector = operand_def(VectorType.constr(T))
    position = operand_def(IntegerType)
    res = result_def(T)

    assembly_format = "$vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"


class _Cast(IRDLOperation):
    arg = operand_def()
    res = result_def()
    nonNeg = opt_prop_def(UnitAttr)

    assembly_format = "(`nneg` $nonNeg^)? $arg attr-dict `:` type($arg) `to` type($res)"


class _Same(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())

    arg = operand_def(T)
    res = result_def(T)

    assembly_format = "$arg attr-dict `:` type($arg)"


class _Expect(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())

    arg = operand_def(T)
    expected = operand_def(T)
    res = result_def(T)

    assembly_format = "$arg `,` $expected attr-dict `:` type($arg)"


class _Source(IRDLOperation):
    res = result_def()

    assembly_format = "attr-dict `:` type($res)"


class _Sink(IRDLOperation):
    arg = operand_def()

    assembly_format = "$arg attr-dict `:` type($arg)"


class _Debug(_Sink):
    varInfo = prop_def()

    assembly_format = "$varInfo `=` $arg attr-dict `:` type($arg)"


class _Trap(IRDLOperation):
    assembly_format = "attr-dict"


class _Intrinsic(IRDLOperation):
    args = var_operand_def()
    res = var_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """Upstream reads only some of them in this form, so all are printed in the generic one."""
        operands, attributes = parser.parse_op_args_list(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start, type = parser.pos, parser.parse_function_type()
        values = parser.resolve_operands(operands, type.inputs.data, start)
        return cls.create(operands=values, result_types=type.outputs.data, attributes=attributes)


@irdl_op_definition
class ModuleFlagsOp(IRDLOperation):
    name = "llvm.module_flags"

    flags = prop_def()

    assembly_format = "$flags attr-dict"


@irdl_op_definition
class ComdatOp(IRDLOperation):
    """It only tells a linker which copies of a symbol are the same."""

    name = "llvm.comdat"

    sym_name = prop_def(StringAttr)
    body = region_def()

    traits = traits_def(NoTerminator())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {"sym_name": parser.parse_symbol_name()}
        return cls.create(properties=properties, regions=[parser.parse_region()])


@irdl_op_definition
class ComdatSelectorOp(IRDLOperation):
    name = "llvm.comdat_selector"

    KINDS: ClassVar = ("any", "exactmatch", "largest", "nodeduplicate", "samesize")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, codes = parser.parse_symbol_name(), {kind: i for i, kind in enumerate(cls.KINDS)}
        return cls.create(attributes={"sym_name": name, **_parse_choice(parser, "comdat", codes)})


def _check_position(op: Operation) -> None:
    type = _member_at(op.operand_types[0], reading.integers(op, "position"))
    if op.name == "llvm.insertvalue":
        expect("the result", op.result_types[0], op.operand_types[0])
    expect("the member", (*op.operand_types[1:], *op.result_types)[0], type)


def _check_predicate(op: Operation) -> None:
    if reading.integer(op, "predicate") not in range(len(_PREDICATES[op.name])):
        raise VerifyException(f"there is no predicate {op.properties['predicate']}")


def _check_call(op: Operation) -> None:
    """xDSL has checked that the callee is an `llvm.func`."""
    name = op.properties.get("callee")
    callee = SymbolTable.lookup_symbol(op, name) if isinstance(name, SymbolRefAttr) else None
    if isinstance(callee, llvm.FuncOp):
        type, given = callee.function_type, op.operand_types
        fixed = given[: len(type.inputs)] if type.is_variadic else given
        if (fixed, list(op.result_types)) != (type.inputs.data, results_of(type)):
            used = FunctionType.from_lists(given, op.result_types)
            raise VerifyException(f"{name} has the type {type}, but is used as {used}")


def _check_memory(op: Operation) -> None:
    if (alignment := reading.integer(op, "alignment")) & (alignment - 1) or alignment >> 32:
        raise VerifyException(f"an alignment is a power of two, not {alignment}")
    element = op.properties.get("elem_type", i8)
    if not (llvm.is_compatible_type(element) or isinstance(element, AnyStructType)):
        raise VerifyException(f"{element} is no type of LLVM")


def _check_arity(op: Operation) -> None:
    wanted = 0 if op.name.startswith("llvm.intr.mem") else 1
    if not op.operands or len(op.results) != wanted:
        raise VerifyException(f"it takes operands, and has {('no', 'one')[wanted]} result")


CHECKS: dict[str, Check] = {
    **{f"llvm.intr.{name}": _check_arity for name in _INTRINSICS},
    **{f"llvm.{name}": _check_memory for name in ("alloca", "getelementptr", "load", "store")},
    "llvm.call": _check_call,
    "llvm.extractvalue": _check_position,
    "llvm.fcmp": _check_predicate,
    "llvm.icmp": _check_predicate,
    "llvm.insertvalue": _check_position,
    "llvm.switch": CF_CHECKS["cf.switch"],
}


def _intrinsics(base: type[IRDLOperation], *names: str) -> list[type[IRDLOperation]]:
    return variants(base, *(f"llvm.intr.{name}" for name in names))


DIALECT = repaired(
    llvm.LLVM,
    [
        *variants(_Cast, "llvm.addrspacecast", "llvm.fptosi", "llvm.fptoui", "llvm.uitofp"),
        *variants(_Comparison, *_PREDICATES),
        *variants(_Same, "llvm.freeze"),
        *variants(_Source, "llvm.mlir.poison", "llvm.mlir.zero", traits=traits_def(Pure())),
        *_intrinsics(_Debug, "dbg.declare", "dbg.value"),
        *_intrinsics(_Expect, "expect"),
        *_intrinsics(_Intrinsic, *_INTRINSICS),
        *_intrinsics(_Sink, "assume", "lifetime.end", "lifetime.start"),
        *_intrinsics(_Trap, "trap"),
        CallOp,
        ComdatOp,
        ComdatSelectorOp,
        CondBrOp,
        ConstantOp,
        ExtractElementOp,
        ExtractValueOp,
        FuncOp,
        GEPOp,
        GlobalOp,
        InsertValueOp,
        LoadOp,
        ModuleFlagsOp,
        SelectOp,
        StoreOp,
        SwitchOp,
        TruncOp,
    ],
)
