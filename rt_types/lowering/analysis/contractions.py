"""What makes a reduction a contraction. Fusion and loop optimisation must agree on that."""

from collections.abc import Collection, Iterable
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import f32, f64, i32
from xdsl.ir import Attribute, Operation, SSAValue

MIN_PRODUCTS = 4096
"""Fewer run faster as plain loops."""
MIN_DEPTH = 8
_MIN_SIDE, LONG_DEPTH = 4, 32
ASSUMED_SIZE = 1024
"""The extent that cost models assume for a dynamic dimension."""

_OPS: dict[Attribute, str] = {f32: "f", f64: "f", i32: "i"}


class Groups(NamedTuple):
    """The loops of `output[b, m, n] += left[b, m, k] * right[b, k, n]`, by their numbers."""

    batch: list[int]
    rows: list[int]
    columns: list[int]
    depth: list[int]

    def sizes(self, counts: Iterable[int]) -> list[int]:
        known = list(counts)
        return [prod(known[loop] for loop in group) for group in self]


def product_of(old: SSAValue, new: SSAValue) -> Operation | None:
    """The multiplication, if `new` is `old` plus a product, of a type that has a microkernel."""
    total, suffix = new.owner, _OPS.get(new.type)
    if not isinstance(total, Operation) or total.name != f"arith.add{suffix}":
        return None
    if old not in total.operands or not old.has_one_use() or not new.has_one_use():
        return None
    term = total.operands[total.operands[0] is old].owner
    if not isinstance(term, Operation) or term.name != f"arith.mul{suffix}":
        return None
    return term if term.parent is total.parent else None


def groups_of(
    loops: Iterable[int], reductions: Collection[int], left: Collection[int], right: Collection[int]
) -> Groups:
    """`left` and `right` are the loops on which the factors depend."""
    groups, broadcast = Groups([], [], [], []), list[int]()
    for loop in loops:
        if loop in reductions:
            groups.depth.append(loop)
        elif loop in left:
            (groups.batch if loop in right else groups.rows).append(loop)
        else:
            (groups.columns if loop in right else broadcast).append(loop)
    for loop in broadcast:
        min(groups.rows, groups.columns, key=len).append(loop)
    return groups


def is_worth_blocking(rows: int, columns: int, depth: int) -> bool:
    """Whether a product of matrices of about these sizes gains from a microkernel."""
    side = min(rows, columns)
    is_thick = side >= _MIN_SIDE or (side > 1 and depth >= LONG_DEPTH)
    return is_thick and depth >= MIN_DEPTH and rows * columns * depth >= MIN_PRODUCTS
