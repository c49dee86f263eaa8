"""The handlers of custom calls, on their way into a pickle."""

import pickle
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module

from rt_types.errors import PickleError
from rt_types.pickles import Reduced, reduced
from rt_types.runtime.libraries.native_handlers import is_native

# A handler may refer to its own module, whose pickle then comes back to that handler.
_on_trial: ContextVar[tuple[int, ...]] = ContextVar("on_trial", default=())


@dataclass(frozen=True)
class _ByValue:
    data: bytes

    def __reduce__(self) -> Reduced:
        return reduced("handler", self.data)


def packed_handlers(handlers: Mapping[str, object]) -> dict[str, object]:
    return {name: packed(f"the handler '{name}'", handler) for name, handler in handlers.items()}


def packed(who: str, handler: object) -> object:
    """Left to the caller's pickler if any can take it. A failure there would not name it."""
    if isinstance(handler, str) or id(handler) in _on_trial.get():
        return handler
    if is_native(handler):
        raise PickleError(
            f"cannot pickle {who}: it is machine code in this process\n"
            "note: give the name of its symbol, and its library in shared_libs"
        )
    before = _on_trial.set((*_on_trial.get(), id(handler)))
    try:
        pickle.dumps(handler)
    except Exception as error:
        return _by_value(who, handler, error)
    finally:
        _on_trial.reset(before)
    return handler


def _by_value(who: str, handler: object, refusal: Exception) -> _ByValue:
    try:
        return _ByValue(import_module("cloudpickle").dumps(handler))
    except Exception as error:
        is_missing = isinstance(error, ImportError)
        remedy = "define it at the top of a module that the other process can import"
        raise PickleError(
            f"cannot pickle {who}: {refusal if is_missing else error}\n"
            f"note: {remedy}{', or install cloudpickle' * is_missing}"
        ) from error
