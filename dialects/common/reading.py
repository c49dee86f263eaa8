"""Reading an op's properties by name, which works on both xDSL's op classes and ours."""

from collections.abc import Iterable, Sequence
from typing import TypeVar, cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, FunctionType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Data, Operation, SSAValue
from xdsl.ir.affine import AffineMap

FUNCTIONS = ("func.func", "async.func")

_A = TypeVar("_A", bound=Attribute)


def get(op: Operation, name: str, kind: type[_A]) -> _A:
    attribute = op.get_attr_or_prop(name)
    assert isinstance(attribute, kind), f"{op.name} needs the property '{name}'"
    return attribute


def type_of(value: SSAValue, kind: type[_A]) -> _A:
    assert isinstance(value.type, kind), f"expected a {kind.name}, got {value.type}"
    return value.type


def has(op: Operation, name: str) -> bool:
    return op.get_attr_or_prop(name) is not None


def integer(op: Operation, name: str, default: int = 0) -> int:
    attribute = op.get_attr_or_prop(name)
    return attribute.value.data if isinstance(attribute, IntegerAttr) else default


def integers(op: Operation, name: str) -> tuple[int, ...]:
    return integers_in(get(op, name, Attribute))


def integers_in(attribute: Attribute) -> tuple[int, ...]:
    """The numbers of `array<i64: 1, 2>`, `[1, 2]` or `dense<[1, 2]>`."""
    if isinstance(attribute, ArrayAttr):
        return tuple(cast(IntegerAttr, item).value.data for item in attribute.data)
    return cast("DenseArrayBase[IntegerType]", attribute).get_values()


def groups(op: Operation) -> list[tuple[int, ...]]:
    """The reassociation of a collapse or an expansion."""
    return [integers_in(group) for group in get(op, "reassociation", ArrayAttr).data]


def text(op: Operation, name: str) -> str:
    """A string, or the name in a symbol reference."""
    attribute = op.get_attr_or_prop(name)
    if isinstance(attribute, builtin.SymbolRefAttr):
        return str(attribute.string_value())
    return get(op, name, builtin.StringAttr).data


def keyword(op: Operation, name: str, default: str = "") -> str:
    """The word in an attribute such as `#vector.kind<add>`."""
    attribute = op.get_attr_or_prop(name)
    return str(attribute.data) if isinstance(attribute, Data) else default


def affine_map(op: Operation, name: str = "map") -> AffineMap:
    return get(op, name, builtin.AffineMapAttr).data


def indexing_maps(op: Operation) -> tuple[AffineMap, ...]:
    return tuple(item.data for item in get(op, "indexing_maps", ArrayAttr).data)


def iterator_types(op: Operation) -> tuple[str, ...]:
    """`parallel` or `reduction`, for each loop."""
    return tuple(str(item.data) for item in get(op, "iterator_types", ArrayAttr).data)


def segments(op: Operation) -> list[Sequence[SSAValue]]:
    """The operands, in the groups that `operandSegmentSizes` gives."""
    return split(op.operands, integers(op, "operandSegmentSizes"))


def split(values: Sequence[SSAValue], counts: Iterable[int]) -> list[Sequence[SSAValue]]:
    remaining = iter(values)
    return [[next(remaining) for _ in range(count)] for count in counts]


def mixed(static: Iterable[int], dynamic: Iterable[SSAValue]) -> list[int | SSAValue]:
    """Fill each `?` of `static` with the next dynamic value."""
    remaining = iter(dynamic)
    return [next(remaining) if number == builtin.DYNAMIC_INDEX else number for number in static]


def slice_operands(op: Operation) -> list[list[int | SSAValue]]:
    """The offsets, sizes and strides of a subview, a slice or a `reinterpret_cast`."""
    names = ("static_offsets", "static_sizes", "static_strides")
    dynamic = segments(op)[-3:]
    return [mixed(integers(op, name), values) for name, values in zip(names, dynamic, strict=True)]


def constant_integer(value: SSAValue) -> int | None:
    """The value of an integer constant, read as signed."""
    op = value.owner
    if isinstance(op, Operation) and op.name == "arith.constant":
        attribute = op.properties["value"]
        if isinstance(attribute, IntegerAttr):
            return attribute.value.data
    return None


def call_type(op: Operation) -> FunctionType:
    """The type that a direct call gives its callee."""
    return FunctionType.from_lists(op.operand_types, op.result_types)
