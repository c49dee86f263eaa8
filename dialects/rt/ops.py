"""The `rt` dialect: how a kernel reaches the context of its call."""

from string import Formatter
from typing import Self

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, StringAttr, TensorType, i1
from xdsl.ir import Dialect, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, Pure, SymbolTable
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import define_op, defined_ops
from rt_types.dialects.common.reading import FUNCTIONS
from rt_types.dialects.common.rules import expect
from rt_types.dialects.func import is_declaration
from rt_types.dialects.rt import buffers
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import SOURCE_TO_RESULT, parse_attrs_and_colon, show
from rt_types.dialects.tensor.checks import expect_dynamic_sizes
from rt_types.types import KernelContextType, LayoutAttr
from rt_types.types.handles import RT_TYPES, StatusType
from rt_types.types.tensors import with_layout

MAX_CHECK_VALUES = 4


@define_op("rt.context")
class ContextOp(irdl.IRDLOperation):
    """The context of the running call, in a function that does not take it as an argument yet."""

    context = irdl.result_def(KernelContextType)

    traits = irdl.traits_def(Pure())
    assembly_format = "attr-dict"


@define_op("rt.check")
class CheckOp(irdl.IRDLOperation):
    """Like `cf.assert`, but each `{}` in the message shows the next of some integers.

    A literal brace is doubled, as for Python's `str.format`.
    """

    condition = irdl.operand_def(i1)
    values = irdl.var_operand_def(irdl.base(IntegerType) | irdl.base(IndexType))
    message = irdl.prop_def(StringAttr)

    assembly_format = "$condition `,` $message (`,` $values^ `:` type($values))? attr-dict"

    def verify_(self) -> None:
        marks = sum(field is not None for _, field, _, _ in Formatter().parse(self.message.data))
        if not len(self.values) == marks <= MAX_CHECK_VALUES:
            raise VerifyException(
                f"expected a value for each '{{}}', and at most {MAX_CHECK_VALUES}; "
                f"got {len(self.values)} for {marks}"
            )


@define_op("rt.export")
class ExportOp(irdl.IRDLOperation):
    """Makes a function public."""

    function_ref = irdl.prop_def(builtin.FlatSymbolRefAttrConstr)
    ordinal = irdl.opt_prop_def(IntegerAttr[builtin.I32])

    assembly_format = "$function_ref (`ordinal` $ordinal^)? attr-dict"

    def verify_(self) -> None:
        module = self.parent_op()
        if not isinstance(module, builtin.ModuleOp):
            raise VerifyException("it must be in a module, outside any function")
        function = SymbolTable.lookup_symbol(module, self.function_ref)
        if function is None or function.name not in FUNCTIONS or is_declaration(function):
            raise VerifyException(
                f"there is no function {self.function_ref} with a body; define it"
            )
        others = [op for op in module.ops if isinstance(op, ExportOp) and op is not self]
        if any(op.function_ref == self.function_ref for op in others):
            raise VerifyException(f"{self.function_ref} is exported twice; remove one of them")
        if self.ordinal is None:
            return
        ordinal = self.ordinal.value.data
        if any(op.ordinal == self.ordinal for op in others):
            raise VerifyException(f"two exports have the ordinal {ordinal}; renumber one of them")
        if not 0 <= ordinal <= len(others):
            raise VerifyException(
                f"ordinals count the exports without a gap: expected 0 to {len(others)}, "
                f"got {ordinal}"
            )


@define_op("rt.set_output")
class SetOutputOp(irdl.IRDLOperation):
    """Gives a result of the enclosing function. The last value that is set wins."""

    context = irdl.operand_def(KernelContextType)
    value = irdl.operand_def()
    index = irdl.prop_def(IntegerAttr[IndexType])

    assembly_format = "$context `,` $index `,` $value `:` type($value) attr-dict"

    def verify_(self) -> None:
        if self.index.value.data < 0:
            raise VerifyException(f"outputs count from 0, so there is no {self.index.value.data}")
        if isinstance(self.value.type, KernelContextType):
            raise VerifyException("the context cannot be an output, since it ends with the call")
        function = self.parent_op()
        while function is not None and function.name not in (*FUNCTIONS, "async.execute"):
            function = function.parent_op()
        if function is None or function.name != "func.func":
            raise VerifyException(
                "it must be in a func.func, and outside any task; set an !async.value there"
            )


