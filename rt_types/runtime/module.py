"""`rt.compile`, and the module of callable functions that it returns."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from rt_types import notebook
from rt_types.arguments import diagnosed, thread_count
from rt_types.compiler import cache as disk
from rt_types.compiler.artifact import Artifact, Options
from rt_types.compiler.constants.storage import Storage, names_of
from rt_types.compiler.plan import CallPlan
from rt_types.dialects.syntax.blobs import Blobs
from rt_types.dialects.syntax.jax_programs import is_jax_program
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.text import Source, Text, read_text
from rt_types.errors import ArgumentError, NoSuchFunctionError
from rt_types.foreign.dynamo import untraced
from rt_types.locking import LOCK
from rt_types.pickles import Reduced, reduced
from rt_types.runtime.compilation import Compilation, Linked, Recipe, pinned
from rt_types.runtime.functions import (
    Function,
    as_called,
    heading,
    load_artifact,
    may_copy,
    written,
)
from rt_types.runtime.libraries.linking import Linker
from rt_types.runtime.libraries.opening import LibraryPath

# The compiler and xDSL are imported only where they are used, which a hit in the cache never is.
if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from rt_types.abi.ffi import Handler
    from rt_types.abi.records import FunctionAbi

_OPTIONAL = ("fastmath", "threads", "map")
"""A recipe has these options only if they are set."""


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
        headings = (heading(name, as_called(e)) for name, e in compilation.exports.items())
        self.__doc__ = "\n".join([f"The functions of {compilation.recipe.text.name}:\n", *headings])

    def __getitem__(self, name: str) -> Function:
        return self._rt_functions[_known(self, name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rt_functions)

    def __len__(self) -> int:
        return len(self._rt_functions)

    def abi(self, name: str, *, convention: str | None = None) -> "FunctionAbi":
        """The ABI of a function, in which a tensor is the memref that holds it.

        The convention defaults to the one that the function states or is called by, or to "unrolled".
        """
        with LOCK:
            from rt_types.compiler.planning import abi_of

        export = self._rt_compilation.exports[_known(self, name)]
        convention = export.convention if convention is None else convention
        return abi_of(export, convention, self._rt_compilation.target)

    @untraced
    def lowered_mlir(self) -> str:
        """The module after the last pass, as the JIT hands it to the emitter of LLVM IR."""
        with LOCK:
            from rt_types.dialects.syntax.printer import print_module

            return print_module(_lowered_anew(self._rt_compilation)[0])

    @untraced
    def llvm_ir(self, name: str | None = None) -> str:
        """The optimised LLVM IR of all public functions, or of one."""
        return _listing(self, name, as_assembly=False)

    @untraced
    def assembly(self, name: str | None = None) -> str:
        """The assembly of all public functions, or of one, for the module's CPU."""
        return _listing(self, name, as_assembly=True)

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
                heading(name, as_called(e)),
                ", ".join(written(e.plan)) if isinstance(e.plan, CallPlan) else "",
            )
            for name, e in self._rt_compilation.exports.items()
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
    cache: bool = True,
    fastmath: bool = False,
    threads: int | None = None,
    conversions: Iterable[Callable[[Any], object]] = (),
    resources: Mapping[str, object] | None = None,
) -> Module:
    """Compile MLIR text, a file or a `ModuleOp`, which is left as it is, to native functions.

    With `checked`, an index or a view out of bounds and a division that would trap are errors.
    An array that does not have the layout of its type is copied in and out, or with
    `on_mismatch="error"` refused. `custom_calls` gives each custom call a handler: a Python function,
    a ctypes function, a Numba `cfunc`, or the name of a symbol. Symbols and declarations are looked
    for in `shared_libs`. `cpu` may name an older CPU than the host, such as "x86-64". Without `cache`,
    the code is neither looked for on the disk nor kept there. `fastmath` allows float sums and products
    to be reassociated and fused. Large loops use at most `threads` threads, or by default all the
    CPUs, if they are found to be independent. A number also vouches for the parallel loops.
    `conversions` map types that have no ABI to ones that have. `resources` binds arrays to the names
    of `dense_resource`; the code reads them in place, and keeps them alive.
    """
    copies = may_copy(on_mismatch)
    options = Options(cpu, bool(checked), fastmath=bool(fastmath), threads=thread_count(threads))
    options = options._replace(resources=names_of(resources))
    paths = list(shared_libs) if isinstance(shared_libs, Iterator) else shared_libs
    with disk.compiling(bool(cache)):
        if isinstance(source, str | bytes | bytearray | os.PathLike | Text) or is_jax_program(
            source
        ):
            source = text = read_text(source)
            origins: object = text.name
        else:
            from rt_types.dialects.syntax.printer import text_of
            from rt_types.dialects.syntax.source import origins_of, read_module

            source = read_module(source)
            text, origins = text_of(source), origins_of(source)
        if conversions != ():
            from rt_types.compiler.driver import rules_for
            from rt_types.types.conversions import Converter

            options = options._replace(map=rules_for(source, Converter(conversions)))
        linker = Linker(custom_calls, paths, partial(_compile_stub, paths, cpu, bool(cache)))
        folder = partial(compile, cpu=cpu, threads=threads, cache=cache)
        storage = Storage(text.blobs, resources, folder)
        key = disk.key_of(text.key(), origins, options) if cache else ""
        link = partial(_linked, text.blobs, options, key, linker, storage)
        artifact, addresses, memory = link(source, None)
        make = load_artifact(artifact, key or None, addresses, linker.handlers, copies, memory)
    libraries = list(map(pinned, paths))
    given: dict[str, object] = {"checked": options.checked, "on_mismatch": on_mismatch}
    given |= {"shared_libs": libraries, "cpu": cpu, **({} if cache else {"cache": False})}
    given |= {key: value for key in _OPTIONAL if (value := getattr(options, key))}
    given |= {"resources": storage.bound} if resources else {}
    recipe = Recipe("compile", text, given, linker.current_handlers)
    has_state = bool(artifact.has_variables or libraries or linker.handlers or resources)
    made = artifact.target, artifact.exports, make, partial(link, text)
    return Module(Compilation(recipe, *made, has_state))


