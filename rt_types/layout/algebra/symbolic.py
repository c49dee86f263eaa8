"""Symbolic integers, on which the index algebra runs to prove two formulas equal.

A value is a polynomial over variables and over quotients, and `x % c` is
`x - c * (x // c)`. Every rewrite is an identity, so `==` is never wrongly true. It may be false
for formulas that are equal.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    bound: int | None
    """The variable is in `range(bound)`, or unconstrained if this is None."""


@dataclass(frozen=True, slots=True)
class Quotient:
    dividend: Value
    divisor: Value


Atom: TypeAlias = Variable | Quotient
Term: TypeAlias = tuple[Atom, ...]
"""A product. The empty one is the constant term."""


@dataclass(frozen=True, slots=True)
class Symbolic:
    """A value that is not constant. Arithmetic gives a plain int wherever it can."""

    terms: frozenset[tuple[Term, int]]
    bound: int | None = field(default=None, compare=False)
    """The value is in `range(bound)`. The terms of a remainder would not show that."""

    def __add__(self, other: Value) -> Value:
        mine, theirs = self.bound, _bound(other)
        bound = None if mine is None or theirs is None else mine + theirs - 1
        return _sum([*self.terms, *terms_of(other).items()], bound)

    def __mul__(self, other: Value) -> Value:
        mine, theirs = self.bound, _bound(other)
        bound = None if mine is None or theirs is None else (mine - 1) * (theirs - 1) + 1
        pairs = ((a, b) for a in self.terms for b in terms_of(other).items())
        return _sum(((tuple(sorted(s + t, key=hash)), x * y) for (s, x), (t, y) in pairs), bound)

    def __sub__(self, other: Value) -> Value:
        return self + other * -1

    def __rsub__(self, other: int) -> Value:
        return self * -1 + other

    def __floordiv__(self, divisor: Value) -> Value:
        if isinstance(divisor, Symbolic):
            return divisor.__rfloordiv__(self)
        if self.bound is not None and self.bound <= divisor:
            return 0
        whole = _sum((term, factor // divisor) for term, factor in self.terms)
        rest = _sum((term, factor % divisor) for term, factor in self.terms)
        bound = None if self.bound is None else (self.bound - 1) // divisor + 1
        return _sum(terms_of(whole + _quotient(rest, divisor)).items(), bound)

    def __rfloordiv__(self, dividend: Value) -> Value:
        """Nothing is known of such a quotient, but it cancels against its remainder."""
        return dividend and _sum([((Quotient(dividend, self),), 1)])

    def __rmod__(self, dividend: Value) -> Value:
        return dividend - dividend // self * self

    def __mod__(self, divisor: Value) -> Value:
        rest = self - self // divisor * divisor
        if isinstance(divisor, Symbolic):
            return rest
        return _sum(terms_of(rest).items(), min(divisor, self.bound or divisor))

    __radd__ = __add__
    __rmul__ = __mul__


Value: TypeAlias = int | Symbolic


def variable(name: str, bound: int | None = None) -> Value:
    """Any integer; or with a `bound`, any in `range(bound)`."""
    return _sum([((Variable(name, bound),), 1)])


def any_index(sizes: Sequence[Value], name: str = "i") -> tuple[Value, ...]:
    """A symbolic index, bounded by those `sizes` that are static."""
    bounds = (max(size, 1) if isinstance(size, int) else None for size in sizes)
    return tuple(variable(f"{name}{axis}", bound) for axis, bound in enumerate(bounds))


def terms_of(value: Value) -> Mapping[Term, int]:
    return dict(value.terms) if isinstance(value, Symbolic) else {(): value} if value else {}


def variables_in(atoms: Iterable[Atom]) -> Iterator[Variable]:
    """Those among `atoms`, and those in their dividends."""
    for atom in atoms:
        yield from [atom] if isinstance(atom, Variable) else variables_in(atoms_of(atom.dividend))


def atoms_of(value: Value) -> Iterator[Atom]:
    return (atom for term in terms_of(value) for atom in term)


def as_quotient(atom: Atom) -> tuple[Variable, int] | None:
    """The dividend and divisor of `variable // constant`; None for any other form."""
    if isinstance(atom, Variable):
        return atom, 1
    (term, factor), *others = terms_of(atom.dividend).items()
    if others or factor != 1 or len(term) != 1 or not isinstance(term[0], Variable):
        return None
    return (term[0], atom.divisor) if isinstance(atom.divisor, int) else None


class Linear(NamedTuple):
    """`constant`, plus a multiple of each of some variables, whose names are numbers."""

    factors: Mapping[int, int]
    """By the variable's number, in ascending order. None of them is 0."""
    constant: int


def as_linear(value: Value) -> Linear | None:
    """None if `value` has a product of variables, or a quotient."""
    terms, factors = terms_of(value), {}
    for term, factor in terms.items():
        match term:
            case (Variable(name),):
                factors[int(name)] = factor
            case (_, *_):
                return None
    return Linear(dict(sorted(factors.items())), terms.get((), 0))


def evaluate(value: Value, given: Callable[[Variable], Any]) -> Any:
    """The formula, on numbers of any kind."""

    def atom(part: Atom) -> Any:
        if isinstance(part, Variable):
            return given(part)
        return evaluate(part.dividend, given) // evaluate(part.divisor, given)

    return sum(math.prod(map(atom, term), start=n) for term, n in terms_of(value).items())


def _bound(value: Value) -> int | None:
    return value.bound if isinstance(value, Symbolic) else value + 1 if value >= 0 else None


def _atom_bound(atom: Atom) -> int | None:
    if isinstance(atom, Variable):
        return atom.bound
    bound = _bound(atom.dividend)
    return (bound - 1) // atom.divisor + 1 if bound and isinstance(atom.divisor, int) else None


def _bound_of_terms(terms: Mapping[Term, int]) -> int | None:
    largest = 0
    for term, factor in terms.items():
        bounds = [bound for atom in term if (bound := _atom_bound(atom))]
        if factor < 0 or len(bounds) < len(term):
            return None
        largest += math.prod((bound - 1 for bound in bounds), start=factor)
    return largest + 1


def _sum(parts: Iterable[tuple[Term, int]], bound: int | None = None) -> Value:
    totals: Counter[Term] = Counter()
    for term, factor in parts:
        totals[term] += factor
    terms = {term: factor for term, factor in totals.items() if factor}
    bound = min(filter(None, (bound, _bound_of_terms(terms))), default=None)
    if bound == 1:
        return 0
    return Symbolic(frozenset(terms.items()), bound) if any(terms) else terms.get((), 0)


def _quotient(rest: Value, divisor: int) -> Value:
    """`rest // divisor`, where each factor of `rest` is between 0 and `divisor`."""
    if isinstance(rest, int) or (rest.bound is not None and rest.bound <= divisor):
        return 0
    for step in sorted({math.gcd(n, divisor) for _, n in rest.terms} - {1}, reverse=True):
        low = _bound(_sum((term, factor % step) for term, factor in rest.terms))
        if low is not None and low <= step:  # The remainders never carry.
            return _sum((term, factor // step) for term, factor in rest.terms) // (divisor // step)
    for term, factor in rest.terms:
        inner = term[0] if factor == 1 and len(term) == 1 else None
        if isinstance(inner, Quotient) and isinstance(inner.divisor, int):
            others = _sum(pair for pair in rest.terms if pair[0] != term)
            return (inner.dividend + others * inner.divisor) // (inner.divisor * divisor)
    return _sum([((Quotient(rest, divisor),), 1)])
