"""The `tensor` dialect. xDSL's lacks some ops, and has an older syntax for others."""

from typing import ClassVar

from xdsl import irdl
from xdsl.dialects.builtin import I64, ArrayAttr, IndexType, IntegerAttr, TensorType, UnitAttr
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.ir import Dialect
from xdsl.traits import IsTerminator, NoMemoryEffect, RecursiveMemoryEffect

from rt_types.dialects.common.definitions import define_op, defined_ops, variants
from rt_types.dialects.syntax.directives import INTEGERS, SOURCE_TO_RESULT, FromElements, Slice
from rt_types.dialects.tensor.checks import CHECKS
from rt_types.types.tensors import AnyTensorType

__all__ = ["CHECKS", "DIALECT"]


_ELEMENT = irdl.VarConstraint("E", irdl.AnyAttr())
_TENSOR = irdl.VarConstraint("T", TensorType.constr(_ELEMENT))
_INTO = "attr-dict `:` type($source) `into` type($result)"
_SIGNATURE = "attr-dict `:` functional-type(operands, results)"


def _mixed(name: str) -> str:
    return f"custom<DynamicIndexList>(${name}, $static_{name})"


_SLICE = f"`` {_mixed('offsets')} {_mixed('sizes')} {_mixed('strides')}"


class _TensorOp(irdl.IRDLOperation):
    traits = irdl.traits_def(NoMemoryEffect())
    custom_directives = (DynamicIndexList,)


@define_op("tensor.empty")
class EmptyOp(_TensorOp):
    sizes = irdl.var_operand_def(IndexType)
    result = irdl.result_def(TensorType)

    assembly_format = "`(` $sizes `)` attr-dict `:` type($result)"


@define_op("tensor.splat")
class SplatOp(_TensorOp):
    value = irdl.operand_def(_ELEMENT)
    sizes = irdl.var_operand_def(IndexType)
    result = irdl.result_def(_TENSOR)

    assembly_format = "$value (`[` $sizes^ `]`)? attr-dict `:` type($result)"


@define_op("tensor.from_elements")
class FromElementsOp(FromElements, _TensorOp):
    elements = irdl.var_operand_def(_ELEMENT)
    result = irdl.result_def(_TENSOR)

    RESULT: ClassVar = TensorType


@define_op("tensor.generate")
class GenerateOp(irdl.IRDLOperation):
    sizes = irdl.var_operand_def(IndexType)
    result = irdl.result_def(TensorType)
    body = irdl.region_def("single_block")

    traits = irdl.traits_def(RecursiveMemoryEffect())
    assembly_format = "$sizes $body attr-dict `:` type($result)"


@define_op("tensor.yield")
class YieldOp(irdl.IRDLOperation):
    value = irdl.operand_def()

    traits = irdl.traits_def(IsTerminator(), NoMemoryEffect())
    assembly_format = "$value attr-dict `:` type($value)"


@define_op("tensor.extract")
class ExtractOp(_TensorOp):
    source = irdl.operand_def(_TENSOR)
    indices = irdl.var_operand_def(IndexType)
    result = irdl.result_def(_ELEMENT)

    assembly_format = "$source `[` $indices `]` attr-dict `:` type($source)"


@define_op("tensor.insert")
class InsertOp(_TensorOp):
    value = irdl.operand_def(_ELEMENT)
    dest = irdl.operand_def(_TENSOR)
    indices = irdl.var_operand_def(IndexType)
    result = irdl.result_def(_TENSOR)

    assembly_format = "$value `into` $dest `[` $indices `]` attr-dict `:` type($dest)"


@define_op("tensor.dim")
class DimOp(_TensorOp):
    source = irdl.operand_def(AnyTensorType)
    axis = irdl.operand_def(IndexType)
    result = irdl.result_def(IndexType)

    assembly_format = "attr-dict $source `,` $axis `:` type($source)"


@define_op("tensor.rank")
class RankOp(_TensorOp):
    source = irdl.operand_def(AnyTensorType)
    result = irdl.result_def(IndexType)

    assembly_format = "$source attr-dict `:` type($source)"


class _Cast(_TensorOp):
    source = irdl.operand_def(AnyTensorType)
    result = irdl.result_def(AnyTensorType)

    assembly_format = f"$source {SOURCE_TO_RESULT}"


