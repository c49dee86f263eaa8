"""The `tensor` dialect. xDSL's lacks some ops, and has an older syntax for others."""

from typing import ClassVar

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.ir import Dialect
from xdsl.irdl import (
    AnyAttr,
    AttrSizedOperandSegments,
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
)
from xdsl.traits import IsTerminator, NoMemoryEffect, RecursiveMemoryEffect

from rt_types.dialects.common.definitions import ops_in, variants
from rt_types.dialects.syntax.directives import SOURCE_TO_RESULT, FromElements
from rt_types.dialects.tensor.checks import CHECKS
from rt_types.types.tensors import AnyTensorType

__all__ = ["CHECKS", "DIALECT"]


_INTEGERS = DenseArrayBase.constr(i64)
_INTO = "attr-dict `:` type($source) `into` type($result)"
_SIGNATURE = "attr-dict `:` functional-type(operands, results)"


def _mixed(name: str) -> str:
    return f"custom<DynamicIndexList>(${name}, $static_{name})"


_SLICE = f"`` {_mixed('offsets')} {_mixed('sizes')} {_mixed('strides')}"


class _TensorOp(IRDLOperation):
    ELEMENT: ClassVar = VarConstraint("E", AnyAttr())
    TENSOR: ClassVar = VarConstraint("T", TensorType.constr(ELEMENT))

    traits = traits_def(NoMemoryEffect())
    custom_directives = (DynamicIndexList,)


@irdl_op_definition
class EmptyOp(_TensorOp):
    name = "tensor.empty"

    sizes = var_operand_def(IndexType)
    result = result_def(TensorType)

    assembly_format = "`(` $sizes `)` attr-dict `:` type($result)"


@irdl_op_definition
class SplatOp(_TensorOp):
    name = "tensor.splat"

    value = operand_def(_TensorOp.ELEMENT)
    sizes = var_operand_def(IndexType)
    result = result_def(_TensorOp.TENSOR)

    assembly_format = "$value (`[` $sizes^ `]`)? attr-dict `:` type($result)"


@irdl_op_definition
class FromElementsOp(FromElements, _TensorOp):
    name = "tensor.from_elements"

    elements = var_operand_def(_TensorOp.ELEMENT)
    result = result_def(_TensorOp.TENSOR)

    RESULT: ClassVar = TensorType


@irdl_op_definition
class GenerateOp(IRDLOperation):
    name = "tensor.generate"

    sizes = var_operand_def(IndexType)
    result = result_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())
    assembly_format = "$sizes $body attr-dict `:` type($result)"


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "tensor.yield"

    value = operand_def()

    traits = traits_def(IsTerminator(), NoMemoryEffect())
    assembly_format = "$value attr-dict `:` type($value)"


@irdl_op_definition
class ExtractOp(_TensorOp):
    name = "tensor.extract"

    source = operand_def(_TensorOp.TENSOR)
    indices = var_operand_def(IndexType)
    result = result_def(_TensorOp.ELEMENT)

    assembly_format = "$source `[` $indices `]` attr-dict `:` type($source)"


@irdl_op_definition
class InsertOp(_TensorOp):
    name = "tensor.insert"

    value = operand_def(_TensorOp.ELEMENT)
    dest = operand_def(_TensorOp.TENSOR)
    indices = var_operand_def(IndexType)
    result = result_def(_TensorOp.TENSOR)

    assembly_format = "$value `into` $dest `[` $indices `]` attr-dict `:` type($dest)"


@irdl_op_definition
class DimOp(_TensorOp):
    name = "tensor.dim"

    source = operand_def(AnyTensorType)
    axis = operand_def(IndexType)
    result = result_def(IndexType)

    assembly_format = "attr-dict $source `,` $axis `:` type($source)"


@irdl_op_definition
class RankOp(_TensorOp):
    name = "tensor.rank"

    source = operand_def(AnyTensorType)
    result = result_def(IndexType)

    assembly_format = "$source attr-dict `:` type($source)"


class _Cast(_TensorOp):
    source = operand_def(AnyTensorType)
    result = result_def(AnyTensorType)

    assembly_format = f"$source {SOURCE_TO_RESULT}"


