"""Calling a function that may reach a Python handler or a task, or that has async types."""

import concurrent.futures
import ctypes
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from rt_types.abi.packing.specs import TokenSpec
from rt_types.abi.runtime_structs import CONTEXT_BYTES
from rt_types.compiler.plan import CallPlan
from rt_types.errors import ArgumentError, KernelError
from rt_types.foreign.dynamo import untraced
from rt_types.runtime.call import borrowing
from rt_types.runtime.call.borrowing import Borrowed
from rt_types.runtime.call.codecs import MemRefCodec, codec_for, write
from rt_types.runtime.call.slow_path import SlowPath, bind, check_overlaps
from rt_types.runtime.call.tuples import as_returned
from rt_types.runtime.callbacks.bridge import tasks
from rt_types.runtime.callbacks.calls import Call, Program, warn_of
from rt_types.runtime.callbacks.futures import Future, settle, when_done
from rt_types.runtime.callbacks.promises import MustWait, Promise

_RUN = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_Checked = bytes | Borrowed | concurrent.futures.Future[Any]


class CallbackPath(SlowPath):
    """The slow path that every call of such a function takes. It opens the context itself."""

    def __init__(
        self, plan: CallPlan, may_copy: bool, program: Program, locate: Callable[[], int]
    ) -> None:
        super().__init__(plan, may_copy)
        self.waits_for_tasks = False
        """Whether a call lasts until its last task ends, and raises a failure that is lost."""
        self._program = program
        self._locate = locate
        self._results = [
            None if isinstance(result.type, TokenSpec) else codec_for(result.type, plan.target)
            for result in plan.results
        ]
        self._argument_offsets = list(map(plan.value_offset_bytes, plan.parameters))
        self._result_offsets = list(plan.result_record.offsets_bytes.values())
        self._futures = [i for i, result in enumerate(plan.results) if result.is_async]
        size_bytes = CONTEXT_BYTES + plan.record.size_bytes + plan.result_record.size_bytes
        self._frame = ctypes.c_int64 * (size_bytes // 8 + 1)
        if self._futures or any(parameter.is_async for parameter in plan.parameters):
            tasks()

    @cached_property
    def _run(self) -> Callable[[int, int, int], int]:
        return _RUN(self._locate())

    @untraced
    def __call__(self, /, *positional: object, **keywords: object) -> Any:
        values = bind(self.plan, positional, keywords)
        checked: list[_Checked] = [
            value
            if parameter.is_async and isinstance(value, concurrent.futures.Future)
            else self.check(i, value)
            for i, (parameter, value) in enumerate(zip(self.plan.parameters, values, strict=True))
        ]
        has_copies = any(array.mismatch for array in check_overlaps(checked))
        pending = [value for value in checked if isinstance(value, Future) and not value.done()]
        futures = {i: Future() for i in self._futures}
        if not (has_copies and pending):
            return self._start(checked, pending, futures)
        # A copy that was taken now would miss what those kernels have yet to write.
        if futures and len(futures) == len(self._results):
            when_done(pending, partial(self._start_late, checked, futures))
            return as_returned(list(futures.values()))
        for future in pending:
            future.exception()
        return self._start(checked, [], futures)

    def check(self, i: int, value: object) -> bytes | Borrowed:
        parameter = self.plan.parameters[i]
        if parameter.is_async and hasattr(type(value), "__await__"):
            raise ArgumentError(
                f"{parameter.who}: expected a value or a concurrent.futures.Future, got "
                f"{type(value).__module__}.{type(value).__name__}\n"
                "note: await it first, or pass what asyncio.run_coroutine_threadsafe returns"
            )
        if not isinstance(parameter.type, TokenSpec):
            return super().check(i, value)
        if value is not None:
            raise ArgumentError(
                f"{parameter.who}: expected a future or None for {parameter.type}, got "
                f"{type(value).__name__}\nnote: give a concurrent.futures.Future, or None for no wait"
            )
        return b""

    def _encode(self, call: Call, i: int, value: bytes | Borrowed) -> bytes:
        codec = self.codecs[i]
        if isinstance(value, bytes):
            return value
        assert isinstance(codec, MemRefCodec)
        data, _ = call.owners.borrow(codec, value, is_argument=True)
        call.borrowed.append(value)
        return data

    def _accept(self, call: Call, i: int, pending: Sequence[Future], value: object) -> bytes:
        """The content for the value of a future. That of a token's does not count."""
        is_token = isinstance(self.plan.parameters[i].type, TokenSpec)
        checked = self.check(i, None if is_token else value)
        if isinstance(checked, Borrowed):
            if checked.tensor:
                borrowing.protect_tensors([*call.borrowed, checked])
            for tensor in borrowing.overwritten_tensors([*call.borrowed, checked]):
                raise ArgumentError(
                    f"{checked.who} is written, and overlaps {tensor.who}, a tensor that is in use\n"
                    "note: pass a copy of one of them"
                )
            if checked.mismatch and not all(future.done() for future in pending):
                raise MustWait
            borrowing.refuse_hidden_overlaps([*call.borrowed, checked])
        return self._encode(call, i, checked)

    def _start_late(self, checked: Sequence[_Checked], futures: dict[int, Future]) -> None:
        try:
            self._start(checked, [], dict(futures))
        except BaseException as error:
            for future in futures.values():
                settle(future, None, error.with_traceback(None))

    def _start(
        self, checked: Sequence[_Checked], pending: Sequence[Future], futures: dict[int, Future]
    ) -> Any:
        call, frame, bridge = Call(self._program), self._frame(), self._program.bridge
        context, is_watched = ctypes.addressof(frame), False
        if not bridge.open(context, call):
            raise KernelError("cannot allocate: out of memory")
        try:
            results = self._invoke(call, context, checked, pending, futures)
            is_watched = bool(futures)
        finally:
            must_wait = self.waits_for_tasks or (not is_watched and call.has_write_backs)
            ending = call.ending = Future() if must_wait else None
            bridge.close(context)
            if call.interrupt is not None:
                raise call.interrupt
            lost = None if ending is None else ending.result()
        if lost is not None:
            if self.waits_for_tasks:
                raise lost
            warn_of(lost)
        return as_returned(results)

    def _invoke(
        self,
        call: Call,
        context: int,
        checked: Sequence[_Checked],
        pending: Sequence[Future],
        futures: dict[int, Future],
    ) -> list[object]:
        record = context + CONTEXT_BYTES
        returned, handles = record + self.plan.record.size_bytes, list[int]()
        try:
            self._pass(call, record, checked, pending, handles)
            if not self._run(context, record, returned):
                raise call.failure(context) or KernelError(f"@{self.plan.name} has failed")
            at = [returned + offset_bytes for offset_bytes in self._result_offsets]
            given = {i: ctypes.c_void_p.from_address(at[i]).value or 0 for i in futures}
            handles += given.values()
            results = [
                futures[i]
                if codec is None or i in futures
                else call.owners.read(codec, at[i], context, None)
                for i, codec in enumerate(self._results)
            ]
            for i, handle in given.items():
                call.watch(context, handle, self._results[i], futures[i])
            return results
        finally:
            for handle in handles:
                tasks().drop(handle)

    def _pass(
        self,
        call: Call,
        record: int,
        checked: Sequence[_Checked],
        pending: Sequence[Future],
        handles: list[int],
    ) -> None:
        """Fill the record. The futures come last, so that their values meet all the other arguments."""
        promised = []
        for i, (parameter, value) in enumerate(zip(self.plan.parameters, checked, strict=True)):
            at = record + self._argument_offsets[i]
            if not parameter.is_async:
                assert isinstance(value, bytes | Borrowed)
                write(at, self._encode(call, i, value))
                continue
            size_bytes = 0 if isinstance(parameter.type, TokenSpec) else self.codecs[i].size_bytes
            promise = Promise(call, parameter.who, size_bytes)
            handles.append(promise.handle)
            ctypes.c_void_p.from_address(at).value = promise.handle
            if isinstance(value, bytes | Borrowed):
                promise.keep(self._encode(call, i, value))
            else:
                promised.append((i, promise, value))
        for i, promise, future in promised:
            promise.follow(future, partial(self._accept, call, i, pending), pending)