@define_op("tensor.extract_slice")
class ExtractSliceOp(Slice, _TensorOp):
    source = irdl.operand_def(TensorType)
    result = irdl.result_def(TensorType)

    assembly_format = f"$source {_SLICE} {SOURCE_TO_RESULT}"


class _InsertSlice(Slice):
    source = irdl.operand_def(TensorType)
    dest = irdl.operand_def(_TENSOR)

    assembly_format = (
        f"$source `into` $dest {_SLICE} attr-dict `:` type($source) `into` type($dest)"
    )


@define_op("tensor.insert_slice")
class InsertSliceOp(_InsertSlice, _TensorOp):
    result = irdl.result_def(_TENSOR)


class _Reassociating(_TensorOp):
    reassociation = irdl.prop_def(ArrayAttr[ArrayAttr[IntegerAttr[I64]]])
    result = irdl.result_def(TensorType)


@define_op("tensor.collapse_shape")
class CollapseShapeOp(_Reassociating):
    source = irdl.operand_def(TensorType)

    assembly_format = f"$source $reassociation {_INTO}"


@define_op("tensor.expand_shape")
class ExpandShapeOp(_Reassociating):
    source = irdl.operand_def(TensorType)
    output_shape = irdl.var_operand_def(IndexType)
    static_output_shape = irdl.prop_def(INTEGERS)

    assembly_format = f"$source $reassociation `output_shape` {_mixed('output_shape')} {_INTO}"


@define_op("tensor.reshape")
class ReshapeOp(_TensorOp):
    source = irdl.operand_def(AnyTensorType)
    shape = irdl.operand_def(TensorType)
    result = irdl.result_def(AnyTensorType)

    assembly_format = f"$source `(` $shape `)` {_SIGNATURE}"


@define_op("tensor.pad")
class PadOp(irdl.IRDLOperation):
    source = irdl.operand_def(TensorType)
    low = irdl.var_operand_def(IndexType)
    high = irdl.var_operand_def(IndexType)
    static_low = irdl.prop_def(INTEGERS)
    static_high = irdl.prop_def(INTEGERS)
    nofold = irdl.opt_prop_def(UnitAttr)
    result = irdl.result_def(TensorType)
    body = irdl.region_def("single_block")

    traits = irdl.traits_def(RecursiveMemoryEffect())
    irdl_options = (irdl.AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)
    assembly_format = (
        f"$source (`nofold` $nofold^)? `low` `` {_mixed('low')} `high` `` {_mixed('high')}"
        f" $body {SOURCE_TO_RESULT}"
    )


@define_op("tensor.concat")
class ConcatOp(_TensorOp):
    inputs = irdl.var_operand_def(TensorType)
    dim = irdl.prop_def(IntegerAttr[I64])
    result = irdl.result_def(TensorType)

    assembly_format = f"`dim` `(` $dim `)` $inputs {_SIGNATURE}"


@define_op("tensor.gather")
class GatherOp(_TensorOp):
    source = irdl.operand_def(TensorType)
    indices = irdl.operand_def(TensorType)
    gather_dims = irdl.prop_def(INTEGERS)
    unique = irdl.opt_prop_def(UnitAttr)
    result = irdl.result_def(TensorType)

    assembly_format = (
        "$source `[` $indices `]` `gather_dims` `(` $gather_dims `)`"
        f" (`unique` $unique^)? {_SIGNATURE}"
    )


@define_op("tensor.scatter")
class ScatterOp(_TensorOp):
    source = irdl.operand_def(TensorType)
    dest = irdl.operand_def(_TENSOR)
    indices = irdl.operand_def(TensorType)
    scatter_dims = irdl.prop_def(INTEGERS)
    unique = irdl.opt_prop_def(UnitAttr)
    result = irdl.result_def(_TENSOR)

    assembly_format = (
        "$source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)`"
        f" (`unique` $unique^)? {_SIGNATURE}"
    )


DIALECT = Dialect(
    "tensor",
    [
        *variants(_Cast, "tensor.bitcast", "tensor.cast"),
        *variants(_InsertSlice, "tensor.parallel_insert_slice"),
        *defined_ops(globals()),
    ],
)
