"""`rt.load`: calling a library that others built.

Each function gets a stub that does nothing but call the library, and the stubs are compiled like
any module. So a loaded function has the checks, the ownership and the speed of a compiled one.
"""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from rt_types.abi.attributes import conventions_of, has_local_linkage, host_target, is_bare
from rt_types.abi.compatibility import changes_of
from rt_types.abi.conventions import C_INTERFACE, UNROLLED, Convention
from rt_types.abi.ffi import Handler
from rt_types.abi.file_report import report_of
from rt_types.abi.handles import C_FUNCTIONS
from rt_types.abi.interface import Interface, imports_of, record_in, records_in
from rt_types.abi.targets import DEFAULT_INDEX_BITS, find_target
from rt_types.arguments import diagnosed
from rt_types.compiler import cache as disk
from rt_types.compiler.stubs import IMPORTED, LibraryFunction, compile_stubs
from rt_types.dialects.func import is_public
from rt_types.dialects.syntax.printer import text_of
from rt_types.dialects.syntax.scanner import Header
from rt_types.dialects.syntax.signatures import read_headers, require_headers
from rt_types.dialects.syntax.text import Source, Text, read_text
from rt_types.errors import AbiError, ArgumentError, CompileError, ParseError
from rt_types.foreign.dynamo import untraced
from rt_types.lowering.ir.symbols import KEEPS_TENSORS
from rt_types.native.system import elf, host
from rt_types.runtime.compilation import Compilation, Linked, Recipe, pinned
from rt_types.runtime.functions import load_artifact, may_copy
from rt_types.runtime.libraries.opening import Library, LibraryPath, open_libraries
from rt_types.runtime.module import Module
from rt_types.types.conversions import Conversion, Converter


@untraced
@diagnosed
def load(
    library: LibraryPath,
    signatures: Source | None = None,
    *,
    convention: str | None = None,
    results_to_outs: bool = False,
    index_bits: int = DEFAULT_INDEX_BITS,
    on_mismatch: Literal["copy", "error"] = "copy",
    shared_libs: Iterable[LibraryPath] = (),
    cache: bool = True,
    conversions: Iterable[Conversion] = (),
    prefix: str | None = None,
) -> Module:
    """The functions of a shared library, which `signatures` declares or defines.

    A library of ours needs no signatures and no options. Any that you give must agree with its own.
    Otherwise each is called through its `_mlir_ciface_` symbol, or else through its plain one.
    What `signatures` says with `llvm.bareptr` and `dlti.dl_spec` holds, unless an option overrides it.
    An argument counts as written unless it is marked `rt.readonly`, or a body shows that it is not.
    A tensor is its row-major memref, or the one that its `rt.layout` gives, and is never written.
    With `results_to_outs`, under "xla", the caller passes an array for each memref result.
    """
    copies, convert = may_copy(on_mismatch), Converter(conversions)
    find_target(None, index_bits)  # Raises for a bad width before anything is read.
    given = Interface(
        _text_of(signatures),
        convention,
        None,
        index_bits,
        bool(results_to_outs),
        prefix or "",
        convert=convert,
    )
    interface, built = _reconciled(library, given, prefix, signatures is None)
    text, wanted, outs = interface.text, interface.chosen, interface.results_to_outs
    paths = list(shared_libs) if isinstance(shared_libs, Iterator) else shared_libs
    headers, rules = _wanted(text, interface.convert), tuple(interface.convert.rules)
    functions = [function for _, function in headers.values()]
    target = host_target(functions, interface.index_bits)
    is_stated = target.index_bits != index_bits or (not convention and any(map(is_bare, functions)))
    ignores_attributes = is_stated and not built and _ignored_attributes(library)
    target = find_target(None, index_bits) if ignores_attributes else target
    names = [interface.prefix + name for name in headers]
    opened = Library(library, target, names, open_libraries(paths, target))

    found, summaries = list[LibraryFunction](), built.summaries if built else {}
    unrecorded = set[str]()
    addresses = {
        IMPORTED + name: opened.address(interface.prefix + name) or 0 for name in C_FUNCTIONS
    }
    for name, (header, function) in headers.items():
        conventions = conventions_of(function, wanted)
        if wanted is None:  # A library that has the C symbol was not built with bare pointers.
            conventions = [C_INTERFACE, *([UNROLLED] if ignores_attributes else conventions)]
        if has_local_linkage(function) and opened.address(interface.prefix + name) is None:
            continue
        chosen, address = _find(opened, header, conventions, interface.prefix)
        callee, summary = f"library.{len(found)}", summaries.get(name)
        keeps_tensors = bool(summary or opened.address(KEEPS_TENSORS + name))
        found.append(LibraryFunction(header, callee, chosen, keeps_tensors, summary))
        addresses[chosen.symbol(callee)] = address
        unrecorded |= set() if summary else {host.file_at(address)}
    # A symbol may be another record's: under another prefix, or in a library that this one needs.
    for other in (record for path in sorted(unrecorded) for record in records_in(path)):
        _refuse_breaking(interface, other)
    choices = [
        (f.header.name, f.callee, f.convention.name, f.keeps_tensors, f.summary) for f in found
    ]
    key = disk.key_of("load", text.content, text.name, target, choices, outs, rules)

    def link(handler: Handler | None) -> Linked:
        make = partial(compile_stubs, text, found, target, outs, rules, handler)
        with disk.compiling(bool(cache)):
            return disk.fetch(disk.key_of(key, handler), make), addresses, {}

    with disk.compiling(bool(cache)):
        artifact = link(None)[0]
        make = load_artifact(artifact, key if cache else None, addresses, {}, copies)
    options = {
        "library": pinned(library),
        "convention": convention,
        "results_to_outs": outs,
        "index_bits": target.index_bits,
        "on_mismatch": on_mismatch,
        "shared_libs": list(map(pinned, paths)),
        **({} if cache else {"cache": False}),
        **({"map": rules} if rules else {}),
        **({} if prefix is None else {"prefix": prefix}),
    }
    recipe = Recipe("load", text, options)
    return Module(Compilation(recipe, target, artifact.exports, make, link, has_state=True))


