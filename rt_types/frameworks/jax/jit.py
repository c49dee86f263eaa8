"""`rt.jit`. JAX is imported when it is called."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from rt_types.arguments import diagnosed, shown, thread_count
from rt_types.errors import ArgumentError
from rt_types.frameworks import require
from rt_types.runtime.compilation import pinned
from rt_types.runtime.functions import Function
from rt_types.runtime.libraries.opening import LibraryPath


@diagnosed
def jit(
    function: Function | None = None,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    checked: bool = False,
    custom_calls: Mapping[str, object] | None = None,
    shared_libs: Iterable[LibraryPath] = (),
    cpu: str = "host",
    cache: bool = True,
    fastmath: bool = False,
    threads: int | None = None,
) -> Function:
    """A JAX function as native code, which takes and gives pytrees of NumPy arrays.

    It is traced and compiled once for each set of shapes, dtypes and static arguments. Those are
    chosen as for `jax.jit`, and the other options are those of `rt.compile`. Without a function, the
    result is a decorator.
    """
    thread_count(threads)
    is_one_path = isinstance(shared_libs, str | os.PathLike)  # `rt.compile` will refuse that.
    options: dict[str, Any] = {
        "static_argnums": static_argnums,
        "static_argnames": static_argnames,
        "checked": checked,
        "custom_calls": custom_calls,
        "shared_libs": shared_libs if is_one_path else list(map(pinned, shared_libs)),
        "cpu": cpu,
        "cache": cache,
        "fastmath": fastmath,
        "threads": threads,
    }
    if function is None:
        return partial(jit, **options)
    if not callable(function):
        raise ArgumentError(
            f"rt.jit takes a function, not {shown(function)}\n"
            "note: give its options by keyword, as in @rt.jit(static_argnums=0)"
        )
    require("jax", "rt.jit")
    from rt_types.frameworks.jax.dispatch import Jitted

    return Jitted(function, **options)
