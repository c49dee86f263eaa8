"""Functions and handlers whose signatures have tuples, which native code takes member by member."""

from collections.abc import Callable, Sequence
from typing import Any

from rt_types.abi.packing.tuples import flatten, nest
from rt_types.compiler.plan import Written
from rt_types.foreign.dynamo import untraced
from rt_types.runtime.call.slow_path import bind


class TuplePath:
    """The slow path of such a function, which it always takes."""

    def __init__(self, written: Written, flat: Callable[..., Any], result_count: int) -> None:
        self.flat = flat
        self._written = written
        self._result_count = result_count

    @untraced
    def __call__(self, /, *positional: object, **keywords: object) -> Any:
        pairs = zip(
            bind(self._written, positional, keywords), self._written.parameters, strict=True
        )
        values = (flatten(v, p.nesting, f"argument '{p.name}'", p.shown) for v, p in pairs)
        returned = self.flat(*(leaf for leaves in values for leaf in leaves))
        leaves = iter([returned] if self._result_count == 1 else returned or ())
        return as_returned([nest(leaves, result.nesting) for result in self._written.results])


def with_tuples(handler: Callable[..., Any], written: Written | None) -> Callable[..., Any]:
    """A handler of the members, from one that takes and gives the tuples."""
    if written is None or not written.has_tuples:
        return handler
    results = tuple(result.nesting for result in written.results)
    nesting = results[0] if len(results) == 1 else results
    shown = ", ".join(result.shown for result in written.results)

    def call(*members: object, **keywords: object) -> object:
        leaves = iter(members)
        returned = handler(*(nest(leaves, a.nesting) for a in written.arguments), **keywords)
        return as_returned(flatten(returned, nesting, "its result", shown)) if results else returned

    return call


def as_returned(values: Sequence[object]) -> object:
    """None, the only value, or a tuple."""
    return values[0] if len(values) == 1 else tuple(values) or None
