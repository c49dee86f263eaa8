"""Loading a function's handler for XLA."""

from typing import Any

from rt_types.abi.ffi import Handler
from rt_types.lowering.ir.symbols import FFI_HANDLER
from rt_types.native.symbols import RUN_LOOPS
from rt_types.runtime.functions import imports_of, plan_of
from rt_types.runtime.jit import support
from rt_types.runtime.jit.units import Units


def load_handler(function: Any, handler: Handler) -> tuple[int, object]:
    """Its address, and what keeps its code alive. It shares the function's variables."""
    kernel = function.__self__
    artifact, addresses, memory = kernel.compilation.link_handler(handler)
    if RUN_LOOPS in artifact.support:
        support.start_threads()
    variables = filter(None, plan_of(function).variables.values())
    imports = {name: at for name, _ in variables if (at := kernel.code.imports.get(name))}
    imports |= imports_of(artifact, addresses, memory)
    code = Units(artifact, None, imports, (function, memory))
    return code.addresses[FFI_HANDLER], code
