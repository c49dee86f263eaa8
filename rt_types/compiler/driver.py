"""From a source to loops over memrefs, with a plan for each call and an address for each import."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from rt_types.abi.attributes import is_bare
from rt_types.abi.targets import Target
from rt_types.compiler.facts import analyze
from rt_types.compiler.plan import plan_call
from rt_types.dialects.common import reading
from rt_types.dialects.func import is_public, signature_of
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.lowering.calls.custom_calls import ConvertCustomCalls
from rt_types.lowering.frontend.flatten import FlattenModule
from rt_types.lowering.ir.editing import definitions
from rt_types.lowering.pipeline import run_passes
from rt_types.runtime.callbacks.custom_calls import Binder, Bindings, Compiler
from rt_types.runtime.compilation import Export
from rt_types.runtime.libraries.linking import import_private_globals, resolve_declarations
from rt_types.runtime.libraries.opening import LibraryPath, open_libraries


class Prepared(NamedTuple):
    exports: dict[str, Export]
    imports: dict[str, int]
    bindings: Bindings
    has_variables: bool


def prepare(
    module: ModuleOp,
    target: Target,
    checked: bool,
    copies: bool,
    handlers: Mapping[str, object] | None,
    paths: Iterable[LibraryPath],
    compile_stub: Compiler,
) -> Prepared:
    """Lowers `module` in place."""
    with room_to_nest():
        run_passes(module, (FlattenModule, ConvertCustomCalls), target)
        libraries = partial(open_libraries, paths, target)
        bindings = Binder(handlers, libraries, target, copies, compile_stub).bind(module)
    import_private_globals(module, paths, target)
    facts = analyze(module, target, free_entry=True, checked=checked)
    bindings.add_sites(module, target)
    public = {reading.text(op, "sym_name"): op for op in definitions(module) if is_public(op)}
    exports = {
        name: Export(
            plan_call(f, target, facts[name]),
            signature_of(f),
            "bare-ptr" if is_bare(f) else "unrolled",
        )
        for name, f in public.items()
    }
    imports = resolve_declarations(module, paths, target, bindings.imports)
    return Prepared(exports, imports, bindings, any(known.variables for known in facts.values()))
