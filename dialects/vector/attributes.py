"""The attributes of `vector` ops, and the result and mask types that those ops infer."""

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, FixedBitwidthType, VectorType, i1
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser

from rt_types.dialects.common import reading
from rt_types.types.keywords import KeywordAttr

INTEGER_KINDS = ("add", "mul", "minui", "minsi", "maxui", "maxsi", "and", "or", "xor")
FLOAT_KINDS = ("add", "mul", "minnumf", "maxnumf", "minimumf", "maximumf")


class _Keyword(KeywordAttr):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        """Where an op's syntax has `<add>`, `#vector.kind<add>` or an alias will do too."""
        if isinstance(whole := parser.parse_optional_attribute(), cls):
            return whole.data
        if whole is not None:
            parser.raise_error(f"expected one of {', '.join(cls.WORDS)}")
        return super().parse_parameter(parser)


@irdl_attr_definition
class KindAttr(_Keyword):
    name = "vector.kind"

    WORDS = tuple(dict.fromkeys(INTEGER_KINDS + FLOAT_KINDS))


@irdl_attr_definition
class IteratorAttr(_Keyword):
    name = "vector.iterator_type"

    WORDS = ("parallel", "reduction")


@irdl_attr_definition
class PunctuationAttr(_Keyword):
    name = "vector.punctuation"

    WORDS = ("no_punctuation", "newline", "comma", "open", "close")


def kind(op: Operation) -> str:
    """How a reduction, a product or a scan combines two elements."""
    return reading.keyword(op, "kind", "add")


def punctuation(op: Operation) -> str:
    return reading.keyword(op, "punctuation", "newline")


def permutation_map(transfer: Operation) -> AffineMap:
    return reading.affine_map(transfer, "permutation_map")


def axes(map: AffineMap) -> list[int | None]:
    """The dimension that each result of `map` is; None where it is anything else."""
    return [expr.position if isinstance(expr, AffineDimExpr) else None for expr in map.results]


class Extent(NamedTuple):
    """The length of one axis. If it is scalable, that is `size` times `vector.vscale`."""

    size: int
    scalable: bool = False


def extents(type: Attribute) -> list[Extent]:
    """A scalar has none."""
    if not isinstance(type, VectorType):
        return []
    return list(map(Extent, type.get_shape(), type.get_scalable_dims()))


def vector_of(element: Attribute, shape: Iterable[Extent]) -> VectorType:
    listed = list(shape)
    flags = ArrayAttr(BoolAttr.from_bool(extent.scalable) for extent in listed)
    return VectorType(element, [extent.size for extent in listed], flags)


def vector_or_scalar(element: Attribute, shape: list[Extent]) -> Attribute:
    return vector_of(element, shape) if shape else element


def transfer_mask(vector: VectorType, map: AffineMap) -> VectorType:
    """A transfer's mask has its axes in the order of memory, and none for a broadcast."""
    pairs = zip(axes(map), extents(vector), strict=False)
    in_memory = sorted((axis, extent) for axis, extent in pairs if axis is not None)
    return vector_of(i1, [extent for _, extent in in_memory] or [Extent(1)])


def shuffled(first: VectorType, count: int) -> VectorType:
    return vector_of(first.element_type, [Extent(count), *extents(first)[1:]])


def outer_product(left: VectorType, right: Attribute) -> VectorType:
    return vector_of(left.element_type, extents(left) + extents(right))


def bits(type: Attribute) -> int:
    """The width of a vector's element."""
    return type.bitwidth if isinstance(type, FixedBitwidthType) else 64
