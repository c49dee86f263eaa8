"""One custom call that Python serves: from its record to the handler, and back."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Attribute, Operation

from rt_types.abi.targets import Target
from rt_types.compiler.plan import element_for
from rt_types.dialects.common import reading
from rt_types.dialects.rt.constraints import result_layout
from rt_types.errors import ArgumentError
from rt_types.lowering.calls import sites
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.target_pass import blaming
from rt_types.runtime.call.borrowing import Loan
from rt_types.runtime.call.codecs import Plain, Viewed, codec_for, write
from rt_types.runtime.callbacks import attributes
from rt_types.runtime.callbacks.escape_check import is_alone
from rt_types.runtime.callbacks.owners import Owners
from rt_types.types.tensors import AnyTensorType


class Handler(NamedTuple):
    """A Python function, and what its call said before its tensors became memrefs."""

    function: Callable[..., Any]
    tensors: Sequence[Attribute | None]
    """For each result, its type if that is a tensor."""
    may_copy: Sequence[bool]
    """For each result. Nobody can be asked to meet a layout that the compiler chose."""

    @staticmethod
    def of(call: Operation, function: Callable[..., Any], may_copy: bool) -> "Handler":
        outputs = sites.call_signature(call).outputs
        tensors = [type if isinstance(type, AnyTensorType) else None for type in outputs]
        is_open = (bool(t) and result_layout(call, i) is None for i, t in enumerate(tensors))
        return Handler(function, tensors, [may_copy or flag for flag in is_open])


class Site:
    def __init__(self, call: Operation, handler: Handler, target: Target) -> None:
        signature = sites.call_signature(call)
        self.name = reading.text(call, "callee")
        self.is_reported = sites.is_reported(call)
        self._handler = handler
        self._keywords = attributes.keywords_of(call)
        self._has_containers = any(
            isinstance(value, dict | list | np.ndarray) for value in self._keywords.values()
        )

        def codec(type: Attribute, is_read_only: bool = False) -> Plain | Viewed:
            if (element := element_for(type, target)) is None:
                reason = f"there is no Python value for {type}, which '{self.name}' passes"
                raise refuse(
                    call, reason, "pass memrefs, tensors and scalars, or give a native handler"
                )
            return codec_for(type, element, target, lambda owner: not is_read_only)

        with blaming(call):
            record = sites.Record.of(signature, target)
        self._readers = [
            (at, codec(signature.inputs.data[i], _has(call, sites.READ_ONLY, i)).read)
            for i, at in record.arguments.items()
        ]
        self._results = [
            (f"its result {i}", at, codec(type), _has(call, sites.EXCLUSIVE, i))
            for i, (at, type) in enumerate(zip(record.results, signature.outputs, strict=True))
        ]

    def serve(self, owners: Owners, context: int, record: int) -> None:
        arguments = [read(record + at, owners, context) for at, read in self._readers]
        keywords = attributes.fresh(self._keywords) if self._has_containers else self._keywords
        values = self._listed(self._handler.function(*arguments, **keywords))
        for i, (who, at, codec, is_exclusive) in enumerate(self._results):
            if isinstance(codec, Plain):
                write(record + at, codec.encode(values[i], who))
                continue
            is_shared = is_exclusive and not is_alone(values, i)
            loan = self._loan(values[i], i, codec, who, is_shared)
            data, allocated = codec.lend(loan, owners, is_argument=False)
            if not owners.host.borrow(context, allocated) & 1:
                raise MemoryError
            write(record + at, data)

    def _listed(self, returned: object) -> list[object]:
        """In a list of our own, so that a tuple which the handler keeps counts as a holder."""
        if len(self._results) == 1:
            return [returned]
        values, count = () if returned is None else returned, len(self._results)
        if isinstance(values, tuple | list) and len(values) == count:
            return list(values)
        found = len(values) if isinstance(values, tuple | list) else f"one {type(values).__name__}"
        raise ArgumentError(
            f"expected {count} results from the handler, got {found}\n"
            f"note: return {'a tuple of that many' if count else 'None'}, as its signature says"
        )

    def _loan(self, value: object, i: int, codec: Viewed, who: str, is_shared: bool) -> Loan:
        loan = codec.loan(value, who, tensor=self._handler.tensors[i])
        if loan.mismatch and not self._handler.may_copy[i]:
            raise loan.refusal_to_copy()
        if (is_shared or not loan.is_writable) and 0 not in loan.given.shape:
            loan.mismatch = loan.mismatch or "the kernel needs memory that it may write"
        return loan


def _has(call: Operation, mark: str, position: int) -> bool:
    which = sites.RESULT_MARKS if mark == sites.EXCLUSIVE else sites.ARGUMENT_MARKS
    return mark in sites.marks(call, which, position)
