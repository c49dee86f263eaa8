"""Affine maps as upstream prints them.

Upstream folds each operator as it builds an expression, so that `2 * d0 + d0` comes back as
`d0 * 3`. The folds here are those of MLIR 22, in its order.
"""

from math import gcd
from typing import TypeAlias

from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineExpr, AffineMap

_Expr: TypeAlias = "int | str | tuple[str, _Expr, _Expr]"
"""A constant, a variable such as `d0`, or an operator and its operands."""


def map_text(map: AffineMap) -> str:
    dimensions = ", ".join(f"d{i}" for i in range(map.num_dims))
    symbols = ", ".join(f"s{i}" for i in range(map.num_symbols))
    results = ", ".join(_text(_folded(result)) for result in map.results)
    return f"({dimensions}){symbols and f'[{symbols}]'} -> ({results})"


def folds_to_identity(map: AffineMap) -> bool:
    return [_folded(result) for result in map.results] == [f"d{i}" for i in range(map.num_dims)]


def _folded(expr: AffineExpr) -> _Expr:
    if not isinstance(expr, AffineBinaryOpExpr):
        return expr.value if isinstance(expr, AffineConstantExpr) else str(expr)
    operator, left, right = expr.kind.get_token(), _folded(expr.lhs), _folded(expr.rhs)
    if operator in ("+", "*"):
        return _sum(left, right) if operator == "+" else _product(left, right)
    return _remainder(left, right) if operator == "mod" else _quotient(operator, left, right)


def _has_dimension(expr: _Expr) -> bool:
    if isinstance(expr, tuple):
        return _has_dimension(expr[1]) or _has_dimension(expr[2])
    return isinstance(expr, str) and expr.startswith("d")


def _divisor(expr: _Expr) -> int:
    """The greatest number that is known to divide `expr`."""
    match expr:
        case int():
            return abs(expr)
        case ("*", left, right):
            return _divisor(left) * _divisor(right)
        case ("+" | "mod", left, right):
            return gcd(_divisor(left), _divisor(right))
        case (_, left, int(by)) if by and _divisor(left) % by == 0:
            return abs(_divisor(left) // by)
    return 1


def _divides_either(by: int, a: _Expr, b: _Expr) -> bool:
    return 0 in (_divisor(a) % by, _divisor(b) % by)


def _constant(value: int, unfolded: _Expr) -> _Expr:
    return value if -(2**63) <= value < 2**63 else unfolded


def _ordered(operator: str, left: _Expr, right: _Expr) -> _Expr:
    """Variables go in order, dimensions first."""
    if isinstance(left, str) and isinstance(right, str):
        left, right = sorted((left, right), key=lambda name: (name[0], int(name[1:])))
    return operator, left, right


def _term(expr: _Expr) -> tuple[_Expr, int]:
    match expr:
        case ("*", inner, int(coefficient)):
            return inner, coefficient
    return expr, 1


def _sum(left: _Expr, right: _Expr) -> _Expr:
    folded = _folded_sum(left, right)
    return _ordered("+", left, right) if folded is None else folded


def _folded_sum(left: _Expr, right: _Expr) -> "_Expr | None":
    match left, right:
        case int(a), int(b):
            return _constant(a + b, ("+", a, b))
        case _ if isinstance(left, int) or (_has_dimension(right) and not _has_dimension(left)):
            return _sum(right, left)
        case _, 0:
            return left
        case ("+", inner, int(a)), int(b):
            return _sum(inner, a + b)
        case _ if _term(left)[0] == _term(right)[0]:
            return _product(_term(left)[0], _term(left)[1] + _term(right)[1])
        case ("+", inner, int(a)), _:
            return _sum(_sum(inner, right), a)
        case _, ("*", ("*", ("floordiv", x, by), factor), -1) if (x, by) == (left, factor):
            return _remainder(left, by)
        case _, ("*", ("floordiv", x, int(by)), factor) if by > 0 and (x, -by) == (left, factor):
            return _remainder(left, by)
        case ("+", first, last), ("*", ("floordiv", _, _), _):
            folded = _folded_sum(last, right)
            return None if folded is None else _sum(first, folded)
    return None


def _product(left: _Expr, right: _Expr) -> _Expr:
    match left, right:
        case int(a), int(b):
            return _constant(a * b, ("*", a, b))
        case _ if isinstance(left, int) or (_has_dimension(right) and not _has_dimension(left)):
            return _product(right, left)
        case _, 0 | 1:
            return right and left
        case ("*", inner, int(a)), int(b):
            return _product(inner, a * b)
        case ("*", inner, int(a)), _:
            return _product(_product(inner, right), a)
    return _ordered("*", left, right)


def _quotient(operator: str, left: _Expr, by: _Expr) -> _Expr:
    if isinstance(by, int) and by:
        match left:
            case int():
                return left // by if operator == "floordiv" else -(-left // by)
            case _ if by == 1:
                return left
            case ("*", inner, int(factor)) if factor % by == 0:
                return _product(inner, factor // by)
            case ("+", a, b) if operator == "floordiv" and _divides_either(by, a, b):
                return _sum(_quotient(operator, a, by), _quotient(operator, b, by))
    return operator, left, by


def _remainder(left: _Expr, by: _Expr) -> _Expr:
    if isinstance(by, int) and by > 0:
        match left:
            case int():
                return left % by
            case _ if _divisor(left) % by == 0:
                return 0
            case ("+", a, b) if _divides_either(by, a, b):
                return _remainder(a if _divisor(a) % by else b, by)
            case ("mod", inner, int(modulus)) if modulus > 0 and modulus % by == 0:
                return _remainder(inner, by)
    return "mod", left, by


def _operand(expr: _Expr) -> str:
    return f"({_text(expr)})" if isinstance(expr, tuple) else str(expr)


def _text(expr: _Expr) -> str:
    match expr:
        case ("+", left, ("*", ("+", _, _) as right, -1)):
            return f"{_text(left)} - {_operand(right)}"
        case ("+", left, ("*", right, -1)):
            return f"{_text(left)} - {_text(right)}"
        case ("+", left, ("*", right, int(factor))) if factor < 0:
            return f"{_text(left)} - {_operand(right)} * {-factor}"
        case ("+", left, int(right)) if right < 0:
            return f"{_text(left)} - {-right}"
        case ("+", left, right):
            return f"{_text(left)} + {_text(right)}"
        case ("*", left, -1):
            return f"-{_operand(left)}"
        case (operator, left, right):
            return f"{_operand(left)} {operator} {_operand(right)}"
    return str(expr)
