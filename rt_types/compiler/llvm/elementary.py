"""Defining the elementary functions that a module still calls once LLVM has optimised it."""

import re
from collections import Counter
from typing import Any

from rt_types.native.dsl import Config
from rt_types.native.ir_text import ModuleText
from rt_types.native.symbols import MATH

_CALL = re.compile(rf"@({re.escape(MATH)}[\w.]+)\(")
_MAX_INLINED_CALLS = 32
"""Of one variant in one function. LLVM's back end is slower than linear in the size of a block."""


def definitions(config: Config, module: Any) -> str | None:
    """The IR to link into `module`, whose tables of variants are left for LLVM to drop."""
    if not any(function.name.startswith(MATH) for function in module.functions):
        return None
    from rt_types.native.math.variants import variant_ir

    for table in module.global_variables:
        if table.name.startswith(MATH):
            table.linkage = "internal"
    most_calls, text = Counter[str](), ModuleText()
    for function in module.functions:
        if not function.is_declaration:
            most_calls |= Counter(_CALL.findall(str(function)))
    for name, count in most_calls.items():
        text.include(variant_ir(name, config, "alwaysinline" * (count <= _MAX_INLINED_CALLS)))
    return str(text)
