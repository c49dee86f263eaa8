"""The slow path: it converts what a native entry does not recognise, or says what is wrong."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rt_types.abi.packing.specs import MemRefSpec
from rt_types.abi.packing.stored import BufferBase, memory_of
from rt_types.compiler.plan import CallPlan, Written
from rt_types.errors import ArgumentError
from rt_types.foreign.dynamo import untraced
from rt_types.foreign.frameworks import mark_written
from rt_types.foreign.views import as_array, is_consumed, writable_remedy
from rt_types.runtime.call import torch_fast_path
from rt_types.runtime.call.borrowing import Borrowed, protect_tensors, refuse_hidden_overlaps
from rt_types.runtime.call.codecs import Codec, MemRefCodec, codec_for

_DECLINED = object()


def decline(*arguments: object) -> object:
    """Stands in for the slow path when the native entry gets another try."""
    return _DECLINED


class SlowPath:
    """Checks a function's arguments. A subclass makes the call."""

    def __init__(self, plan: CallPlan, may_copy: bool) -> None:
        self.plan = plan
        self._may_copy = may_copy

    @cached_property
    def codecs(self) -> list[Codec]:
        return [codec_for(parameter.type, self.plan.target) for parameter in self.plan.parameters]

    def check(self, i: int, value: object) -> bytes | Borrowed:
        """The bytes of a scalar or a vector, or the array for a memref. Nothing is copied yet."""
        plan, parameter, codec = self.plan, self.plan.parameters[i], self.codecs[i]
        if not isinstance(codec, MemRefCodec):
            return codec.encode(value, parameter.who)
        lasts = plan.uses_callbacks or parameter.position in plan.viewed
        array = codec.borrow(value, parameter.who, parameter.is_written, parameter.tensor, lasts)
        if array.is_written and not array.is_writable:
            raise ArgumentError(
                f"{parameter.who}: @{plan.name} may write to it, but the array is read-only\n"
                f"note: {writable_remedy(array.source)}"
            )
        if array.mismatch and not self._may_copy:
            raise array.refusal_to_copy()
        if parameter.reaches_handler and array.is_writable:
            array.is_written = True
        return array


def check_overlaps(checked: Iterable[object]) -> list[Borrowed]:
    """The borrowed arguments, once it is decided which of them are copied."""
    if arrays := [value for value in checked if isinstance(value, Borrowed)]:
        protect_tensors(arrays)
        refuse_hidden_overlaps(arrays)
    return arrays


class DirectPath(SlowPath):
    """That of a function without callbacks, whose native entry runs it and boxes its results."""

    def __init__(
        self, plan: CallPlan, may_copy: bool, run: Callable[..., Any], retry: Callable[..., Any]
    ) -> None:
        """`run` takes the plan's record, and then the owner of each argument. `retry` is the native
        entry with `decline` as its slow path."""
        super().__init__(plan, may_copy)
        self._run = run
        self._retry = retry

    @untraced
    def __call__(self, /, *positional: object, **keywords: object) -> Any:
        """Keywords and foreign arrays may be all that is unusual, so the entry gets another try."""
        values = bind(self.plan, positional, keywords)
        if (views := self._views(values)) or keywords:
            if (result := self._retried(values, views)) is not _DECLINED:
                return result
            # The others are converted again, so that a refusal can speak of them in their own terms.
            values = [
                views[i] if i in views and is_consumed(v) else v for i, v in enumerate(values)
            ]
        return self._converting(values)

    def _views(self, values: Sequence[object]) -> dict[int, object]:
        """The array for each foreign argument, by its place."""
        views: dict[int, object] = {}
        for i, (parameter, value) in enumerate(zip(self.plan.parameters, values, strict=True)):
            is_foreign = not isinstance(value, np.ndarray | BufferBase)
            if is_foreign and isinstance(parameter.type, MemRefSpec):
                view = as_array(value, parameter.who, parameter.position in self.plan.viewed)
                if view is not None:
                    views[i] = view
        torch_fast_path.notice(values[i] for i in views)
        return views

    def _retried(self, values: Sequence[object], views: Mapping[int, object]) -> object:
        result = None
        try:
            result = self._retry(*(views.get(i, value) for i, value in enumerate(values)))
            return result
        finally:  # A kernel that has failed may have written too.
            for i in () if result is _DECLINED else views:
                if self.plan.parameters[i].is_written or self.plan.parameters[i].reaches_handler:
                    mark_written(values[i])

    def _converting(self, values: list[object]) -> Any:
        plan, record = self.plan, bytearray(self.plan.record.size_bytes)
        checked = [self.check(i, value) for i, value in enumerate(values)]
        arrays = check_overlaps(checked)
        for i, value in enumerate(checked):
            parameter, codec = plan.parameters[i], self.codecs[i]
            if isinstance(value, Borrowed):
                assert isinstance(codec, MemRefCodec)
                is_writable = not (value.mismatch or value.tensor) and value.is_writable
                record[plan.writable_offset_bytes(parameter)] = is_writable
                value.copy_in()
                first = memory_of(value.passed).ctypes.data
                data, values[i] = codec.encode(value, first, first), value.passed
            else:
                data = value
            start = plan.value_offset_bytes(parameter)
            record[start : start + len(data)] = data
        try:
            return self._run(bytes(record), *values)
        finally:  # A kernel that fails in place keeps what it wrote until then, so this one does too.
            for array in arrays:
                array.copy_back()


def _usage(plan: CallPlan | Written) -> str:
    listed = ", ".join(f"{parameter.name}: {parameter.shown}" for parameter in plan.parameters)
    return f"note: call it as {plan.name}({listed})"


def check_count(plan: CallPlan | Written, count: int) -> None:
    if count != (wanted := len(plan.parameters)):
        expected = f"{wanted} argument{'s' * (wanted != 1)}"
        raise ArgumentError(f"@{plan.name} takes {expected}, got {count}\n{_usage(plan)}")


def bind(
    plan: CallPlan | Written, positional: Sequence[object], keywords: Mapping[str, object]
) -> list[object]:
    if not keywords and len(positional) == len(plan.parameters):
        return list(positional)
    places = {plan.parameters[i].name: i for i in range(len(plan.parameters))}
    places |= {keyword: i for i, keyword in enumerate(plan.keywords)}
    values = dict(enumerate(positional))
    for keyword, value in keywords.items():
        if keyword not in places or places[keyword] in values:
            fault = "is given twice" if keyword in places else "is not one of its arguments"
            raise ArgumentError(f"@{plan.name}: {keyword!r} {fault}\n{_usage(plan)}")
        values[places[keyword]] = value
    check_count(plan, len(values))
    return [values[i] for i in range(len(values))]
