"""What `xdsl-opt` learns from us: the `rt` and `async` dialects, and our passes.

A second `memref` or `arith` would break it for everyone, so our repairs of those stay out. Every
run of `xdsl-opt` imports this module, which therefore imports nothing of ours until it is asked.
"""

from functools import partial
from importlib import import_module
from typing import Any

from xdsl.universe import Universe

_PASSES = (
    "rt-add-exports",
    "rt-allow-fastmath",
    "rt-assign-layouts",
    "rt-bufferize",
    "rt-check-division",
    "rt-check-lowered",
    "rt-convert-custom-calls",
    "rt-convert-types",
    "rt-define-lapack",
    "rt-emulate-floats",
    "rt-flatten-module",
    "rt-fuse-tensors",
    "rt-guard-exports",
    "rt-inline-calls",
    "rt-legalize",
    "rt-link-custom-calls",
    "rt-lower",
    "rt-lower-affine",
    "rt-lower-complex",
    "rt-lower-control-flow",
    "rt-lower-dma",
    "rt-lower-index",
    "rt-lower-linalg",
    "rt-lower-memrefs",
    "rt-lower-ml-program",
    "rt-lower-outputs",
    "rt-lower-parallel",
    "rt-lower-signatures",
    "rt-lower-tasks",
    "rt-lower-vectors",
    "rt-optimize-loops",
    "rt-outline-repeats",
    "rt-outline-tasks",
    "rt-results-to-outs",
    "rt-split-functions",
    "rt-thread-context",
    "rt-wrap-declarations",
)


def _dialect(module: str) -> Any:
    return import_module(f"rt_types.dialects.{module}").DIALECT


def _pass(name: str) -> Any:
    return import_module("rt_types.lowering.pipeline").PASSES[name]


UNIVERSE = Universe(
    all_dialects={"async": partial(_dialect, "async_"), "rt": partial(_dialect, "rt.ops")},
    all_passes={name: partial(_pass, name) for name in _PASSES},
)
