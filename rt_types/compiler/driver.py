"""The whole way from a module to an artifact. The JIT, `build` and the listings all take it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from rt_types.abi.attributes import functions_in, host_target
from rt_types.abi.targets import Target
from rt_types.compiler import importing, planning
from rt_types.compiler.artifact import Artifact, CallSite, Export, Imports, Linker, Options
from rt_types.compiler.constants.table import ConstantTable
from rt_types.compiler.llvm import codegen
from rt_types.compiler.plan import CallPlan
from rt_types.compiler.sources import read_program
from rt_types.dialects.syntax.blobs import Blobs
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.text import Source, Text
from rt_types.lowering import passes
from rt_types.lowering.analysis.dispatchers import dispatchers
from rt_types.lowering.emit.module import emit
from rt_types.lowering.frontend.type_conversion import convert_types
from rt_types.lowering.ir.symbols import SUPPORT
from rt_types.lowering.pipeline import run_passes
from rt_types.native.ir_text import has_fma
from rt_types.types.conversions import Converter


def rules_for(source: Source, convert: Converter) -> tuple[str, ...]:
    """What the conversions make of the types of a source, as text that a key or a pickle can hold."""
    with room_to_nest():
        convert_types(read_program(source, keeps_unknown=True), convert)
    return tuple(convert.rules)


def as_loops(text: Text, target: Target | None, rules: tuple[str, ...]) -> tuple[ModuleOp, Target]:
    """A library's source as the analyses read it, for this target or the one that it states."""
    module = read_program(text, keeps_unknown=bool(rules))
    target = target or host_target(functions_in(module))
    with room_to_nest():
        run_passes(module, passes.STRUCTURE_PASSES, target, map=rules)
    return module, target


def lower(
    module: ModuleOp, target: Target, options: Options, linker: Linker | None, blobs: Blobs
) -> Artifact:
    """Lower `module` in place, to an artifact that has LLVM IR and no object code yet.

    With a `linker` the code is for this process. Without one it is for a library: the signatures
    fix the layouts, each public function gets the symbols of a convention, and the system's linker
    will find the imports. The artifact refers to `blobs`, which are those of the module's source.
    """
    imports, is_library = Imports(), linker is None
    table = ConstantTable(module, target, blobs)
    can_fuse = has_fma(target.architecture, codegen.features_of(options.cpu))
    flags: dict[str, Any] = options._asdict() | {"free_entry": not is_library, "has_fma": can_fuse}

    def run(steps: Sequence[passes.Pass]) -> None:
        run_passes(module, steps, target, **flags)

    with room_to_nest():
        # From what tools print to the dialects that the other passes know.
        table.bind(options.resources)
        run(passes.FLATTENING_PASSES)
        importing.link_private_globals(module, target, linker, imports)
        run(passes.LEGALIZING_PASSES)

        # A native handler becomes a declaration, and a Python one stays an `rt.call`.
        callbacks = importing.link_custom_calls(module, target, linker, imports)

        # Layouts, fusion and buffers, down to loops over memrefs. The analyses read those.
        table.fold()
        run(passes.LOOP_PASSES)
        table.lay_out()
        facts = planning.analyze(module, target)
        exports = planning.exports_of(module, target, facts)
        summaries, globals = planning.summarize(module, facts) if is_library else ({}, [])
        call_sites = importing.call_sites(module, target, callbacks)
        importing.link_declarations(module, target, linker, imports)

        # Loop optimisation and descriptors, down to what the emitter knows.
        if options.handler:
            artifact = handler_artifact(module, target, options, exports, imports, run)
        else:
            run(passes.LIBRARY_PASSES if is_library else passes.DESCRIPTOR_PASSES)
            artifact = emit_artifact(module, target, options, exports, imports, call_sites, facts)
    return replace(
        artifact, constants=list(table.constants()), summaries=summaries, globals=globals
    )


def handler_artifact(
    module: ModuleOp,
    target: Target,
    options: Options,
    exports: Mapping[str, Export],
    imports: Imports,
    run: Callable[[Sequence[passes.Pass]], None],
) -> Artifact:
    """That of a handler for XLA, from loops over memrefs."""
    from rt_types.lowering.calls import ffi  # Few programs need it.

    assert options.handler
    plan = exports[options.handler.function].plan
    assert isinstance(plan, CallPlan)
    ffi.add_handler(
        module, options.handler, [p.position for p in plan.parameters if p.is_written], target
    )
    run(passes.DESCRIPTOR_PASSES[:-2])
    ffi.export_handler(module, target)
    run(passes.DESCRIPTOR_PASSES[-2:])
    return emit_artifact(module, target, options, {}, imports)


def emit_artifact(
    module: ModuleOp,
    target: Target,
    options: Options,
    exports: Mapping[str, Export],
    imports: Imports,
    call_sites: Sequence[CallSite] = (),
    facts: Mapping[str, planning.Facts] = {},
) -> Artifact:
    """The artifact of a module that has been through the last pass."""
    ir = emit(module, target.architecture, codegen.features_of(options.cpu))
    support = frozenset(name for name in ir.declarations if name.startswith(SUPPORT))
    names = [name for name, export in exports.items() if isinstance(export.plan, CallPlan)]
    # Each unit has its own copy of a function, so all that take addresses share a unit.
    taking = {name for name, known in facts.items() if known.takes_addresses}
    units = [[n for n in names if n in taking], *([n] for n in names if n not in taking)]
    has_variables = any(known.variables for known in facts.values())
    units = [unit for unit in units if unit]
    return Artifact(
        target,
        options,
        exports,
        imports,
        call_sites,
        has_variables,
        support,
        ir,
        units,
        dispatchers(module),
    )
