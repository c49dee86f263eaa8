"""The types whose values are pointers to something that the runtime owns."""

from collections.abc import Sequence
from typing import TypeAlias

from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser


class PlainType(ParametrizedAttribute, TypeAttribute):
    """A type without parameters."""

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        start = parser.pos
        if parser.parse_optional_punctuation("<"):
            parser.raise_error(f"!{cls.name} takes no parameters", start)
        return ()


@irdl_attr_definition
class AsyncTokenType(PlainType):
    """`!async.token`: signals that a task has finished."""

    name = "async.token"


@irdl_attr_definition
class AsyncValueType(ParametrizedAttribute, TypeAttribute):
    """`!async.value<T>`: a value of type `T` that a task will produce."""

    name = "async.value"

    value_type: TypeAttribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return (parser.parse_type(),)


@irdl_attr_definition
class AsyncGroupType(PlainType):
    """`!async.group`: tokens and values that are awaited together."""

    name = "async.group"


AwaitableType: TypeAlias = AsyncTokenType | AsyncValueType
AsyncHandleType: TypeAlias = AwaitableType | AsyncGroupType


def content_of(type: Attribute) -> Attribute:
    """What an async value holds. Any other type stays as it is."""
    return type.value_type if isinstance(type, AsyncValueType) else type


@irdl_attr_definition
class KernelContextType(PlainType):
    """`!rt.kernel_context`: the state of one call, which holds its failure and its allocations."""

    name = "rt.kernel_context"


@irdl_attr_definition
class ExecutionContextType(PlainType):
    """XLA's later spelling, which is read as `!rt.kernel_context`."""

    name = "rt.execution_context"

    @classmethod
    def new(cls, params: Sequence[Attribute]) -> KernelContextType:  # type: ignore[override]
        return KernelContextType()


@irdl_attr_definition
class StatusType(PlainType):
    """`!rt.status`: whether a custom call has succeeded."""

    name = "rt.status"


ASYNC_TYPES: list[type[Attribute]] = [AsyncGroupType, AsyncTokenType, AsyncValueType]
RT_TYPES: list[type[Attribute]] = [ExecutionContextType, KernelContextType, StatusType]
