"""An async argument: a native token or value that Python makes ready."""

import concurrent.futures
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rt_types.abi.runtime_structs import PAYLOAD_OFFSET_BYTES
from rt_types.errors import KernelError
from rt_types.foreign.dynamo import untraced
from rt_types.runtime.call.codecs import write
from rt_types.runtime.callbacks.bridge import tasks
from rt_types.runtime.callbacks.calls import Call, described
from rt_types.runtime.callbacks.futures import Future, when_done


class MustWait(Exception):
    """A value needs a copy, which would miss what a pending kernel has yet to write."""


class Promise:
    """The native side has one reference for the kernel to borrow, and one for `fulfil` to drop."""

    def __init__(self, call: Call, who: str, size_bytes: int) -> None:
        self._call: Call | None = None
        self._tasks, self._who, self._process = tasks(), who, os.getpid()
        self._accept: Callable[[object], bytes] | None = None
        self._others: Sequence[Future] = ()
        self.handle: int = self._tasks.promise(size_bytes)
        if not self.handle:
            raise KernelError(f"{who}: cannot allocate: out of memory")
        self._tasks.retain(self.handle)
        self._call = call

    def keep(self, data: bytes) -> None:
        write(self.handle + PAYLOAD_OFFSET_BYTES, data)
        self._finish(None)

    def follow(
        self,
        future: concurrent.futures.Future[Any],
        accept: Callable[[object], bytes],
        others: Sequence[Future],
    ) -> None:
        """`accept` checks the value, and may have to wait for the `others`."""
        self._accept, self._others = accept, others
        future.add_done_callback(self._arrive)

    @untraced
    def _arrive(self, future: concurrent.futures.Future[Any]) -> None:
        if self._call is None or self._accept is None or self._process != os.getpid():
            return
        if self._call.has_ended:
            self._finish(None)
        elif future.cancelled():
            self._break(f"{self._who} was cancelled", concurrent.futures.CancelledError())
        elif isinstance(error := future.exception(), KernelError):
            self._break(str(error), error)
        elif error is not None:
            self._break(f"{self._who} has failed: {described(error)}", error)
        else:
            try:
                self.keep(self._accept(future.result()))
            except MustWait:
                when_done(self._others, partial(self._arrive, future))
            except Exception as refusal:
                self._break(described(refusal), refusal.with_traceback(None))

    def _break(self, text: str, error: BaseException) -> None:
        assert self._call is not None
        self._finish(self._call.cause(text, error, is_whole=True))

    def _finish(self, cause: int | None) -> None:
        """A future keeps its callbacks for ever, so this must not keep the call."""
        self._tasks.fulfil(self.handle, cause)
        self._call, self._accept, self._others = None, None, ()

    def __del__(self, process: Callable[[], int] = os.getpid) -> None:
        if self._call is not None and self._process == process():
            text = f"{self._who} is a future that was dropped before it had a result"
            self._break(text, KernelError(text))
