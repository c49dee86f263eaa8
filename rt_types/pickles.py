"""The format of our pickles: each is a call of `restore`, with a version, a kind and plain fields.

Stored pickles name that function, so it must keep its name and its module, and go on reading
every version. All else may move.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias

from rt_types.errors import ParseError
from rt_types.locking import LOCK

VERSION = 1

Reduced: TypeAlias = tuple[Callable[..., Any], tuple[object, ...]]

# By name, so that a layout's pickle does not load LLVM.
_READERS = {
    "tile": "rt_types.layout.xla.values:Tile",
    "layout": "rt_types.layout.xla.values:as_layout",
    "shape": "rt_types.layout.xla.shapes:parse_shape",
    "buffer": "rt_types.runtime.buffers:restore_buffer",
    "compilation": "rt_types.runtime.pickling.restoring:restore_compilation",
    "module": "rt_types.runtime.pickling.restoring:restore_module",
    "function": "rt_types.runtime.pickling.restoring:FunctionHolder",
    "jit": "rt_types.frameworks.jax.dispatch:restore",
    "handler": "pickle:loads",
}


def reduced(kind: str, *fields: object) -> Reduced:
    """What a `__reduce__` returns."""
    return restore, (VERSION, kind, *fields)


def restore(version: int, kind: str = "", *fields: object) -> Any:
    if version != VERSION:
        raise ParseError(
            f"this pickle has format {version!r}, but this release reads {VERSION}\n"
            "note: upgrade rt-types"
        )
    if kind not in _READERS:
        raise ParseError(
            f"this pickle holds a {kind!r}, which this release does not know\nnote: upgrade rt-types"
        )
    module, name = _READERS[kind].split(":")
    with LOCK:
        reader = getattr(import_module(module), name)
    return reader(*fields)
