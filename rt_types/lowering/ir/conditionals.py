"""Emitting `scf.if`, or only the branch that a known condition takes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from xdsl.ir import Block, Region, SSAValue

from rt_types.lowering.ir.builder import Builder, Condition

_Result = TypeVar("_Result", bound=SSAValue | None)


def either(
    b: Builder, condition: Condition, then: Callable[[], _Result], otherwise: Callable[[], _Result]
) -> _Result:
    """Each function emits a branch, and gives its value if it has one."""
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    regions = [Region(Block()), Region(Block())]
    for region, emit in zip(regions, (then, otherwise), strict=True):
        with b.at(region.block):
            value = emit()
            types = b.op("scf.yield", [] if value is None else [value]).operand_types
    results = b.op("scf.if", [condition], types, regions=regions).results
    return cast(_Result, results[0] if results else None)


def checked_if(b: Builder, is_worthwhile: Condition, emit: Callable[[], Condition]) -> Condition:
    """The condition that `emit` gives. A dynamic one is computed only if worthwhile, and else is false."""
    if is_worthwhile is True:
        return emit()
    with b.at(body := Block()):
        condition = emit()

    def computed() -> SSAValue:
        for op in list(body.ops):
            b.take(op)
        return b.truth(condition)

    if isinstance(condition, bool):
        computed()
        return condition
    return either(b, is_worthwhile, computed, lambda: b.truth(False))


@contextmanager
def only_if(b: Builder, condition: Condition) -> Iterator[None]:
    """The ops emitted inside run only if `condition` holds."""
    if condition is True:
        yield
        return
    body = Block()
    b.op("scf.if", [b.truth(condition)], regions=[Region(body), Region()])
    with b.at(body):
        yield
        b.op("scf.yield")