def _linked(
    blobs: Blobs,
    options: Options,
    key: str,
    linker: Linker,
    storage: Storage,
    source: Source,
    handler: "Handler | None",
) -> Linked:
    with disk.compiling(bool(key)):
        artifact = disk.fetch(
            disk.key_of(key, handler) if handler else key,
            lambda: _compiled(source, options._replace(handler=handler), linker, blobs),
            lambda found: found.imports.agree_with(linker, found.target),
        )
        return artifact, linker.addresses(artifact.imports), storage.loaded(artifact.constants)


def _compile_stub(
    paths: Iterable[LibraryPath], cpu: str, cache: bool, text: str, handler: object
) -> Function:
    handlers = {"handler": handler}
    return compile(text, custom_calls=handlers, shared_libs=paths, cpu=cpu, cache=cache).f


def _lowered(
    source: Source, options: Options, linker: Linker, blobs: Blobs = ()
) -> tuple["ModuleOp", Artifact]:
    from rt_types.abi.attributes import functions_in, host_target
    from rt_types.compiler import driver
    from rt_types.compiler.sources import read_program

    module = read_program(source, keeps_unknown=bool(options.map))
    return module, driver.lower(module, host_target(functions_in(module)), options, linker, blobs)


def _compiled(source: Source, options: Options, linker: Linker, blobs: Blobs) -> Artifact:
    # No collection scans the compiler while it is imported, and one at the end frees the module.
    with room_to_nest():
        from rt_types.compiler.units import with_object_code

        artifact = _lowered(source, options, linker, blobs)[1]
    return with_object_code(artifact)


def _known(module: Module, name: str) -> str:
    if not isinstance(name, str) or name not in module._rt_functions:
        raise NoSuchFunctionError(
            f"there is no public function {name!r}; the module has {list(module)}"
        )
    return name


def _lowered_anew(compilation: Compilation) -> tuple["ModuleOp", Artifact]:
    recipe = compilation.recipe
    if recipe.verb == "load":
        raise ArgumentError(
            f"the code of this module is that of {recipe.options['library']}, which was only loaded\n"
            "note: disassemble the library, or give its source to rt.compile"
        )
    checked, paths, cpu = (recipe.options[key] for key in ("checked", "shared_libs", "cpu"))
    linker = Linker(recipe.handlers(), paths, partial(_compile_stub, paths, cpu, False))
    stated = {key: recipe.options[key] for key in _OPTIONAL if key in recipe.options}
    stated["resources"] = names_of(recipe.options.get("resources"))
    return _lowered(recipe.text, Options(cpu, checked, threads=0)._replace(**stated), linker)


def _listing(module: Module, name: str | None, as_assembly: bool) -> str:
    names = [*module] if name is None else [_known(module, name)]
    with LOCK:
        from rt_types.compiler.listings import listing

        return listing(_lowered_anew(compilation_of(module))[1], names, as_assembly)
