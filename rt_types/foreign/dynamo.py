"""Keeps `torch.compile` out of our code.

Its tracer, Dynamo, takes over every Python frame that a compiled function reaches, even through a
builtin. It cannot follow ours, which compile code and handle raw memory.
"""

import operator
import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")


def untraced(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """`torch.compiler.disable`, for a process that may import PyTorch later or never."""

    @wraps(function)
    def call(*positional: _P.args, **keywords: _P.kwargs) -> _R:
        if not hasattr(sys.modules.get("torch._dynamo"), "graph_break"):  # It may be half imported.
            return function(*positional, **keywords)
        # Dynamo cannot resume a frame inside a loop, so it gives this one up for good.
        for dynamo in (sys.modules["torch._dynamo"],):
            dynamo.graph_break()
        result: _R = _eager_caller()(function, *positional, **keywords)
        return result

    vars(call)["_torchdynamo_disable"] = True  # Otherwise Dynamo would inline it into its caller.
    return call


@cache
def _eager_caller() -> Any:
    return sys.modules["torch"].compiler.disable(operator.call)
