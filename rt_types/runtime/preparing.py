"""From a source to loops over memrefs, with a plan for each call and an address for each import."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from rt_types.abi.attributes import is_bare
from rt_types.abi.targets import Target
from rt_types.dialects import reading
from rt_types.dialects.func import is_public, signature_of
from rt_types.dialects.nesting import room_to_nest
from rt_types.lowering.custom_calls.passes import ConvertCustomCalls
from rt_types.lowering.editing import definitions
from rt_types.lowering.flatten import FlattenModule
from rt_types.lowering.pipeline import run_passes
from rt_types.runtime.compilation import Export
from rt_types.runtime.custom_calls import Binder, Bindings, Compiler
from rt_types.runtime.facts import analyze
from rt_types.runtime.libraries import LibraryPath, open_libraries
from rt_types.runtime.linking import import_private_globals, resolve_declarations
from rt_types.runtime.plan import plan_call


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
