"""The `bufferization` dialect, which converts between tensors and memrefs."""

from typing import Self

from xdsl.dialects.builtin import (
    ContainerType,
    IndexType,
    MemRefType,
    ShapedType,
    TensorType,
    UnitAttr,
    UnrankedMemRefType,
    UnrankedTensorType,
    i1,
)
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, ops_in
from rt_types.dialects.common.rules import expect
from rt_types.dialects.memref.checks import CHECKS as MEMREF_CHECKS
from rt_types.dialects.syntax.directives import (
    SOURCE_TO_RESULT,
    parse_optional_typed_operands,
    print_remaining,
    show,
)
from rt_types.dialects.tensor.checks import expect_compatible_shapes, expect_dynamic_sizes, sizes_of

_TENSOR = base(TensorType) | base(UnrankedTensorType)
_MEMREF = base(MemRefType) | base(UnrankedMemRefType)
_ALLOCATED = VarConstraint("T", base(TensorType))
_FLAGS = "(`restrict` $restrict^)? (`writable` $writable^)?"


@irdl_op_definition
class ToTensorOp(IRDLOperation):
    name = "bufferization.to_tensor"

    source = operand_def(_MEMREF)
    result = result_def(_TENSOR)
    restrict = opt_prop_def(UnitAttr)
    writable = opt_prop_def(UnitAttr)

    assembly_format = f"$source {_FLAGS} {SOURCE_TO_RESULT}"


@irdl_op_definition
class ToBufferOp(IRDLOperation):
    name = "bufferization.to_buffer"

    source = operand_def(_TENSOR)
    result = result_def(_MEMREF)
    read_only = opt_prop_def(UnitAttr)

    assembly_format = f"$source (`read_only` $read_only^)? {SOURCE_TO_RESULT}"


@irdl_op_definition
class AllocTensorOp(IRDLOperation):
    name = "bufferization.alloc_tensor"

    sizes = var_operand_def(IndexType)
    copy = opt_operand_def(_ALLOCATED)
    size_hint = opt_operand_def(IndexType)
    result = result_def(_ALLOCATED)
    memory_space = opt_prop_def(Attribute)

    irdl_options = (AttrSizedOperandSegments(as_property=True), ParsePropInAttrDict())
    assembly_format = (
        "`(` $sizes `)` (`copy` `(` $copy^ `)`)? (`size_hint` `=` $size_hint^)?"
        " attr-dict `:` type($result)"
    )


@irdl_op_definition
class CloneOp(IRDLOperation):
    name = "bufferization.clone"

    source = operand_def(_MEMREF)
    result = result_def(_MEMREF)

    assembly_format = f"$source {SOURCE_TO_RESULT}"


@irdl_op_definition
class DeallocOp(IRDLOperation):
    name = "bufferization.dealloc"

    memrefs = var_operand_def(_MEMREF)
    conditions = var_operand_def(i1)
    retained = var_operand_def(_MEMREF)
    owned = var_result_def(i1)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        memrefs, flags = parse_optional_typed_operands(parser), []
        if memrefs:
            parser.parse_keyword("if")
            flags = [parser.resolve_operand(flag, i1) for flag in parser.parse_op_args_list()]
        retains = parser.parse_optional_keyword("retain")
        retained = parse_optional_typed_operands(parser) if retains else ()
        return cls.build(
            operands=[memrefs, flags, retained],
            result_types=[[i1] * len(retained)],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        if self.memrefs:
            show(printer, " (", self.memrefs, " : ", self.memrefs.types, ")")
            show(printer, " if (", self.conditions, ")")
        if self.retained:
            show(printer, " retain (", self.retained, " : ", self.retained.types, ")")
        print_remaining(printer, self)


@irdl_op_definition
class DeallocTensorOp(IRDLOperation):
    name = "bufferization.dealloc_tensor"

    tensor = operand_def(_TENSOR)

    assembly_format = "$tensor attr-dict `:` type($tensor)"


@irdl_op_definition
class MaterializeInDestinationOp(IRDLOperation):
    name = "bufferization.materialize_in_destination"

    source = operand_def(_TENSOR)
    dest = operand_def(_TENSOR | _MEMREF)
    result = opt_result_def(_TENSOR)
    restrict = opt_prop_def(UnitAttr)
    writable = opt_prop_def(UnitAttr)

    assembly_format = (
        f"$source `in` {_FLAGS} $dest attr-dict `:` functional-type(operands, results)"
    )


def _expect_alike(source: Attribute, target: Attribute) -> None:
    """Both have the same elements, and the same rank or none."""
    assert isinstance(source, ContainerType)
    assert isinstance(target, ContainerType)
    expect("the element type", target.get_element_type(), source.get_element_type())
    if isinstance(source, ShapedType) != isinstance(target, ShapedType):
        raise VerifyException(f"{source} and {target} must both have a rank, or neither")


def _check_conversion(op: Operation) -> None:
    source, result = op.operand_types[0], op.result_types[0]
    _expect_alike(source, result)
    if isinstance(source, ShapedType):
        expect("the sizes of the result", sizes_of(result), sizes_of(source))


def _check_alloc_tensor(op: Operation) -> None:
    sizes, copy, _ = reading.segments(op)
    if not copy:
        expect_dynamic_sizes(sizes, op.result_types[0])
    elif sizes:
        raise VerifyException("a copy has the sizes of its source; give none")


def _check_dealloc(op: Operation) -> None:
    memrefs, conditions, retained = reading.segments(op)
    expect("the number of conditions", len(conditions), len(memrefs))
    expect("the number of results", len(op.results), len(retained))


def _check_materialize(op: Operation) -> None:
    source, dest = op.operand_types
    _expect_alike(source, dest)
    expect_compatible_shapes(source, dest)
    is_memref = _MEMREF.verifies(dest)
    expect("the results", list(op.result_types), [] if is_memref else [dest])
    if reading.has(op, "writable") != is_memref or reading.has(op, "restrict") > is_memref:
        raise VerifyException("a memref must be 'writable'; a tensor is not that, nor 'restrict'")


CHECKS: dict[str, Check] = {
    "bufferization.alloc_tensor": _check_alloc_tensor,
    "bufferization.clone": MEMREF_CHECKS["memref.cast"],
    "bufferization.dealloc": _check_dealloc,
    "bufferization.materialize_in_destination": _check_materialize,
    "bufferization.to_buffer": _check_conversion,
    "bufferization.to_tensor": _check_conversion,
}

DIALECT = Dialect("bufferization", ops_in(globals()))
