"""Reading affine maps and sets as they are written, and their expressions as formulas.

xDSL's reader simplifies as it goes, and refuses a product with a symbol, such as `d0 * s1`, which
is how a dynamic stride is spelled.
"""

from collections.abc import Callable, Sequence

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)
from xdsl.ir.affine import AffineBinaryOpKind as Kind
from xdsl.parser import AttrParser

from rt_types.layout.algebra.symbolic import Value, variable

MAX_AFFINE_OPERATORS = 256

_FACTORS = {"*": Kind.Mul, "mod": Kind.Mod, "floordiv": Kind.FloorDiv, "ceildiv": Kind.CeilDiv}


def _has_dimension(expr: AffineExpr) -> bool:
    return any(isinstance(part, AffineDimExpr) for part in expr.dfs())


def formula_of(expr: AffineExpr, point: Sequence[int] = ()) -> Value | None:
    """`expr` as a polynomial, or None if it is not linear in the dimensions.

    A dimension is the variable named by its number, or else its coordinate in `point`. Raises
    `ValueError` if a divisor is not a positive constant.
    """
    match expr:
        case AffineConstantExpr(value):
            return value
        case AffineDimExpr(position):
            return point[position] if point else variable(str(position))
    if not _has_dimension(expr) and any(isinstance(e, AffineSymExpr) for e in expr.dfs()):
        return variable(f"({expr})")  # Multiplying out sums of symbols could take for ever.
    assert isinstance(expr, AffineBinaryOpExpr)
    left, right = formula_of(expr.lhs, point), formula_of(expr.rhs, point)
    if expr.kind not in (Kind.Add, Kind.Mul):
        if not isinstance(right, int) or right <= 0:
            raise ValueError(f"{expr} must divide by a positive constant")
        if left is None or not isinstance(left % right, int):
            return None
        rounding = right - 1 if expr.kind is Kind.CeilDiv else 0
        return left % right if expr.kind is Kind.Mod else (left + rounding) // right
    if left is None or right is None:
        return None
    if expr.kind is Kind.Add:
        return left + right
    sides = (left, expr.lhs), (right, expr.rhs)
    is_linear = any(isinstance(value, int) or not _has_dimension(side) for value, side in sides)
    return left * right if is_linear else None


def _negated(expr: AffineExpr) -> AffineExpr:
    if isinstance(expr, AffineConstantExpr):
        return AffineConstantExpr(-expr.value)
    return AffineBinaryOpExpr(Kind.Mul, expr, AffineConstantExpr(-1))


class AffineReader:
    """Reads expressions. `variable` reads a dimension or a symbol, where there is one."""

    def __init__(self, parser: AttrParser, variable: Callable[[], AffineExpr | None]) -> None:
        self._parser = parser
        self._variable = variable
        self._operators = 0

    def expression(self) -> AffineExpr:
        self._operators = 0
        return self._sum()

    def _count(self) -> None:
        self._operators += 1
        if self._operators > MAX_AFFINE_OPERATORS:
            limit = f"an affine expression has at most {MAX_AFFINE_OPERATORS} operands"
            self._parser.raise_error(f"{limit}; split it with affine.apply")

    def _sum(self) -> AffineExpr:
        parser, left = self._parser, self._product()
        while sign := next(filter(parser.parse_optional_characters, "+-"), None):
            right = self._product()
            left = AffineBinaryOpExpr(Kind.Add, left, right if sign == "+" else _negated(right))
        return left

    def _product(self) -> AffineExpr:
        parser, left = self._parser, self._operand()
        while word := next(filter(parser.parse_optional_characters, _FACTORS), None):
            start, right = parser.pos, self._operand()
            if _has_dimension(right) and (word != "*" or _has_dimension(left)):
                message = f"this is not affine: '{word}' needs a constant or a symbol"
                parser.raise_error(message, start)
            left = AffineBinaryOpExpr(_FACTORS[word], left, right)
        return left

    def _operand(self) -> AffineExpr:
        parser = self._parser
        self._count()
        if parser.parse_optional_punctuation("-"):
            return _negated(self._operand())
        if parser.parse_optional_punctuation("("):
            inner = self._sum()
            parser.parse_punctuation(")")
            return inner
        number = parser.parse_optional_integer(allow_boolean=False, allow_negative=False)
        if number is None:
            return parser.expect(self._variable, "expected a dimension, a symbol or a number")
        if number >= 2**63:
            parser.raise_error(f"{number} is too large for an index")
        return AffineConstantExpr(number)


def _read_variables(parser: AttrParser) -> tuple[AffineReader, int, int]:
    """`(d0, d1)[s0]`: a reader of expressions over them, and how many there are of each."""
    start, name = parser.pos, parser.parse_identifier
    dimensions = parser.parse_comma_separated_list(parser.Delimiter.PAREN, name)
    symbols = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, name) or []
    known: dict[str, AffineExpr] = {word: AffineDimExpr(i) for i, word in enumerate(dimensions)}
    known |= {word: AffineSymExpr(i) for i, word in enumerate(symbols)}
    if len(known) != len(dimensions) + len(symbols):
        parser.raise_error("each dimension and symbol needs a name of its own", start)

    def named() -> AffineExpr | None:
        word = parser.parse_optional_keyword_in(known)
        return None if word is None else known[word]

    return AffineReader(parser, named), len(dimensions), len(symbols)


def read_map(parser: AttrParser) -> AffineMap:
    reader, dimensions, symbols = _read_variables(parser)
    parser.parse_punctuation("->")
    results = parser.parse_comma_separated_list(parser.Delimiter.PAREN, reader.expression)
    return AffineMap(dimensions, symbols, tuple(results))


def read_set(parser: AttrParser) -> AffineSet:
    """Each constraint becomes `expression >= 0` or `expression == 0`."""
    reader, dimensions, symbols = _read_variables(parser)
    zero = AffineConstantExpr(0)

    def constraint() -> AffineConstraintExpr:
        left = reader.expression()
        sign = next(filter(parser.parse_optional_characters, "><="), None)
        if sign is None or not parser.parse_optional_punctuation("="):
            parser.raise_error("expected '>=', '<=' or '==' in a constraint")
        right = reader.expression()
        if sign == "<":
            left, right = right, left
        if right != zero:
            left = AffineBinaryOpExpr(Kind.Add, left, _negated(right))
        kind = AffineConstraintKind.eq if sign == "=" else AffineConstraintKind.ge
        return AffineConstraintExpr(kind, left, zero, canonicalize=False)

    parser.parse_punctuation(":")
    constraints = parser.parse_comma_separated_list(parser.Delimiter.PAREN, constraint)
    return AffineSet(dimensions, symbols, tuple(constraints))
