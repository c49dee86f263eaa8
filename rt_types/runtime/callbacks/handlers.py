"""One custom call that Python serves: from its record to the handler, and back."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rt_types.abi.targets import Target
from rt_types.compiler.artifact import ArrayAttribute, CallSite, SiteResult
from rt_types.errors import ArgumentError
from rt_types.runtime.call.borrowing import Borrowed
from rt_types.runtime.call.codecs import MemRefCodec, codec_for, write
from rt_types.runtime.callbacks.escape_check import is_alone
from rt_types.runtime.callbacks.owners import Owners


class Site:
    def __init__(
        self, site: CallSite, handler: Callable[..., Any], target: Target, may_copy: bool
    ) -> None:
        self.is_reported = site.is_reported
        self._handler = handler
        self._may_copy = may_copy
        self._keywords = site.keywords
        self._has_containers = any(
            isinstance(value, dict | list | ArrayAttribute) for value in site.keywords.values()
        )
        self._arguments = [
            (codec_for(a.type, target), a.offset_bytes, not a.is_read_only) for a in site.arguments
        ]
        self._results = [
            (f"its result {i}", codec_for(r.type, target), r) for i, r in enumerate(site.results)
        ]

    def serve(self, owners: Owners, context: int, record: int) -> None:
        arguments = [
            owners.read(codec, record + at, context, may_write)
            for codec, at, may_write in self._arguments
        ]
        keywords = _fresh(self._keywords) if self._has_containers else self._keywords
        values = self._listed(self._handler(*arguments, **keywords))
        for i, (who, codec, result) in enumerate(self._results):
            if not isinstance(codec, MemRefCodec):
                write(record + result.offset_bytes, codec.encode(values[i], who))
                continue
            is_shared = result.is_exclusive and not is_alone(values, i)
            array = self._borrow(values[i], codec, result, who, is_shared)
            data, allocated = owners.borrow(codec, array, is_argument=False)
            if not owners.bridge.borrow(context, allocated):
                raise MemoryError
            write(record + result.offset_bytes, data)

    def _listed(self, returned: object) -> list[object]:
        """In a list of our own, so that a tuple which the handler keeps counts as a holder."""
        if len(self._results) == 1:
            return [returned]
        if returned is None and not self._results:
            return []
        values, count = () if returned is None else returned, len(self._results)
        if isinstance(values, tuple | list) and len(values) == count:
            return list(values)
        found = len(values) if isinstance(values, tuple | list) else f"one {type(values).__name__}"
        raise ArgumentError(
            f"expected {count} results from the handler, got {found}\n"
            f"note: return {'a tuple of that many' if count else 'None'}, as its signature says"
        )

    def _borrow(
        self, value: object, codec: MemRefCodec, result: SiteResult, who: str, is_shared: bool
    ) -> Borrowed:
        array = codec.borrow(value, who, False, result.tensor)
        if array.mismatch and not (self._may_copy or result.has_chosen_layout):
            raise array.refusal_to_copy()
        if (is_shared or not array.is_writable) and 0 not in array.given.shape:
            array.mismatch = array.mismatch or "the kernel needs memory that it may write"
        return array


def _fresh(value: Any) -> Any:
    """An attribute in containers of its own, so that what one call does never reaches the next."""
    if isinstance(value, dict):
        return {name: _fresh(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_fresh, value))
    if not isinstance(value, ArrayAttribute):
        return value
    numbers = np.frombuffer(value.data, value.element.dtypes[0])
    is_splat = numbers.size == 1 and math.prod(value.shape) != 1
    return np.broadcast_to(numbers[0], value.shape) if is_splat else numbers.reshape(value.shape)
