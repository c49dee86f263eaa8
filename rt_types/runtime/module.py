"""`rt.compile`, and the module of callable functions that it returns."""

import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Literal

from xdsl.dialects.builtin import ModuleOp

from rt_types import notebook
from rt_types.abi import FunctionAbi, function_abi
from rt_types.abi.attributes import functions_in, host_target
from rt_types.arguments import diagnosed
from rt_types.compiler import listings
from rt_types.compiler.driver import prepare
from rt_types.compiler.plan import CallPlan
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import Source, read_module, read_text
from rt_types.errors import ArgumentError, NoSuchFunctionError
from rt_types.foreign.dynamo import untraced
from rt_types.lowering.pipeline import DESCRIPTOR_PASSES, run_passes
from rt_types.pickles import Reduced, reduced
from rt_types.runtime.call import describing
from rt_types.runtime.callbacks.custom_calls import check_handlers
from rt_types.runtime.compilation import Compilation, Recipe, pinned, text_of
from rt_types.runtime.functions import Function, build_functions, may_copy
from rt_types.runtime.libraries.opening import LibraryPath


class Module:
    """The public functions of compiled code, as `module.name` and as `module["name"]`.

    A function hides a method of the same name, which `Module.abi(module, "f")` still reaches.
    """

    __slots__ = ("__dict__", "__weakref__", "_rt_compilation", "_rt_functions")

    def __init__(self, compilation: Compilation, /) -> None:
        self._rt_compilation, compilation.module = compilation, weakref.ref(self)
        self._rt_functions = {name: compilation.function(name) for name in compilation.exports}
        # A __getattr__ would slow each call, since Python could no longer cache the look-up.
        for name, function in self._rt_functions.items():
            if not (name.startswith("_") and hasattr(Module, name)):  # Such as __reduce__.
                setattr(self, name, function)
        headings = (describing.heading(name, e.plan) for name, e in compilation.exports.items())
        self.__doc__ = "\n".join([f"The functions of {compilation.recipe.text.name}:\n", *headings])

    def __getitem__(self, name: str) -> Function:
        return self._rt_functions[_known(self, name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rt_functions)

    def __len__(self) -> int:
        return len(self._rt_functions)

    def abi(self, name: str, *, convention: str | None = None) -> FunctionAbi:
        """The ABI of a function, in which a tensor is the memref that holds it.

        The convention defaults to the one that the function states or is called by, or to "unrolled".
        """
        export, target = (
            self._rt_compilation.exports[_known(self, name)],
            self._rt_compilation.target,
        )
        convention = export.convention if convention is None else convention
        return function_abi(export.signature, convention=convention, index_bits=target.index_bits)

    @untraced
    def lowered_mlir(self) -> str:
        """The module after the last pass, as the JIT hands it to the emitter of LLVM IR."""
        return print_module(_lowered(self._rt_compilation))

    @untraced
    def llvm_ir(self, name: str | None = None) -> str:
        """The optimised LLVM IR of all public functions, or of one."""
        return _listing(self, name, listings.as_ir)

    @untraced
    def assembly(self, name: str | None = None) -> str:
        """The assembly of all public functions, or of one, for the module's CPU."""
        return _listing(self, name, listings.as_assembly)

    def __reduce__(self) -> Reduced:
        return reduced("module", self._rt_compilation)

    def __copy__(self) -> "Module":
        return self

    def __deepcopy__(self, memo: object) -> "Module":
        return self

    def __dask_tokenize__(self) -> object:
        return "rt_types.Module", self._rt_compilation.__dask_tokenize__()

    def __repr__(self) -> str:
        return f"<rt_types.Module of {', '.join(self) or 'no functions'}>"

    def _repr_html_(self) -> str:
        rows = [
            (
                describing.heading(name, plan),
                ", ".join(describing.written(plan)) if isinstance(plan, CallPlan) else "",
            )
            for name, (plan, *_) in self._rt_compilation.exports.items()
        ]
        caption = f"rt_types.Module of {self._rt_compilation.recipe.text.name}"
        return notebook.table(caption, ("function", "may write"), rows)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Function: ...


def compilation_of(module: Module) -> Compilation:
    return module._rt_compilation


@untraced
@diagnosed
def compile(
    source: Source,
    *,
    checked: bool = False,
    on_mismatch: Literal["copy", "error"] = "copy",
    custom_calls: Mapping[str, object] | None = None,
    shared_libs: Iterable[LibraryPath] = (),
    cpu: str = "host",
) -> Module:
    """Compile MLIR text, a file or a `ModuleOp`, which is left as it is, to native functions.

    With `checked`, an index or a view out of bounds and a division that would trap are errors.
    An array that does not lie as its type says is copied in and out, or with
    `on_mismatch="error"` refused. `custom_calls` gives each custom call a handler: a Python function,
    a ctypes function, a Numba `cfunc`, or the name of a symbol. Symbols and declarations are looked
    for in `shared_libs`. `cpu` may name an older CPU than the host, such as "x86-64".
    """
    copies, checked = may_copy(on_mismatch), bool(checked)
    given = source if isinstance(source, ModuleOp) else read_text(source)
    module = read_module(given)
    target = host_target(functions_in(module))
    text = text_of(module) if isinstance(given, ModuleOp) else given
    check_handlers({} if custom_calls is None else custom_calls)
    paths = list(shared_libs) if isinstance(shared_libs, Iterator) else shared_libs
    exports, imports, bindings, has_variables = prepare(
        module, target, checked, copies, custom_calls, paths, partial(_compile_stub, paths, cpu)
    )
    plans = {name: export.plan for name, export in exports.items()}
    make = build_functions(module, plans, imports, target, copies, cpu, checked, bindings)
    libraries = list(map(pinned, paths))
    options = {"checked": checked, "on_mismatch": on_mismatch, "shared_libs": libraries, "cpu": cpu}
    recipe = Recipe("compile", text, options, bindings.given)
    has_state = bool(has_variables or libraries or bindings.named)
    return Module(Compilation(recipe, target, exports, make, has_state))


def _compile_stub(paths: Iterable[LibraryPath], cpu: str, text: str, handler: object) -> Function:
    return compile(text, custom_calls={"handler": handler}, shared_libs=paths, cpu=cpu)["f"]


def _known(module: Module, name: str) -> str:
    if not isinstance(name, str) or name not in module._rt_functions:
        raise NoSuchFunctionError(
            f"there is no public function {name!r}; the module has {list(module)}"
        )
    return name


def _lowered(compilation: Compilation) -> ModuleOp:
    recipe, target = compilation.recipe, compilation.target
    if recipe.verb == "load":
        raise ArgumentError(
            f"the code of this module is that of {recipe.options['library']}, which was only loaded\n"
            "note: disassemble the library, or give its source to rt.compile"
        )
    checked, paths, cpu = (recipe.options[key] for key in ("checked", "shared_libs", "cpu"))
    module, stubs = read_module(recipe.text), partial(_compile_stub, paths, cpu)
    prepare(module, target, checked, True, recipe.handlers(), paths, stubs)
    with room_to_nest():
        run_passes(module, DESCRIPTOR_PASSES, target, checked)
    return module


def _listing(module: Module, name: str | None, printer: listings.Printer) -> str:
    compilation, names = (
        compilation_of(module),
        [*module] if name is None else [_known(module, name)],
    )
    is_hosted = any(getattr(e.plan, "is_hosted", False) for e in compilation.exports.values())
    lowered, cpu = _lowered(compilation), compilation.recipe.options["cpu"]
    with room_to_nest():
        return listings.optimized(lowered, names, compilation.target, cpu, is_hosted, printer)
