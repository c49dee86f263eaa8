"""Types and verification for the elementwise ops of `arith` and `math`."""

from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, UnrankedTensorType, VectorType
from xdsl.ir import Attribute, Block, Dialect, Operation
from xdsl.irdl import AnyAttr, IRDLOperation, OpDef, OperandDef, RangeOf, ResultDef, VarConstraint
from xdsl.utils.exceptions import VerifyException

from rt_types.types.tensors import stated_layout, with_layout


def element_type(type: Attribute) -> Attribute:
    if isinstance(type, VectorType | TensorType | UnrankedTensorType):
        return cast(Attribute, type.element_type)
    return type


def with_element_type(type: Attribute, element: Attribute) -> Attribute:
    """The type of the same shape that holds `element`s."""
    if isinstance(type, VectorType):
        return VectorType(element, type.shape, type.scalable_dims)
    if isinstance(type, TensorType):
        kept = type if element == type.element_type else _unpacked(type)
        return TensorType(element, type.shape, kept.encoding)
    return UnrankedTensorType(element) if isinstance(type, UnrankedTensorType) else element


def _unpacked(type: TensorType) -> TensorType:
    """Drop the element width `E(n)` from the layout, since it is valid for one element type only."""
    layout = stated_layout(type)
    return with_layout(type, layout.replace(element_size_in_bits=0)) if layout else type


def have_same_shape(first: Attribute, other: Attribute) -> bool:
    """Tensors also have the same layout, but for its packing."""
    if isinstance(first, TensorType) and isinstance(other, TensorType):
        first, other = _unpacked(first), _unpacked(other)
    return with_element_type(first, element_type(other)) == other


def check_same_shape(op: Operation) -> None:
    first, *others = (*op.operand_types, *op.result_types)
    for other in others:
        if not have_same_shape(first, other):
            raise VerifyException(f"{first} and {other} must have the same shape")


_Definition = TypeVar("_Definition", OperandDef, ResultDef)


def taking_unranked(dialect: Dialect) -> Dialect:
    """Accept unranked tensors, as upstream does. xDSL's constraints refuse them."""
    ops = [
        op if op.name == "arith.constant" else _accepting_unranked(op) for op in dialect.operations
    ]
    return Dialect(dialect.name, ops, list(dialect.attributes))


def _without_type_limits(definition: _Definition) -> _Definition:
    """Keep only which types must be equal, since the parser infers types from that."""
    loose, each = copy(definition), getattr(definition.constr, "constraint", None)
    if isinstance(each, RangeOf) and not each.constr.can_infer(set()):
        name = each.constr.name if isinstance(each.constr, VarConstraint) else None
        loose.constr = RangeOf(VarConstraint(name, AnyAttr()) if name else AnyAttr()).of_length(1)
    return loose


def _as_rank_1(type: Attribute) -> Attribute:
    if isinstance(type, UnrankedTensorType):
        return TensorType(type.element_type, [DYNAMIC_INDEX])
    return type


def _accepting_unranked(strict: Any) -> type[Operation]:
    """An op on unranked tensors is valid where the same op on tensors of rank 1 is."""

    @cache
    def get_irdl_definition() -> OpDef:
        original: OpDef = strict.get_irdl_definition()
        return replace(
            original,
            operands=[(name, _without_type_limits(operand)) for name, operand in original.operands],
            results=[(name, _without_type_limits(result)) for name, result in original.results],
        )

    def verify_(op: IRDLOperation) -> None:
        types = (*op.operand_types, *op.result_types)
        unranked = sum(isinstance(type, UnrankedTensorType) for type in types)
        if unranked and any(isinstance(type, TensorType) for type in types):
            raise VerifyException("its tensors must all have a rank, or none of them")
        if unranked:
            op = strict.create(
                operands=Block(arg_types=map(_as_rank_1, op.operand_types)).args,
                result_types=[*map(_as_rank_1, op.result_types)],
                properties=dict(op.properties),
            )
        strict.verify_(op)

    members = {"get_irdl_definition": staticmethod(get_irdl_definition), "verify_": verify_}
    return type(strict.__name__, (strict,), members)
