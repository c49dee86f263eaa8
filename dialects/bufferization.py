"""The `bufferization` dialect, which converts between tensors and memrefs."""

from typing import Self

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.builtin import ContainerType, IndexType, ShapedType, TensorType, UnitAttr, i1
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, define_op, defined_ops
from rt_types.dialects.common.rules import expect
from rt_types.dialects.memref import view_checks
from rt_types.dialects.syntax import directives
from rt_types.dialects.syntax.directives import SOURCE_TO_RESULT, print_remaining, show
from rt_types.dialects.tensor.checks import expect_compatible_shapes, expect_dynamic_sizes, sizes_of

_TENSOR = irdl.base(TensorType) | irdl.base(builtin.UnrankedTensorType)
_MEMREF = irdl.base(builtin.MemRefType) | irdl.base(builtin.UnrankedMemRefType)
_ALLOCATED = irdl.VarConstraint("T", irdl.base(TensorType))
_FLAGS = "(`restrict` $restrict^)? (`writable` $writable^)?"


@define_op("bufferization.to_tensor")
class ToTensorOp(irdl.IRDLOperation):
    source = irdl.operand_def(_MEMREF)
    result = irdl.result_def(_TENSOR)
    restrict = irdl.opt_prop_def(UnitAttr)
    writable = irdl.opt_prop_def(UnitAttr)

    assembly_format = f"$source {_FLAGS} {SOURCE_TO_RESULT}"


@define_op("bufferization.to_buffer")
class ToBufferOp(irdl.IRDLOperation):
    source = irdl.operand_def(_TENSOR)
    result = irdl.result_def(_MEMREF)
    read_only = irdl.opt_prop_def(UnitAttr)

    assembly_format = f"$source (`read_only` $read_only^)? {SOURCE_TO_RESULT}"


@define_op("bufferization.alloc_tensor")
class AllocTensorOp(irdl.IRDLOperation):
    sizes = irdl.var_operand_def(IndexType)
    copy = irdl.opt_operand_def(_ALLOCATED)
    size_hint = irdl.opt_operand_def(IndexType)
    result = irdl.result_def(_ALLOCATED)
    memory_space = irdl.opt_prop_def(Attribute)

    irdl_options = (irdl.AttrSizedOperandSegments(as_property=True), irdl.ParsePropInAttrDict())
    assembly_format = (
        "`(` $sizes `)` (`copy` `(` $copy^ `)`)? (`size_hint` `=` $size_hint^)?"
        " attr-dict `:` type($result)"
    )


@define_op("bufferization.clone")
class CloneOp(irdl.IRDLOperation):
    source = irdl.operand_def(_MEMREF)
    result = irdl.result_def(_MEMREF)

    assembly_format = f"$source {SOURCE_TO_RESULT}"


@define_op("bufferization.dealloc")
class DeallocOp(irdl.IRDLOperation):
    memrefs = irdl.var_operand_def(_MEMREF)
    conditions = irdl.var_operand_def(i1)
    retained = irdl.var_operand_def(_MEMREF)
    owned = irdl.var_result_def(i1)

    irdl_options = (irdl.AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        memrefs, flags = directives.parse_optional_typed_operands(parser), []
        if memrefs:
            parser.parse_keyword("if")
            flags = [parser.resolve_operand(flag, i1) for flag in parser.parse_op_args_list()]
        retains = parser.parse_optional_keyword("retain")
        retained = directives.parse_optional_typed_operands(parser) if retains else ()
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


@define_op("bufferization.dealloc_tensor")
class DeallocTensorOp(irdl.IRDLOperation):
    tensor = irdl.operand_def(_TENSOR)

    assembly_format = "$tensor attr-dict `:` type($tensor)"


@define_op("bufferization.materialize_in_destination")
class MaterializeInDestinationOp(irdl.IRDLOperation):
    source = irdl.operand_def(_TENSOR)
    dest = irdl.operand_def(_TENSOR | _MEMREF)
    result = irdl.opt_result_def(_TENSOR)
    restrict = irdl.opt_prop_def(UnitAttr)
    writable = irdl.opt_prop_def(UnitAttr)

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
    "bufferization.clone": view_checks.CHECKS["memref.cast"],
    "bufferization.dealloc": _check_dealloc,
    "bufferization.materialize_in_destination": _check_materialize,
    "bufferization.to_buffer": _check_conversion,
    "bufferization.to_tensor": _check_conversion,
}

DIALECT = Dialect("bufferization", defined_ops(globals()))
