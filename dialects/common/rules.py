"""The rules that the ops of several dialects share. Each raises `VerifyException`."""

import math
from collections.abc import Container, Iterable, Sequence

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.layout.algebra.strided import UNKNOWN, Static


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise VerifyException(f"{what} must be {_shown(wanted)}, not {_shown(found)}")


def expect_indices(indices: Sequence[SSAValue], type: Attribute, rank: int) -> None:
    if len(indices) != rank:
        raise VerifyException(f"{type} needs {rank} indices, got {len(indices)}")


def expect_parent(op: Operation, names: Container[str]) -> None:
    """For a terminator, which may end the regions of only some ops."""
    parent = op.parent_op()
    if parent is None or parent.name not in names:
        raise VerifyException(f"it cannot end a region of {parent and parent.name}")


def expect_else(op: Operation) -> None:
    if op.results and not op.regions[1].blocks:
        raise VerifyException("it has results, so it needs an else region")


def expect_positive_steps(*steps: int | SSAValue) -> None:
    for step in steps:
        known = step if isinstance(step, int) else reading.constant_integer(step)
        if known is not None and known <= 0:
            raise VerifyException(f"the step must be positive, not {known}; count up, and subtract")


def expect_slice_within(extents: Sequence[Static], lists: Sequence[Sequence[Static]]) -> None:
    """`lists` are the offsets, the sizes and the strides."""
    for axis, (extent, start, size, step) in enumerate(zip(extents, *lists, strict=True)):
        for index in (start, start + (size + -1) * step) if size != 0 else ():
            end = math.inf if extent is UNKNOWN else extent
            if isinstance(index, int) and not 0 <= index < end:
                raise VerifyException(f"it reaches index {index} on axis {axis}, of size {extent}")


def ends_in(block: Block, name: str) -> bool:
    return block.last_op is not None and block.last_op.name == name


def are_compatible(left: Sequence[Static], right: Sequence[Static]) -> bool:
    """Whether they agree wherever both are known."""
    pairs = zip(left, right, strict=False)
    return len(left) == len(right) and all(a == b or UNKNOWN in (a, b) for a, b in pairs)


def listed(items: Iterable[object]) -> str:
    return f"({', '.join(map(str, items))})"


def _shown(thing: object) -> str:
    return listed(thing) if isinstance(thing, list | tuple) else str(thing)
