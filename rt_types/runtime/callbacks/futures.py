"""The future that stands for an async result."""

import concurrent.futures
import threading
import weakref
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from rt_types.errors import KernelError
from rt_types.locking import after_fork
from rt_types.runtime.callbacks.bridge import Bridge, tasks

_T = TypeVar("_T")
_pending: "weakref.WeakSet[Future]" = weakref.WeakSet()


class Future(concurrent.futures.Future[Any]):
    """The result of a task. It is running from the start, and can be awaited."""

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        _pending.add(self)

    def __await__(self) -> Generator[Any, None, Any]:
        import asyncio  # It is slow to import, and loaded already if anything awaits.

        return asyncio.wrap_future(self).__await__()

    def result(self, timeout: float | None = None) -> Any:
        try:
            return self._waiting(super().result, timeout)
        finally:
            del self  # Its exception would reach it again, through this frame.

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return self._waiting(super().exception, timeout)

    def _waiting(self, wait: Callable[[float | None], _T], timeout: float | None) -> _T:
        """A worker that waits in a handler or a callback has another take its place."""
        must_wait = not self.done()
        if must_wait and Bridge.is_closed:
            raise KernelError(
                "the interpreter is exiting, so this result will never arrive\n"
                "note: wait for it earlier, such as in an atexit callback"
            )
        if must_wait:
            tasks().stand_aside(True)
        try:
            return wait(timeout)
        finally:
            del self, wait
            if must_wait:
                tasks().stand_aside(False)


def settle(future: Future, value: object, error: BaseException | None = None) -> None:
    _pending.discard(future)
    with suppress(concurrent.futures.InvalidStateError):  # A fork or its user has done so already.
        if error is None:
            future.set_result(value)
        else:
            future.set_exception(error)


def when_done(futures: Sequence[Future], action: Callable[[], object]) -> None:
    """Call `action` on a thread of its own, since a chain of callbacks would use up the stack."""
    remaining, lock = [action] * len(futures), threading.Lock()

    def count(_: object) -> None:
        with lock:
            due, is_last = remaining.pop(), not remaining
        if is_last:
            threading.Thread(target=due, name="rt-types", daemon=True).start()

    for future in futures:
        future.add_done_callback(count)


def _fail_inherited() -> None:
    for future in list(_pending):
        # Another thread may have held its lock, and its callbacks and waiters are the parent's.
        vars(future).update(_condition=threading.Condition(), _done_callbacks=[], _waiters=[])
        message = "the task ran in the process that forked this one\nnote: call the kernel again"
        settle(future, None, KernelError(message))


after_fork(_fail_inherited)
