"""From an artifact's IR to object code for this process, a unit at a time.

A unit holds some entry points and all that they reach. Where there are several, each is compiled at
its first call, and the globals are loaded apart from them, so that all functions share them.
"""

import copy
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from rt_types.compiler.artifact import IS_VARIABLE, Artifact, ObjectCode
from rt_types.compiler.entry.function import emit_entry, emit_is_variable, inlines_kernel
from rt_types.compiler.llvm import codegen, support
from rt_types.lowering.ir.symbols import FFI_HANDLER, INITIALIZER
from rt_types.native.ir_text import ModuleText
from rt_types.native.symbols import RUN_LOOPS


def with_object_code(artifact: Artifact) -> Artifact:
    """Compile what is loaded at once, and check the rest, so that no error waits for a call."""
    ir = artifact.ir
    assert ir is not None
    for plan in [plan for plan in artifact.plans.values() if plan.uses_callbacks][:1]:
        emit_is_variable(ir, plan.variables)
    common = [name for name in (INITIALIZER, IS_VARIABLE, FFI_HANDLER) if name in ir.definitions]
    if len(artifact.units) <= 1:
        # A handler for XLA is compiled later, and imports the variables.
        variables = (v for plan in artifact.plans.values() for v in plan.variables.values() if v)
        common += sorted({symbol for symbol, _ in variables} & ir.references.keys())
        code = _compile(artifact, ir, list(artifact.plans), common)
        return replace(artifact, ir=None, units=(), object_code=code)
    codegen.check(artifact.options.cpu, str(ir), str(support.ir_for(artifact, ir)))
    if not (shared := [*ir.references, *common]):
        return artifact
    code = _compile(artifact, _reached_from(ir, shared), [], shared)
    ir.definitions |= ir.references
    return replace(artifact, object_code=code)


def compile_unit(artifact: Artifact, names: Sequence[str]) -> ObjectCode:
    assert artifact.ir is not None
    roots = [artifact.plans[name].symbol for name in names]
    return _compile(artifact, _reached_from(artifact.ir, roots), names)


def _compile(
    artifact: Artifact, ir: ModuleText, names: Sequence[str], shared: Collection[str] = ()
) -> ObjectCode:
    entries = {name: f"py.entry.{i}" for i, name in enumerate(names)}
    glue, symbols = ModuleText(), (*entries.values(), *shared)
    for name, entry in entries.items():
        emit_entry(glue, artifact.plans[name], entry, RUN_LOOPS in artifact.support)
    needs = [*glue.declarations]
    glue.include(support.ir_for(artifact, glue))
    inlined = (artifact.plans[name] for name in names if inlines_kernel(artifact.plans[name]))
    unoptimized = artifact.dispatchers & {plan.symbol for plan in inlined}
    image = codegen.object_file(
        str(ir),
        str(support.ir_for(artifact, ir)),
        exports=symbols,
        cpu=artifact.options.cpu,
        glue=codegen.Glue(str(glue), needs, unoptimized),
        late=support.late_ir(artifact),
    )
    return ObjectCode((image, *support.precompiled_images(artifact, image)), symbols, entries)


def _reached_from(whole: ModuleText, roots: Iterable[str]) -> ModuleText:
    """The IR, with only those definitions that `roots` need."""
    part, pending = copy.copy(whole), list(roots)
    part.definitions = {}
    while pending:
        if (name := pending.pop()) in whole.definitions and name not in part.definitions:
            part.definitions[name] = whole.definitions[name]
            pending += whole.names_in(name)
    return part
