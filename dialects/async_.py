"""The `async` dialect, which xDSL lacks.

`xdsl-opt` loads it too, and runs neither our parser nor our checks, so each op verifies itself.
"""

from collections.abc import Iterable
from typing import Self

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, IndexType, StringAttr, i1
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, SymbolOpInterface, SymbolTable
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import define_op, defined_ops
from rt_types.dialects.common.rules import expect
from rt_types.dialects.func import DirectCall, check_function, parse_function, print_function
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import parse_body, parse_type_after, print_remaining, show
from rt_types.types import AsyncTokenType, AsyncValueType
from rt_types.types.handles import ASYNC_TYPES, AsyncGroupType, AsyncHandleType, AwaitableType


def delivered(types: Iterable[Attribute]) -> list[Attribute]:
    """The payload types of the async values among `types`. A token has none."""
    return [type.value_type for type in types if isinstance(type, AsyncValueType)]


@define_op("async.yield")
class YieldOp(AbstractYieldOperation[Attribute]):
    traits = irdl.traits_def(IsTerminator())

    def verify_(self) -> None:
        task = self.parent_op()
        if not isinstance(task, ExecuteOp):
            raise VerifyException("it can end only the region of async.execute")
        expect("what it yields", list(self.operand_types), delivered(task.result_types))


@define_op("async.execute")
class ExecuteOp(irdl.IRDLOperation):
    dependencies = irdl.var_operand_def(AsyncTokenType)
    inputs = irdl.var_operand_def(AsyncValueType)
    token = irdl.result_def(AsyncTokenType)
    outputs = irdl.var_result_def(AsyncValueType)
    body = irdl.region_def("single_block")

    irdl_options = (irdl.AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def token() -> SSAValue:
            return parser.resolve_operand(parser.parse_unresolved_operand(), AsyncTokenType())

        def unwrapping() -> tuple[SSAValue, Parser.Argument]:
            """`%value as %payload: !async.value<T>`."""
            operand = parser.parse_unresolved_operand()
            parser.parse_keyword("as")
            name = parser.parse_argument(expect_type=False)
            type = parse_type_after(parser, ":", AsyncValueType)
            return parser.resolve_operand(operand, type), name.resolve(type.value_type)

        tokens = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, token) or []
        inputs = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, unwrapping)
        outputs = directives.parse_arrow_types(parser)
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
        directives.print_arrow_types(printer, self.outputs.types)
        print_remaining(printer, self, keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)

    def verify_(self) -> None:
        block = self.body.block
        expect("the arguments", list(block.arg_types), delivered(self.inputs.types))
        if not isinstance(block.last_op, YieldOp):
            raise VerifyException("its region must end in async.yield")


@define_op("async.await")
class AwaitOp(irdl.IRDLOperation):
    operand = irdl.operand_def(AwaitableType)
    result = irdl.opt_result_def()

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


@define_op("async.create_group")
class CreateGroupOp(irdl.IRDLOperation):
    size = irdl.operand_def(IndexType)
    result = irdl.result_def(AsyncGroupType)

    assembly_format = "$size `:` type($result) attr-dict"


@define_op("async.add_to_group")
class AddToGroupOp(irdl.IRDLOperation):
    operand = irdl.operand_def(AwaitableType)
    group = irdl.operand_def(AsyncGroupType)
    rank = irdl.result_def(IndexType)

    assembly_format = "$operand `,` $group `:` type($operand) attr-dict"


@define_op("async.await_all")
class AwaitAllOp(irdl.IRDLOperation):
    group = irdl.operand_def(AsyncGroupType)

    assembly_format = "$group attr-dict"


@define_op("async.func")
class FuncOp(irdl.IRDLOperation):
    sym_name = irdl.prop_def(builtin.SymbolNameConstraint())
    function_type = irdl.prop_def(FunctionType)
    sym_visibility = irdl.opt_prop_def(StringAttr)
    arg_attrs = irdl.opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = irdl.opt_prop_def(ArrayAttr[DictionaryAttr])
    body = irdl.region_def()

    traits = irdl.traits_def(IsolatedFromAbove(), SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return parse_function(cls, parser)

    def print(self, printer: Printer) -> None:
        print_function(printer, self)

    def verify_(self) -> None:
        check_function(self)
        outputs = self.function_type.outputs.data
        values = outputs[1:] if outputs[:1] == (AsyncTokenType(),) else outputs
        if not outputs or len(delivered(values)) != len(values):
            raise VerifyException("it returns an !async.token, or !async.value types, or both")


@define_op("async.return")
class ReturnOp(AbstractYieldOperation[Attribute]):
    traits = irdl.traits_def(IsTerminator())

    def verify_(self) -> None:
        function = self.parent_op()
        if not isinstance(function, FuncOp):
            raise VerifyException("it can end only the body of async.func")
        declared = delivered(function.function_type.outputs)
        expect("what it returns", list(self.operand_types), declared)


@define_op("async.call")
class CallOp(DirectCall):
    res = irdl.var_result_def(AwaitableType)

    def verify_(self) -> None:
        callee = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(callee, FuncOp):
            raise VerifyException(f"there is no async.func {self.callee}; define or declare it")
        expect("its type", reading.call_type(self), callee.function_type)


@define_op("async.start")
class StartOp(irdl.IRDLOperation):
    """Internal: runs a `func.func` as a task, on the pool or `at_once` until it first suspends."""

    arguments = irdl.var_operand_def()
    token = irdl.result_def(AsyncTokenType)
    values = irdl.var_result_def(AsyncValueType)
    callee = irdl.prop_def(builtin.FlatSymbolRefAttrConstr)
    at_once = irdl.opt_prop_def(builtin.UnitAttr)


@define_op("async.wait")
class WaitOp(irdl.IRDLOperation):
    """Internal: awaits a handle, and propagates its failure. `rt-thread-context` adds the status."""

    handle = irdl.operand_def(AsyncHandleType)
    status = irdl.opt_result_def(i1)


ASYNC = DIALECT = Dialect("async", defined_ops(globals()), ASYNC_TYPES)
