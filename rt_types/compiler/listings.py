"""A module's code as text. The JIT keeps none, so each listing starts from a new artifact."""

from collections.abc import Collection

from rt_types.compiler.artifact import Artifact
from rt_types.compiler.llvm import codegen, support
from rt_types.lowering.ir.symbols import FUNCTION, INITIALIZER, mangled


def listing(artifact: Artifact, names: Collection[str], as_assembly: bool) -> str:
    """These functions and what they reach, after the JIT's passes and without its entry points."""
    machine, ir = codegen.host_machine(artifact.options.cpu), artifact.ir
    assert ir is not None
    with codegen.linked(machine, str(ir), str(support.ir_for(artifact, ir))) as module:
        exports = {INITIALIZER, *(mangled(FUNCTION, name) for name in names)}
        codegen.optimize(machine, module, exports, late=support.late_ir(artifact))
        return str(machine.emit_assembly(module) if as_assembly else module)
