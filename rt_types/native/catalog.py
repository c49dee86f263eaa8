"""The support functions that generated code may call, by their symbols."""

import inspect
from collections.abc import Collection, Iterable
from functools import cache
from importlib import import_module

from rt_types.native.dsl import Config, symbol_of, translate
from rt_types.native.dsl.declarations import Function, kind_of
from rt_types.native.ir_text import ModuleText
from rt_types.native.symbols import MATH

_MODULES = (
    "memory", "context", "tensors", "atomics", "floats", "printing", "tasks", "standalone",
    "parallel", "contraction.entries", "copy.jobs", "copy.strided", "copy.plans", "ffi",
)  # fmt: skip
"""They are imported in this order until a symbol is found, so the rarely needed ones come last."""


def find(symbol: str) -> Function | None:
    homes = _MODULES if symbol.startswith(("rt.", "rt_")) and MATH not in symbol else ()
    return next((found for home in homes if (found := _functions_in(home).get(symbol))), None)


@cache
def _functions_in(module: str) -> dict[str, Function]:
    members = vars(import_module(f"{__package__}.{module}")).values()
    functions = [f for f in members if inspect.isfunction(f) and f.__module__.endswith(module)]
    return {symbol_of(f): f for f in functions if kind_of(f) == "native"}


def support_ir(called: Iterable[str], config: Config, imports: Collection[str] = ()) -> ModuleText:
    """The support functions among `called`, and all that they reach."""
    return translate(filter(None, map(find, sorted({*called} - {*imports}))), config, imports)
