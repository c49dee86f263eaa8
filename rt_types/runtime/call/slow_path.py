"""The one Python path: it converts what a native entry does not recognise, or says what is wrong."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import VectorType

from rt_types.abi.packing.stored import Stored
from rt_types.compiler.plan import CallPlan, Parameter
from rt_types.errors import ArgumentError
from rt_types.foreign.dynamo import untraced
from rt_types.foreign.frameworks import mark_written
from rt_types.foreign.views import as_array, is_consumed, writable_remedy
from rt_types.runtime.call import torch_fast_path
from rt_types.runtime.call.borrowing import Loan, keep_values, refuse_hidden_overlaps
from rt_types.runtime.call.scalars import encode_scalar
from rt_types.runtime.call.vectors import encode_vector
from rt_types.types.shaped import AnyMemRefType

_DECLINED = object()


def decline(*arguments: object) -> object:
    """Stands in for the Python path in `PythonPath.retry`."""
    return _DECLINED


@dataclass(frozen=True)
class PythonPath:
    plan: CallPlan
    may_copy: bool
    run: Callable[..., Any]
    """The native function that takes the plan's record, and then the owner of each argument."""
    retry: Callable[..., Any]
    """The native entry, with `decline` as its Python path."""

    @untraced
    def __call__(self, /, *positional: object, **keywords: object) -> Any:
        """Keywords and foreign arrays may be all that is unusual, so the entry gets another turn."""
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
            if isinstance(value, np.ndarray | Stored) or not isinstance(
                parameter.type, AnyMemRefType
            ):
                continue
            if (view := as_array(value, parameter.who, self.plan.is_viewed(parameter))) is not None:
                views[i] = view
        torch_fast_path.notice(values[i] for i in views)
        return views

    def _retried(self, values: Sequence[object], views: Mapping[int, object]) -> object:
        result = None
        try:
            result = self.retry(*(views.get(i, value) for i, value in enumerate(values)))
            return result
        finally:  # A kernel that has failed may have written too.
            for i in () if result is _DECLINED else views:
                if self.plan.parameters[i].is_written or self.plan.parameters[i].is_handed:
                    mark_written(values[i])

    def _converting(self, values: list[object]) -> Any:
        plan = self.plan
        record, loans = bytearray(plan.record.size_bytes), {}

        def write(offset_bytes: int, data: bytes) -> None:
            record[offset_bytes : offset_bytes + len(data)] = data

        for i, (parameter, value) in enumerate(zip(plan.parameters, values, strict=True)):
            if isinstance(parameter.type, AnyMemRefType):
                loan = Loan.of(
                    value,
                    parameter.type,
                    parameter.element,
                    parameter.who,
                    parameter.is_written,
                    parameter.tensor,
                    lasts=plan.is_viewed(parameter),
                )
                loans[i] = checked_loan(plan, parameter, loan, self.may_copy)
            else:
                write(plan.value_offset_bytes(parameter), self._encode(parameter, value))
        keep_values(list(loans.values()))
        refuse_hidden_overlaps(list(loans.values()))

        descriptors = []  # An unranked memref points into its own, until the call has ended.
        for i, loan in loans.items():
            descriptors.append(loan.lend(plan.target))
            values[i] = loan.passed
            write(plan.value_offset_bytes(plan.parameters[i]), descriptors[-1].data)
            is_writable = not (loan.mismatch or loan.tensor) and loan.is_writable
            write(plan.writable_offset_bytes(plan.parameters[i]), bytes([is_writable]))
        try:
            return self.run(bytes(record), *values)
        finally:  # A kernel that fails in place keeps what it wrote until then, so this one does too.
            for loan in loans.values():
                loan.give_back()

    def _encode(self, parameter: Parameter, value: object) -> bytes:
        if not isinstance(parameter.type, VectorType):
            return encode_scalar(value, parameter.element, parameter.who)
        size_bytes = self.plan.storage(parameter.type).size_bytes
        return encode_vector(value, parameter.type, parameter.element, size_bytes, parameter.who)


def checked_loan(plan: CallPlan, parameter: Parameter, loan: Loan, may_copy: bool) -> Loan:
    if loan.is_written and not loan.is_writable:
        raise ArgumentError(
            f"{parameter.who}: @{plan.name} may write to it, but the array is read-only\n"
            f"note: {writable_remedy(loan.source)}"
        )
    if loan.mismatch and not may_copy:
        raise loan.refusal_to_copy()
    if parameter.is_handed and loan.is_writable:
        loan.is_written = True
    return loan


def _usage(plan: CallPlan) -> str:
    listed = ", ".join(f"{parameter.name}: {parameter.shown}" for parameter in plan.parameters)
    return f"note: call it as {plan.name}({listed})"


def check_count(plan: CallPlan, count: int) -> None:
    if count != (wanted := len(plan.parameters)):
        expected = f"{wanted} argument{'s' * (wanted != 1)}"
        raise ArgumentError(f"@{plan.name} takes {expected}, got {count}\n{_usage(plan)}")


def bind(
    plan: CallPlan, positional: Sequence[object], keywords: Mapping[str, object]
) -> list[object]:
    if not keywords and len(positional) == len(plan.parameters):
        return list(positional)
    places = {parameter.name: i for i, parameter in enumerate(plan.parameters)}
    places |= {keyword: i for i, keyword in enumerate(plan.keywords)}
    values = dict(enumerate(positional))
    for keyword, value in keywords.items():
        if keyword not in places or places[keyword] in values:
            fault = "is given twice" if keyword in places else "is not one of its arguments"
            raise ArgumentError(f"@{plan.name}: {keyword!r} {fault}\n{_usage(plan)}")
        values[places[keyword]] = value
    check_count(plan, len(values))
    return [values[i] for i in range(len(values))]
