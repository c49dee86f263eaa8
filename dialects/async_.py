"""The `async` dialect, which xDSL lacks.

`xdsl-opt` loads it too, and runs neither our parser nor our checks, so each op verifies itself.
"""

from collections.abc import Iterable
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FlatSymbolRefAttrConstr,
    FunctionType,
    IndexType,
    StringAttr,
    SymbolNameConstraint,
    UnitAttr,
    i1,
)
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, SymbolOpInterface, SymbolTable
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common.definitions import ops_in
from rt_types.dialects.common.rules import expect
from rt_types.dialects.func import DirectCall, check_function, parse_function, print_function
from rt_types.dialects.syntax.directives import (
    parse_arrow_types,
    parse_body,
    parse_type_after,
    print_arrow_types,
    print_remaining,
    show,
)
from rt_types.types import AsyncTokenType, AsyncValueType
from rt_types.types.handles import AsyncGroupType

_AWAITABLE = AsyncTokenType | AsyncValueType
_VALUES = "attr-dict ($values^ `:` type($values))?"


def delivered(types: Iterable[Attribute]) -> list[Attribute]:
    """The payload types of the async values among `types`. A token has none."""
    return [type.value_type for type in types if isinstance(type, AsyncValueType)]


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "async.yield"

    values = var_operand_def()

    traits = traits_def(IsTerminator())
    assembly_format = _VALUES

    def verify_(self) -> None:
        task = self.parent_op()
        if not isinstance(task, ExecuteOp):
            raise VerifyException("it can end only the region of async.execute")
        expect("what it yields", list(self.operand_types), delivered(task.result_types))


@irdl_op_definition
class ExecuteOp(IRDLOperation):
    name = "async.execute"

    dependencies = var_operand_def(AsyncTokenType)
    inputs = var_operand_def(AsyncValueType)
    token = result_def(AsyncTokenType)
    outputs = var_result_def(AsyncValueType)
    body = region_def("single_block")

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def token() -> SSAValue:
            return parser.resolve_operand(parser.parse_unresolved_operand(), AsyncTokenType())

        def unwrapping() -> tuple[SSAValue, Parser.Argument]:
            operand = parser.parse_unresolved_operand()
            parser.parse_keyword("as")
            name = parser.parse_argument(expect_type=False)
            type = parse_type_after(parser, ":", AsyncValueType)
            return parser.resolve_operand(operand, type), name.resolve(type.value_type)

        tokens = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, token) or []
        inputs = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, unwrapping)
        outputs = parse_arrow_types(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.build(
            operands=[tokens, [operand for operand, _ in inputs or ()]],
            result_types=[AsyncTokenType(), outputs],
            attributes=attributes.data if attributes else None,
            regions=[parse_body(parser, YieldOp, [argument for _, argument in inputs or ()])],
        )

    def print(self, printer: Printer) -> None:
        def unwrapping(pair: tuple[SSAValue, SSAValue]) -> None:
            show(printer, pair[0], " as ", pair[1], ": ", pair[0].type)

        if self.dependencies:
            show(printer, " [", self.dependencies, "]")
        if self.inputs:
            with printer.delimited(" (", ")"):
                printer.print_list(zip(self.inputs, self.body.block.args, strict=True), unwrapping)
        print_arrow_types(printer, self.outputs.types)
        print_remaining(printer, self, keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)

    def verify_(self) -> None:
        block = self.body.block
        expect("the arguments", list(block.arg_types), delivered(self.inputs.types))
        if not isinstance(block.last_op, YieldOp):
            raise VerifyException("its region must end in async.yield")


@irdl_op_definition
class AwaitOp(IRDLOperation):
    name = "async.await"

    operand = operand_def(_AWAITABLE)
    result = opt_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand, type = parser.parse_unresolved_operand(), parse_type_after(parser, ":", Attribute)
        return cls.create(
            operands=[parser.resolve_operand(operand, type)],
            result_types=delivered([type]),
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        show(printer, " ", self.operand, " : ", self.operand.type)
        print_remaining(printer, self)

    def verify_(self) -> None:
        expect("the results", list(self.result_types), delivered(self.operand_types))


@irdl_op_definition
class CreateGroupOp(IRDLOperation):
    name = "async.create_group"

    size = operand_def(IndexType)
    result = result_def(AsyncGroupType)

    assembly_format = "$size `:` type($result) attr-dict"


@irdl_op_definition
class AddToGroupOp(IRDLOperation):
    name = "async.add_to_group"

    operand = operand_def(_AWAITABLE)
    group = operand_def(AsyncGroupType)
    rank = result_def(IndexType)

    assembly_format = "$operand `,` $group `:` type($operand) attr-dict"


@irdl_op_definition
class AwaitAllOp(IRDLOperation):
    name = "async.await_all"

    group = operand_def(AsyncGroupType)

    assembly_format = "$group attr-dict"


@irdl_op_definition
class FuncOp(IRDLOperation):
    name = "async.func"

    sym_name = prop_def(SymbolNameConstraint())
    function_type = prop_def(FunctionType)
    sym_visibility = opt_prop_def(StringAttr)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    body = region_def()

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties, attributes, body, _ = parse_function(parser)
        return cls.create(properties=properties, attributes=attributes, regions=[body])

    def print(self, printer: Printer) -> None:
        print_function(printer, self)

    def verify_(self) -> None:
        check_function(self)
        outputs = self.function_type.outputs.data
        values = outputs[1:] if outputs[:1] == (AsyncTokenType(),) else outputs
        if not outputs or len(delivered(values)) != len(values):
            raise VerifyException("it returns an !async.token, or !async.value types, or both")


@irdl_op_definition
class ReturnOp(IRDLOperation):
    name = "async.return"

    values = var_operand_def()

    traits = traits_def(IsTerminator())
    assembly_format = _VALUES

    def verify_(self) -> None:
        function = self.parent_op()
        if not isinstance(function, FuncOp):
            raise VerifyException("it can end only the body of async.func")
        declared = delivered(function.function_type.outputs)
        expect("what it returns", list(self.operand_types), declared)


@irdl_op_definition
class CallOp(DirectCall):
    name = "async.call"

    res = var_result_def(_AWAITABLE)

    def verify_(self) -> None:
        callee = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(callee, FuncOp):
            raise VerifyException(f"there is no async.func {self.callee}; define or declare it")
        used = FunctionType.from_lists(self.operand_types, self.result_types)
        expect("its type", used, callee.function_type)


@irdl_op_definition
class StartOp(IRDLOperation):
    """Internal: runs a `func.func` as a task, on the pool or `at_once` until it first suspends."""

    name = "async.start"
    arguments = var_operand_def()
    token = result_def(AsyncTokenType)
    values = var_result_def(AsyncValueType)
    callee = prop_def(FlatSymbolRefAttrConstr)
    at_once = opt_prop_def(UnitAttr)


@irdl_op_definition
class WaitOp(IRDLOperation):
    """Internal: awaits a handle, and propagates its failure. `rt-thread-context` adds the status."""

    name = "async.wait"
    handle = operand_def(_AWAITABLE | AsyncGroupType)
    status = opt_result_def(i1)


ASYNC = DIALECT = Dialect(
    "async", ops_in(globals()), [AsyncGroupType, AsyncTokenType, AsyncValueType]
)
