"""The one Python path: it converts what a native entry does not recognise, or says what is wrong."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import VectorType

from rt_types.abi import arrays
from rt_types.abi.arrays import NDArray
from rt_types.abi.packing import pack_checked
from rt_types.errors import ArgumentError
from rt_types.runtime import staging
from rt_types.runtime.plan import CallPlan, Parameter
from rt_types.runtime.scalars import encode_scalar
from rt_types.runtime.vectors import encode_vector
from rt_types.types.shaped import AnyMemRefType


@dataclass(slots=True)
class _Array:
    parameter: Parameter
    type: AnyMemRefType
    given: NDArray
    mismatch: str | None

    @property
    def fault(self) -> str:
        return f"{self.parameter.who} does not lie as {self.type} says: {self.mismatch}"


@dataclass(frozen=True)
class PythonPath:
    plan: CallPlan
    may_copy: bool
    run: Callable[..., Any]
    """The native function that takes the plan's record, and then the owner of each argument."""

    def __call__(self, /, *positional: object, **keywords: object) -> Any:
        plan = self.plan
        values = _bind(plan, positional, keywords)
        record, checked = bytearray(plan.record.size_bytes), {}

        def write(offset_bytes: int, data: bytes) -> None:
            record[offset_bytes : offset_bytes + len(data)] = data

        for i, (parameter, value) in enumerate(zip(plan.parameters, values, strict=True)):
            if isinstance(parameter.type, AnyMemRefType):
                checked[i] = self._check(parameter, parameter.type, value)
            else:
                write(plan.value_offset_bytes(parameter), self._encode(parameter, value))
        _refuse_hidden_overlaps(list(checked.values()))

        copies: list[tuple[NDArray, NDArray]] = []
        descriptors = []  # An unranked memref points into its own, until the call has ended.
        for i, array in checked.items():
            passed = _copy(array) if array.mismatch else array.given
            if array.mismatch and array.parameter.is_written:
                copies.append((passed, array.given))
            values[i] = passed
            descriptors.append(pack_checked(passed, array.type, plan.target, array.parameter.who))
            write(plan.value_offset_bytes(array.parameter), descriptors[-1].data)
            is_writable = not array.mismatch and passed.flags.writeable
            write(plan.writable_offset_bytes(array.parameter), bytes([is_writable]))
        try:
            return self.run(bytes(record), *values)
        finally:  # A kernel that fails in place keeps what it wrote until then, so this one does too.
            for copy, original in copies:
                original[...] = copy

    def _encode(self, parameter: Parameter, value: object) -> bytes:
        if not isinstance(parameter.type, VectorType):
            return encode_scalar(value, parameter.element, parameter.who)
        size_bytes = self.plan.storage(parameter.type).size_bytes
        return encode_vector(value, parameter.type, parameter.element, size_bytes, parameter.who)

    def _check(self, parameter: Parameter, type: AnyMemRefType, value: object) -> _Array:
        given = arrays.check_array(value, type, parameter.element, parameter.who)
        if parameter.is_written and not given.flags.writeable:
            raise ArgumentError(
                f"{parameter.who}: @{self.plan.name} may write to it, but the array is read-only\n"
                "note: pass a writable array, such as a .copy()"
            )
        array = _Array(
            parameter, type, given, arrays.layout_mismatch(given, type, parameter.element)
        )
        if array.mismatch and not self.may_copy:
            raise ArgumentError(
                f"{array.fault}\n"
                "note: copy it into that layout, declare the stride as '?', or use on_mismatch='copy'"
            )
        return array


def _usage(plan: CallPlan) -> str:
    listed = ", ".join(f"{parameter.name}: {parameter.type}" for parameter in plan.parameters)
    return f"note: call it as {plan.name}({listed})"


def check_count(plan: CallPlan, count: int) -> None:
    if count != (wanted := len(plan.parameters)):
        expected = f"{wanted} argument{'s' * (wanted != 1)}"
        raise ArgumentError(f"@{plan.name} takes {expected}, got {count}\n{_usage(plan)}")


def _bind(
    plan: CallPlan, positional: Sequence[object], keywords: Mapping[str, object]
) -> list[object]:
    names = [parameter.name for parameter in plan.parameters]
    for keyword in keywords:
        if keyword not in names[len(positional) :]:
            fault = "is given twice" if keyword in names else "is not one of its arguments"
            raise ArgumentError(f"@{plan.name}: {keyword!r} {fault}\n{_usage(plan)}")
    check_count(plan, len(positional) + len(keywords))
    return [*positional, *(keywords[name] for name in names[len(positional) :])]


def _refuse_hidden_overlaps(checked: Sequence[_Array]) -> None:
    """A copy would not see the writes to memory that it shares, nor pass on its own."""
    for array in (array for array in checked if array.mismatch):
        given, is_written = array.given, array.parameter.is_written
        for other in checked:
            if other is array:
                is_hidden = is_written and staging.repeats_elements(
                    given.shape, given.strides, given.itemsize
                )
            else:
                is_hidden = (is_written or other.parameter.is_written) and staging.overlap(
                    given, other.given
                )
            if is_hidden:
                raise ArgumentError(
                    f"{array.fault}; a copy would hide its overlap with "
                    f"{'itself' if other is array else other.parameter.who}, and the kernel writes there\n"
                    "note: pass a .copy() of your own, or declare the strides as '?'"
                )


def _copy(array: _Array) -> NDArray:
    given = array.given
    strides = staging.complete_strides(given.shape, arrays.required_strides(array.type, given))
    if staging.repeats_elements(given.shape, strides):
        raise ArgumentError(
            f"{array.fault}; no copy can, because that layout gives several indices one element\n"
            "note: pass a view with those strides, such as np.broadcast_to gives"
        )
    try:
        return staging.staged_copy(given, strides)
    except (MemoryError, ValueError, OverflowError):
        raise ArgumentError(
            f"{array.fault}; there is no memory for a copy of shape {given.shape}\n"
            "note: declare the strides as '?', so that it needs none"
        ) from None
