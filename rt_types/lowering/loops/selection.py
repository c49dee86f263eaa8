"""Vectorising reductions that select an element, such as argmax, with exactly their written result.

In a selection, an element that is worse than the best so far changes nothing, and a better one
replaces all that went before. So only the stretch from the first to the last of the best elements
matters. Two vector loops find it, and the original body runs on that alone. With a NaN it runs on all.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import IntegerType, f32, f64, i1, i32
from xdsl.dialects.utils.fast_math import FastMathFlag
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.arith import PREDICATES
from rt_types.dialects.common import reading
from rt_types.lowering.ir.builder import INDEX, Builder, Extent, Index, integer_attribute
from rt_types.lowering.ir.constants import number
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.traits import fastmath_flags
from rt_types.lowering.loops.nest import Nest

MIN_LENGTH = 32
_EXTREMES = ("maxsi", "maxui", "minsi", "minui", "maximumf", "minimumf", "maxnumf", "minnumf")
_Known = SSAValue | bool


class Selection(NamedTuple):
    element: SSAValue
    best: SSAValue
    """The load of the best element so far."""
    extreme: str
    """The op that gives the better of two elements."""
    keeps_first: bool
    """Whether an equal element changes nothing."""


def find_selection(nest: Nest) -> Selection | None:
    states: dict[SSAValue, SSAValue] = {}
    for access in nest.written:
        names = tuple(op.name for op in access.ops if op in nest.body)
        if names != ("memref.load", "memref.store") or len(access.ops) > 2:
            return None
        states[access.ops[0].results[0]] = access.ops[1].operands[0]
    if not nest.reductions or any(access.loops & nest.reductions for access in nest.written):
        return None

    def is_stateless(value: _Known) -> bool:
        ops = () if isinstance(value, bool) else nest.slice_of([value])
        return not any(result in states for op in ops for result in op.results)

    for op in nest.body:
        for best, element in (op.operands, op.operands[::-1]) if _signedness(op) else ():
            ops = (inner for top in nest.slice_of([element]) for inner in ops_in(top))
            # The loops must compute the same elements, which fast-math would not promise.
            if best in states and is_stateless(element) and not any(map(fastmath_flags, ops)):
                kind = _signedness(op)
                below, tie, above = (
                    _outcome(nest.body, states, element, best, kind, sign) for sign in (-1, 0, 1)
                )
                for word, worse, better in ("max", below, above), ("min", above, below):
                    if (
                        all(new is old for old, new in worse.items())
                        and all(map(is_stateless, better.values()))
                        and better[best] is element
                        and tie[best] in (element, best)
                    ):
                        name = f"arith.{word}{'numf' if kind == 'f' else kind}"
                        return Selection(element, best, name, tie == worse)
    return None


def _signedness(op: Operation) -> str:
    """Of an ordering of two numbers: `f`, `si` or `ui`. It is empty for any other op."""
    kind, type = op.name.removeprefix("arith."), next(iter(op.operand_types), None)
    if kind not in (*_EXTREMES, "cmpf", "cmpi") or fastmath_flags(op):
        return ""
    if type in (f32, f64):
        return "f"
    letter = _predicate(op)[0] if kind == "cmpi" else kind[-2]
    is_plain = isinstance(type, IntegerType) and type.bitwidth in (8, 16, 32, 64)
    return f"{letter}i" if is_plain and letter in "su" else ""


def _predicate(op: Operation) -> str:
    return PREDICATES[op.name][reading.integer(op, "predicate")]


def _holds(predicate: str, sign: int) -> bool:
    """For two numbers that are not NaN, of which the first is greater if `sign` is positive."""
    signs = {"eq": [0], "ne": [-1, 1], "lt": [-1], "le": [-1, 0], "gt": [1], "ge": [0, 1]}
    return predicate in ("ord", "true") or sign in signs.get(predicate[-2:], ())


def _literal(value: SSAValue) -> _Known:
    constant = reading.constant_integer(value) if value.type == i1 else None
    return value if constant is None else bool(constant)


def _outcome(
    body: Sequence[Operation],
    states: dict[SSAValue, SSAValue],
    element: SSAValue,
    best: SSAValue,
    kind: str,
    sign: int,
) -> dict[SSAValue, _Known]:
    """What each state becomes, as far as it follows from the sign of `element - best`."""
    known: dict[SSAValue, _Known] = {}
    rank: dict[_Known, int] = {element: sign, best: 0}
    for op in body:
        name = op.name.removeprefix("arith.")
        operands = [known.get(v, _literal(v)) for v in op.operands]
        is_equality = name == "cmpi" and _predicate(op) in ("eq", "ne")
        if (_signedness(op) == kind or is_equality) and all(value in rank for value in operands):
            difference = rank[operands[0]] - rank[operands[1]]
            if name not in _EXTREMES:
                known[op.results[0]] = _holds(_predicate(op), difference)
            elif difference or kind != "f":
                is_first = (difference > 0) == name.startswith("max")
                known[op.results[0]] = operands[not is_first] if difference else best
            else:  # Of two zeros it may be either.
                known[op.results[0]] = element
        elif name == "xori" and all(isinstance(value, bool) for value in operands):
            known[op.results[0]] = operands[0] != operands[1]
        elif name == "select" and isinstance(operands[0], bool):
            known[op.results[0]] = operands[1 if operands[0] else 2]
        elif name == "select" and not sign and all(value in rank for value in operands[1:]):
            known[op.results[0]] = element
        elif name in ("andi", "ori") and any(isinstance(value, bool) for value in operands):
            decisive = name == "ori"
            other = operands[isinstance(operands[0], bool)]
            known[op.results[0]] = decisive if decisive in operands else other
    return {old: known.get(new, new) for old, new in states.items()}


def deciding_stretch(
    b: Builder,
    found: Selection,
    count: Extent,
    best: SSAValue,
    element: Callable[[Extent], SSAValue],
) -> tuple[Extent, Extent]:
    """The first iteration that matters, and how many do. `best` is the best before the loop."""
    type, is_float = best.type, found.extreme.endswith("f")
    is_long = b.all(b.compare(count, "sge", MIN_LENGTH), b.compare(count, "slt", 2**31 - 1))
    searched = b.select(is_long, count, 0)

    def compare(predicate: str, x: SSAValue, y: SSAValue) -> SSAValue:
        if not is_float:
            return b.cmpi(predicate[1:], x, y)
        code = integer_attribute(PREDICATES["arith.cmpf"].index(predicate))
        return b.value("arith.cmpf", [x, y], i1, predicate=code)

    def extreme_and_nan(i: Index, so_far: SSAValue, has_nan: SSAValue) -> list[SSAValue]:
        x = element(i)
        if not is_float:
            return [b.value(found.extreme, [so_far, x], type), has_nan]
        flags = FastMathFlagsAttr((FastMathFlag.NO_NANS, FastMathFlag.NO_SIGNED_ZEROS))
        better = b.value(found.extreme, [so_far, x], type, fastmath=flags)
        return [better, b.value("arith.ori", [has_nan, compare("uno", x, x)], i1)]

    starts_as_nan = compare("uno", best, best) if is_float else b.truth(False)
    extreme, has_nan = b.carrying_loop(searched, [best, starts_as_nan], extreme_and_nan).results
    gives_up = b.any(has_nan, b.compare(searched, "eq", 0))
    winner = b.choose(has_nan, number(b, 0, type), extreme)
    none, before = b.integer(count, i32), b.constant(-1, i32)

    def first_and_last(i: Index, first: SSAValue, last: SSAValue) -> list[SSAValue]:
        is_best, here = compare("oeq", element(i), winner), b.integer(i, i32)
        earliest = b.value("arith.minsi", [first, b.choose(is_best, here, none)], i32)
        if found.keeps_first:
            return [earliest, last]
        return [earliest, b.value("arith.maxsi", [last, b.choose(is_best, here, before)], i32)]

    ends = b.carrying_loop(b.select(gives_up, 0, count), [none, before], first_and_last).results
    first, last = (Index(b.integer(end, INDEX), b) for end in ends)
    length = b.select(
        b.compare(first, "eq", count), 0, 1 if found.keeps_first else last - first + 1
    )
    return b.select(gives_up, 0, first), b.select(gives_up, count, length)
