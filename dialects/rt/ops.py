"""The `rt` dialect: how a kernel reaches the context of its call."""

from string import Formatter
from typing import Self

from xdsl.dialects.builtin import (
    I32,
    FlatSymbolRefAttrConstr,
    IndexType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
    i1,
)
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import (
    IRDLOperation,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure, SymbolTable
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import ops_in
from rt_types.dialects.common.reading import FUNCTIONS
from rt_types.dialects.common.rules import expect
from rt_types.dialects.func import is_declaration
from rt_types.dialects.rt import buffers
from rt_types.dialects.syntax.directives import SOURCE_TO_RESULT, show
from rt_types.dialects.tensor.checks import expect_dynamic_sizes
from rt_types.types import KernelContextType, LayoutAttr
from rt_types.types.handles import ExecutionContextType, StatusType
from rt_types.types.tensors import with_layout

MAX_CHECK_VALUES = 4


@irdl_op_definition
class ContextOp(IRDLOperation):
    """The context of the running call, in a function that does not take it as an argument yet."""

    name = "rt.context"

    context = result_def(KernelContextType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict"


@irdl_op_definition
class CheckOp(IRDLOperation):
    """Like `cf.assert`, but each `{}` in the message shows the next of some integers.

    A brace of the message's own is doubled, as for Python's `str.format`.
    """

    name = "rt.check"

    condition = operand_def(i1)
    values = var_operand_def(base(IntegerType) | base(IndexType))
    message = prop_def(StringAttr)

    assembly_format = "$condition `,` $message (`,` $values^ `:` type($values))? attr-dict"

    def verify_(self) -> None:
        marks = sum(field is not None for _, field, _, _ in Formatter().parse(self.message.data))
        if not len(self.values) == marks <= MAX_CHECK_VALUES:
            raise VerifyException(
                f"expected a value for each '{{}}', and at most {MAX_CHECK_VALUES}; "
                f"got {len(self.values)} for {marks}"
            )


@irdl_op_definition
class ExportOp(IRDLOperation):
    """Makes a function public."""

    name = "rt.export"

    function_ref = prop_def(FlatSymbolRefAttrConstr)
    ordinal = opt_prop_def(IntegerAttr[I32])

    assembly_format = "$function_ref (`ordinal` $ordinal^)? attr-dict"

    def verify_(self) -> None:
        module = self.parent_op()
        if not isinstance(module, ModuleOp):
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


@irdl_op_definition
class SetOutputOp(IRDLOperation):
    """Gives a result of the enclosing function. The last value that is set wins."""

    name = "rt.set_output"

    context = operand_def(KernelContextType)
    value = operand_def()
    index = prop_def(IntegerAttr[IndexType])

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


@irdl_op_definition
class SetErrorOp(IRDLOperation):
    """Fails the call. Nothing after it runs."""

    name = "rt.set_error"

    context = operand_def(KernelContextType)
    error = prop_def(StringAttr)

    assembly_format = "$context `,` $error attr-dict"


@irdl_op_definition
class CallOp(IRDLOperation):
    """Calls a handler by its name. The discardable attributes are passed to it."""

    name = "rt.call"

    context = operand_def(KernelContextType)
    arguments = var_operand_def()
    status = result_def(StatusType)
    outputs = var_result_def()
    callee = prop_def(StringAttr)
    dynamic = opt_prop_def(UnitAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if parser.parse_optional_keyword("dynamic"):
            properties["dynamic"] = UnitAttr()
        start, context = parser.pos, parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            properties["callee"] = StringAttr(parser.parse_str_literal())
        arguments, attributes = parser.parse_op_args_list(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        return cls.create(
            operands=[
                parser.resolve_operand(context, KernelContextType()),
                *parser.resolve_operands(arguments, type.inputs.data, start),
            ],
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


@irdl_op_definition
class CustomCallOp(IRDLOperation):
    """XLA's older spelling, which is read as `rt.call`."""

    name = "rt.custom_call"

    @classmethod
    def parse(cls, parser: Parser) -> Operation:  # type: ignore[override]
        parser.parse_optional_keyword("direct")
        return CallOp.parse(parser)

    def verify_(self) -> None:
        raise VerifyException('in the generic syntax, write "rt.call"')


@irdl_op_definition
class IsOkOp(IRDLOperation):
    name = "rt.is_ok"

    status = operand_def(StatusType)
    ok = result_def(i1)

    traits = traits_def(Pure())
    assembly_format = "$status attr-dict"


@irdl_op_definition
class RelayoutOp(IRDLOperation):
    """The same tensor in another layout: a copy."""

    name = "rt.relayout"
    source = operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = f"$source {SOURCE_TO_RESULT}"

    def verify_(self) -> None:
        source, result = (with_layout(v.type, None) for v in (self.source, self.result))  # type: ignore[arg-type]
        expect("the result, but for its layout,", result, source)


@irdl_op_definition
class BitcastOp(IRDLOperation):
    """The same storage as a tensor of another shape. The operands give its dynamic sizes.

    What it means depends on both layouts, so both types have to state one.
    """

    name = "rt.bitcast"
    source = operand_def(TensorType)
    sizes = var_operand_def(IndexType)
    result = result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = f"$source (`[` $sizes^ `]`)? {SOURCE_TO_RESULT}"

    def verify_(self) -> None:
        source, result = self.source.type, self.result.type
        expect("the element type", result.element_type, source.element_type)  # type: ignore[attr-defined]
        expect_dynamic_sizes(self.sizes, result)


RT = DIALECT = Dialect(
    "rt",
    [
        *buffers.OPS,
        *ops_in(globals()),
    ],
    [ExecutionContextType, KernelContextType, LayoutAttr, StatusType],
)
