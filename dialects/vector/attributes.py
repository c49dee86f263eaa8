"""The attributes of `vector`, and how to read them from an op, of xDSL's class or of ours."""

from typing import cast

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr
from xdsl.ir import Attribute, Data, Operation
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


def _word(attribute: Attribute) -> str:
    return str(cast("Data[str]", attribute).data)


def kind(op: Operation) -> str:
    """How a reduction, a product or a scan combines two elements."""
    return _word(op.get_attr_or_prop("kind") or KindAttr("add"))


def punctuation(op: Operation) -> str:
    return _word(op.get_attr_or_prop("punctuation") or PunctuationAttr("newline"))


def iterators(contraction: Operation) -> list[str]:
    return [_word(item) for item in reading.get(contraction, "iterator_types", ArrayAttr).data]


def indexing_maps(contraction: Operation) -> list[AffineMap]:
    maps = reading.get(contraction, "indexing_maps", ArrayAttr).data
    return [cast(AffineMapAttr, item).data for item in maps]


def permutation_map(transfer: Operation) -> AffineMap:
    return reading.get(transfer, "permutation_map", AffineMapAttr).data


def axes(map: AffineMap) -> list[int | None]:
    """The dimension that each result of `map` is; None where it is anything else."""
    return [expr.position if isinstance(expr, AffineDimExpr) else None for expr in map.results]
