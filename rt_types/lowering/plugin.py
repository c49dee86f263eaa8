"""What `xdsl-opt` learns from us: the `rt` and `async` dialects, and our passes.

A second `memref` or `arith` would break it for everyone, so our repairs of those stay out. Every
run of `xdsl-opt` imports this module, which therefore imports a dialect or a pass only when asked.
"""

from functools import partial
from importlib import import_module
from typing import Any

from xdsl.universe import Universe

from rt_types.lowering.passes import PASSES


def _dialect(module: str) -> Any:
    return import_module(f"rt_types.dialects.{module}").DIALECT


UNIVERSE = Universe(
    all_dialects={"async": partial(_dialect, "async_"), "rt": partial(_dialect, "rt.ops")},
    all_passes={name: each.load for name, each in PASSES.items()},
)