@define_op("rt.set_error")
class SetErrorOp(irdl.IRDLOperation):
    """Fails the call. Nothing after it runs."""

    context = irdl.operand_def(KernelContextType)
    error = irdl.prop_def(StringAttr)

    assembly_format = "$context `,` $error attr-dict"


@define_op("rt.call")
class CallOp(irdl.IRDLOperation):
    """Calls a handler by its name. The discardable attributes are passed to it."""

    context = irdl.operand_def(KernelContextType)
    arguments = irdl.var_operand_def()
    status = irdl.result_def(StatusType)
    outputs = irdl.var_result_def()
    callee = irdl.prop_def(StringAttr)
    dynamic = irdl.opt_prop_def(builtin.UnitAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = directives.parse_unit_keywords(parser, "dynamic")
        start, context = parser.pos, parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            properties["callee"] = StringAttr(parser.parse_str_literal())
        arguments, attributes = parser.parse_op_args_list(), parse_attrs_and_colon(parser)
        type = parser.parse_function_type()
        first = parser.resolve_operand(context, KernelContextType())
        return cls.create(
            operands=[first, *parser.resolve_operands(arguments, type.inputs.data, start)],
            result_types=[StatusType(), *type.outputs],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        show(printer, " dynamic " if self.dynamic else " ", self.context)
        show(printer, "[", self.callee, "] (", self.arguments, ")")
        printer.print_op_attributes(self.attributes)
        show(printer, " : (", self.arguments.types, ") -> (", self.outputs.types, ")")

    def verify_(self) -> None:
        if not reading.text(self, "callee"):
            raise VerifyException("the handler's name is empty; give one")


@define_op("rt.custom_call")
class CustomCallOp(irdl.IRDLOperation):
    """XLA's older spelling, which is read as `rt.call`."""

    @classmethod
    def parse(cls, parser: Parser) -> Operation:  # type: ignore[override]
        parser.parse_optional_keyword("direct")
        return CallOp.parse(parser)

    def verify_(self) -> None:
        raise VerifyException('in the generic syntax, write "rt.call"')


@define_op("rt.is_ok")
class IsOkOp(irdl.IRDLOperation):
    status = irdl.operand_def(StatusType)
    ok = irdl.result_def(i1)

    traits = irdl.traits_def(Pure())
    assembly_format = "$status attr-dict"


@define_op("rt.relayout")
class RelayoutOp(irdl.IRDLOperation):
    """The same tensor in another layout: a copy."""

    source = irdl.operand_def(TensorType)
    result = irdl.result_def(TensorType)
    traits = irdl.traits_def(Pure())
    assembly_format = f"$source {SOURCE_TO_RESULT}"

    def verify_(self) -> None:
        source, result = (with_layout(v.type, None) for v in (self.source, self.result))  # type: ignore[arg-type]
        expect("the result, but for its layout,", result, source)


@define_op("rt.bitcast")
class BitcastOp(irdl.IRDLOperation):
    """The same storage as a tensor of another shape. The operands give its dynamic sizes.

    What it means depends on both layouts, so both types have to state one.
    """

    source = irdl.operand_def(TensorType)
    sizes = irdl.var_operand_def(IndexType)
    result = irdl.result_def(TensorType)
    traits = irdl.traits_def(Pure())
    assembly_format = f"$source (`[` $sizes^ `]`)? {SOURCE_TO_RESULT}"

    def verify_(self) -> None:
        source, result = self.source.type, self.result.type
        expect("the element type", result.element_type, source.element_type)  # type: ignore[attr-defined]
        expect_dynamic_sizes(self.sizes, result)


@define_op("rt.closure")
class ClosureOp(irdl.IRDLOperation):
    """Its region as a function of one pointer, which may be called until this function returns."""

    code = irdl.result_def()
    environment = irdl.result_def()
    body = irdl.region_def("single_block")
    traits = irdl.traits_def(NoTerminator())


RT = DIALECT = Dialect("rt", [*buffers.OPS, *defined_ops(globals())], [*RT_TYPES, LayoutAttr])
