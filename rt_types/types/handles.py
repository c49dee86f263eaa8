"""The types whose values are pointers to something that the runtime owns."""

from collections.abc import Sequence

from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser


@irdl_attr_definition
class AsyncTokenType(ParametrizedAttribute, TypeAttribute):
    """`!async.token`: tells that a task has finished."""

    name = "async.token"


@irdl_attr_definition
class AsyncValueType(ParametrizedAttribute, TypeAttribute):
    """`!async.value<T>`: a value of type `T` that a task will deliver."""

    name = "async.value"

    value_type: TypeAttribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return (parser.parse_type(),)


@irdl_attr_definition
class KernelContextType(ParametrizedAttribute, TypeAttribute):
    """`!rt.kernel_context`: the state of one call, which holds its failure and its allocations."""

    name = "rt.kernel_context"
