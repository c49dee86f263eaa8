"""A module's code as text. The JIT keeps none, so each listing lowers the source anew."""

from collections.abc import Callable, Collection
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from rt_types.abi.targets import Target
from rt_types.compiler.llvm import codegen
from rt_types.compiler.llvm.prebuilt import support_for
from rt_types.lowering.emit.globals import INITIALIZER
from rt_types.lowering.emit.module import emit
from rt_types.lowering.ir.symbols import FUNCTION
from rt_types.lowering.support import is_shared

Printer = Callable[[Any, Any], str]
"""From a target machine and an LLVM module."""


def as_ir(machine: Any, module: Any) -> str:
    return str(module)


def as_assembly(machine: Any, module: Any) -> str:
    return str(machine.emit_assembly(module))


def optimized(
    lowered: ModuleOp,
    names: Collection[str],
    target: Target,
    cpu: str,
    is_hosted: bool,
    printer: Printer,
) -> str:
    """These functions and what they reach, after the JIT's passes and without its entry points."""
    machine = codegen.host_machine(cpu)
    text = emit(lowered, target.architecture, codegen.features_of(cpu))
    support = support_for(target, is_hosted or is_shared(text.declarations))
    with codegen.linked(machine, str(text), support.text_for(text.declarations)) as module:
        codegen.optimize(machine, module, {INITIALIZER, *(FUNCTION + name for name in names)})
        return printer(machine, module)
