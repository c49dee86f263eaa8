"""Reading MLIR: the `rt` and `async` dialects, and the ops, syntax and checks that xDSL lacks.

Each repair lives in the file or folder named for its dialect. xDSL's own classes are never changed.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.ir import Dialect

    from rt_types.dialects.registry import new_context

    ASYNC: Dialect
    RT: Dialect

__all__ = ["ASYNC", "RT", "new_context"]

_HOMES = {
    "ASYNC": ("async_", "DIALECT"),
    "RT": ("rt.ops", "DIALECT"),
    "new_context": ("registry", "new_context"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home, attribute = _HOMES[name]
        return getattr(import_module(f"{__name__}.{home}"), attribute)


def __dir__() -> list[str]:
    return __all__