def _text_of(signatures: Source | None) -> Text:
    if isinstance(signatures, ModuleOp):
        return text_of(signatures)
    return Text("", "") if signatures is None else read_text(signatures)


def _reconciled(
    library: LibraryPath, given: Interface, prefix: str | None, needs_record: bool
) -> tuple[Interface, Interface | None]:
    """The interface by which to call a library, and its record if it has one."""
    path = os.fspath(library) if isinstance(library, str | os.PathLike) else ""
    path = path if os.sep in path or os.path.exists(path) or not path else host.path_of(path)
    names = () if needs_record else [header.name for header in read_headers(given.text)]
    if (built := record_in(path, prefix, names)) is None:
        if needs_record:
            Library(library, find_target(), (), ())  # If it is no library at all, this says why.
            raise ArgumentError(
                f"{path} does not describe itself, as only libraries with a record of rt-types do\n"
                "note: give its signatures, as in rt.load(path, 'func.func private @f(memref<?xf32>)')"
            )
        return given, None
    built = built.agreeing(given)
    if needs_record:
        return built, built
    convert = given.convert if given.convert.conversions else Converter(built.convert.conversions)
    interface = replace(given, **built.options, convert=convert)
    _refuse_breaking(interface, built)
    return interface, built


def _refuse_breaking(interface: Interface, built: Interface) -> None:
    """A function is known by its name after the prefix, wherever the caller divides the two."""
    theirs = {built.prefix + f["name"].split("::")[-1]: f for f in report_of(built)["functions"]}
    for ours in report_of(interface)["functions"]:
        recorded = theirs.get(interface.prefix + ours["name"].split("::")[-1])
        if recorded and "error" not in ours and not ours["is_import"]:
            for change in (c for c in changes_of(ours, recorded) if c.breaks):
                raise AbiError(
                    f"{ours['place']}: @{ours['name']}: {change.what} is {change.old} here, but "
                    f"{change.new} in {built.text.name}\n"
                    "note: load that without signatures, since it records its own"
                )


def _ignored_attributes(library: LibraryPath) -> bool:
    """Whether an rt-types that did not read a file's ABI attributes built this library.

    Its symbol table gives LLVM's default as the name of the source file.
    """
    path = os.fspath(library) if isinstance(library, str | os.PathLike) else ""
    if is_old := "<string>" in elf.source_files(path):
        warnings.warn(
            f"{path} was built by an rt-types that ignored llvm.bareptr and dlti.dl_spec, "
            "so it is called as if the signatures had neither\nnote: build it again",
            stacklevel=5,  # Past `load` and its two decorators.
        )
    return is_old


def _wanted(text: Text, convert: Converter) -> dict[str, tuple[Header, Operation]]:
    """The public definitions, and the declarations that no body calls: those are its imports."""
    headers, wanted = require_headers(text, convert), {}
    imports = imports_of(text, headers)
    for header in headers:
        if header.function is None:
            assert header.error is not None
            raise header.error
        if is_public(header.function) if header.has_body else header.name not in imports:
            if header.name in wanted:
                raise ParseError(
                    f"{header.place}: @{header.name} is given twice; remove one of them"
                )
            wanted[header.name] = header, header.function
    if not wanted:
        raise ParseError(
            f"{text.name} has no public func.func\nnote: declare the library's functions"
        )
    return wanted


def _find(
    library: Library, header: Header, conventions: Sequence[Convention], prefix: str
) -> tuple[Convention, int]:
    symbols = {convention: prefix + convention.symbol(header.name) for convention in conventions}
    for convention, symbol in symbols.items():
        if (address := library.address(symbol)) is not None:
            return convention, address
    raise CompileError(
        f"{header.place}: {library.name} has no symbol {' or '.join(symbols.values())}\n"
        "note: check the name, and that the function was public when the library was built"
    )
