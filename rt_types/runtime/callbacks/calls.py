"""One call with callbacks: what must live until its last task ends, and the events that it handles."""

import contextvars
import ctypes
import sys
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from rt_types.abi.runtime_structs import ENDED, FREED, IS_FORGOTTEN, PAYLOAD_OFFSET_BYTES, READY
from rt_types.compiler.artifact import IS_VARIABLE, Artifact, CustomCall
from rt_types.errors import Error, KernelError
from rt_types.native.ir_text import c_text
from rt_types.runtime.call.borrowing import Borrowed
from rt_types.runtime.call.codecs import Codec
from rt_types.runtime.call.tuples import with_tuples
from rt_types.runtime.callbacks.bridge import Bridge, bridge, tasks
from rt_types.runtime.callbacks.futures import Future, settle
from rt_types.runtime.callbacks.handlers import Site
from rt_types.runtime.callbacks.owners import Owners
from rt_types.runtime.jit import cpython
from rt_types.runtime.jit.units import Units

_INTERRUPTS = KeyboardInterrupt | SystemExit


class Program:
    """What the functions of a module that use callbacks share."""

    def __init__(
        self, artifact: Artifact, code: Units, handlers: Mapping[CustomCall, Any], may_copy: bool
    ) -> None:
        self.bridge, target = bridge(), artifact.target
        served = {c: h if c.stub else with_tuples(h, c.written) for c, h in handlers.items()}
        self.sites = [Site(s, served[s.call], target, may_copy) for s in artifact.call_sites]
        is_variable = ctypes.PYFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)(code.addresses[IS_VARIABLE])
        self.new_owners = partial(Owners, self.bridge, code, is_variable, cpython.viewer(target))


class _Cause(NamedTuple):
    text: ctypes.Array[ctypes.c_char]
    error: BaseException
    is_whole: bool
    """Whether the text is all of the message."""


class _Watch(NamedTuple):
    future: Future
    handle: int
    codec: Codec | None


def described(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    name = type(error).__name__
    return text if isinstance(error, Error) else f"{name}: {text}" if text else name


def warn_of(lost: BaseException) -> None:
    message = f"a task has failed, and nothing awaited it: {described(lost)}"
    warnings.warn(message, RuntimeWarning, stacklevel=1)


class Call:
    """Native code holds it until the call ends. Then it lets go of everything, so that a traceback
    which reaches it delays no free."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.owners = program.new_owners()
        self.borrowed: list[Borrowed] = []
        self.has_ended = False
        self.ending: Future | None = None
        """What completes last of all, if somebody waits for that. Its value is a lost failure."""
        self._has_reported = False
        self._caller = contextvars.copy_context()
        """Where Python has context-aware warnings, this holds the caller's filters."""
        self.interrupt: BaseException | None = None
        """A KeyboardInterrupt or the like that no failure carries. No handler runs after it."""
        self._causes: dict[int, _Cause] = {}
        self._watches: dict[int, _Watch] = {}
        self._held_back: list[tuple[Future, object, BaseException | None]] = []

    @property
    def has_write_backs(self) -> bool:
        return bool(self.borrowed) and any(a.is_written and a.mismatch for a in self.borrowed)

    def __call__(self, event: int, context: int, data: int, raised: BaseException | None) -> bool:
        if event >= 0:
            site = self.program.sites[event]
            if (stop := raised or self.interrupt) is not None:
                return self._fail(site, context, stop)
            try:
                site.serve(self.owners, context, data)
            except BaseException as error:
                return self._fail(site, context, error)
            return True
        self.interrupt = self.interrupt or raised
        if event == IS_FORGOTTEN:
            return self.owners.is_forgotten(data)
        if event == FREED:
            self.owners.forget(data)
        elif event == READY:
            self._arrive(context, data)
        elif event == ENDED:
            self._end(context)
        return True

    def cause(self, text: str, error: BaseException, is_whole: bool = False) -> int:
        """The address of a text for `rt.set_cause`, by which `failure` finds the exception again."""
        buffer = ctypes.create_string_buffer(c_text(text))
        self._causes[ctypes.addressof(buffer)] = _Cause(buffer, error, is_whole)
        return ctypes.addressof(buffer)

    def failure(self, context: int) -> BaseException | None:
        """The exception for what a context holds."""
        native = self.program.bridge
        if (message := native.message(context)) is None:
            return None
        self._has_reported = True
        if (cause := self._causes.get(native.cause(context))) is None:
            return KernelError(message)
        if isinstance(cause.error, _INTERRUPTS):
            return cause.error
        error = KernelError(cause.text.value.decode() if cause.is_whole else message)
        error.__cause__ = cause.error
        return error

    def watch(self, context: int, handle: int, codec: Codec | None, future: Future) -> None:
        if Bridge.is_closed:  # No worker could report it any more.
            tasks().block(handle)
        self._watches[id(future)] = _Watch(future, handle, codec)
        if not tasks().watch(context, handle, id(future)):
            del self._watches[id(future)]
            settle(future, None, KernelError("cannot wait for a task: out of memory or of threads"))

    def _fail(self, site: Site, context: int, error: BaseException) -> bool:
        if site.is_reported:
            self.program.bridge.set_cause(context, self.cause(described(error), error))
        elif isinstance(error, _INTERRUPTS):
            self.interrupt = error
        return False

    def _arrive(self, context: int, mark: int) -> None:
        if mark not in self._watches:
            return
        outcome = self._watches[mark].future, *self._outcome(context, self._watches[mark])
        del self._watches[mark]
        if self.has_write_backs:
            self._held_back.append(outcome)
        else:
            settle(*outcome)

    def _outcome(self, context: int, watch: _Watch) -> tuple[object, BaseException | None]:
        if (failure := self.failure(context)) is not None or watch.codec is None:
            return None, failure
        try:
            payload = watch.handle + PAYLOAD_OFFSET_BYTES
            return self.owners.read(watch.codec, payload, context, None), None
        except Exception as error:
            return None, error.with_traceback(None)

    def _end(self, first_failure: int) -> None:
        lost = None if self._has_reported else self.failure(first_failure)
        self.has_ended, failure = True, None
        while self.borrowed:
            try:  # A kernel that fails in place keeps what it wrote until then, so this does too.
                self.borrowed.pop().copy_back()
            except Exception as error:
                failure = error.with_traceback(None)
        self.owners.clear()
        self._causes.clear()
        while self._held_back:
            future, value, own = self._held_back.pop(0)
            settle(future, value, own or failure)
        if self.ending is not None:
            settle(self.ending, lost, failure)
        elif lost is not None:
            try:
                self._caller.run(warn_of, lost)
            except Warning as error:  # A filter has made it an error, and there is no caller.
                sys.excepthook(type(error), error, None)
        self.ending, self._caller = None, contextvars.Context()