class _Slice(IRDLOperation):
    static_offsets = prop_def(_INTEGERS)
    static_sizes = prop_def(_INTEGERS)
    static_strides = prop_def(_INTEGERS)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)


@irdl_op_definition
class ExtractSliceOp(_Slice, _TensorOp):
    name = "tensor.extract_slice"

    source = operand_def(TensorType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    result = result_def(TensorType)

    assembly_format = f"$source {_SLICE} {SOURCE_TO_RESULT}"


class _InsertSlice(_Slice):
    source = operand_def(TensorType)
    dest = operand_def(_TensorOp.TENSOR)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)

    assembly_format = (
        f"$source `into` $dest {_SLICE} attr-dict `:` type($source) `into` type($dest)"
    )


@irdl_op_definition
class InsertSliceOp(_InsertSlice, _TensorOp):
    name = "tensor.insert_slice"

    result = result_def(_TensorOp.TENSOR)


class _Regroup(_TensorOp):
    reassociation = prop_def(ArrayAttr[ArrayAttr[IntegerAttr[I64]]])
    result = result_def(TensorType)


@irdl_op_definition
class CollapseShapeOp(_Regroup):
    name = "tensor.collapse_shape"

    source = operand_def(TensorType)

    assembly_format = f"$source $reassociation {_INTO}"


@irdl_op_definition
class ExpandShapeOp(_Regroup):
    name = "tensor.expand_shape"

    source = operand_def(TensorType)
    output_shape = var_operand_def(IndexType)
    static_output_shape = prop_def(_INTEGERS)

    assembly_format = f"$source $reassociation `output_shape` {_mixed('output_shape')} {_INTO}"


@irdl_op_definition
class ReshapeOp(_TensorOp):
    name = "tensor.reshape"

    source = operand_def(AnyTensorType)
    shape = operand_def(TensorType)
    result = result_def(AnyTensorType)

    assembly_format = f"$source `(` $shape `)` {_SIGNATURE}"


@irdl_op_definition
class PadOp(IRDLOperation):
    name = "tensor.pad"

    source = operand_def(TensorType)
    low = var_operand_def(IndexType)
    high = var_operand_def(IndexType)
    static_low = prop_def(_INTEGERS)
    static_high = prop_def(_INTEGERS)
    nofold = opt_prop_def(UnitAttr)
    result = result_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)
    assembly_format = (
        f"$source (`nofold` $nofold^)? `low` `` {_mixed('low')} `high` `` {_mixed('high')}"
        f" $body {SOURCE_TO_RESULT}"
    )


@irdl_op_definition
class ConcatOp(_TensorOp):
    name = "tensor.concat"

    inputs = var_operand_def(TensorType)
    dim = prop_def(IntegerAttr[I64])
    result = result_def(TensorType)

    assembly_format = f"`dim` `(` $dim `)` $inputs {_SIGNATURE}"


@irdl_op_definition
class GatherOp(_TensorOp):
    name = "tensor.gather"

    source = operand_def(TensorType)
    indices = operand_def(TensorType)
    gather_dims = prop_def(_INTEGERS)
    unique = opt_prop_def(UnitAttr)
    result = result_def(TensorType)

    assembly_format = (
        "$source `[` $indices `]` `gather_dims` `(` $gather_dims `)`"
        f" (`unique` $unique^)? {_SIGNATURE}"
    )


@irdl_op_definition
class ScatterOp(_TensorOp):
    name = "tensor.scatter"

    source = operand_def(TensorType)
    dest = operand_def(_TensorOp.TENSOR)
    indices = operand_def(TensorType)
    scatter_dims = prop_def(_INTEGERS)
    unique = opt_prop_def(UnitAttr)
    result = result_def(_TensorOp.TENSOR)

    assembly_format = (
        "$source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)`"
        f" (`unique` $unique^)? {_SIGNATURE}"
    )


DIALECT = Dialect(
    "tensor",
    [
        *variants(_Cast, "tensor.bitcast", "tensor.cast"),
        *variants(_InsertSlice, "tensor.parallel_insert_slice"),
        *ops_in(globals()),
    ],
)
