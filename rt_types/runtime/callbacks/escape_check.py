"""Whether anything else refers to some memory, by CPython's reference counts."""

import sys
import weakref
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rt_types.abi.packing import stored


def _references(container: Sequence[object], position: int) -> int:
    return sys.getrefcount(container[position])


_OF_COUNTING = _references([object()], 0) - 1
"""The references that counting itself makes, which differ between versions of Python."""


def others(container: Sequence[object], position: int) -> int:
    """How many references there are to an item, besides that of `container`."""
    return _references(container, position) - _OF_COUNTING - 1


def is_alone(container: Sequence[object], position: int) -> bool:
    """Whether an item is an array or a Buffer whose memory can be reached through `container` alone."""
    if (found := _reached(container[position])) is None:
        return False
    objects, counts = found
    return all(
        others(objects, i) == count and not weakref.getweakrefcount(objects[i])
        for i, count in enumerate(counts)
    )


def _reached(value: object) -> tuple[list[object], list[int]] | None:
    """The objects from `value` down to the array that owns its memory, and how often each is met.

    None if the memory is not NumPy's own, since then no count says who else has it.
    """
    met = [value]
    objects: dict[int, object] = {}
    for item in met:
        if id(item) in objects:
            continue
        objects[id(item)] = item
        if isinstance(item, stored.BufferBase):
            met += stored.arrays_in(item)
        elif type(item) is not np.ndarray:
            return None
        elif item.base is not None:
            met.append(item.base)
        elif not item.flags.owndata:
            return None
    return list(objects.values()), list(Counter(map(id, met)).values())
