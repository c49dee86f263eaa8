"""`rt.load`: calling a library that others built.

Each function gets a stub that does nothing but call the library, and the stubs are compiled like
any module. So a loaded function has the checks, the ownership and the speed of a compiled one.
"""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from rt_types.abi.attributes import conventions_of, has_local_linkage, host_target, is_bare
from rt_types.abi.conventions import C_INTERFACE, UNROLLED, Convention, chosen_convention
from rt_types.abi.targets import DEFAULT_INDEX_BITS, find_target
from rt_types.arguments import diagnosed
from rt_types.compiler import cache as disk
from rt_types.compiler.stubs import LibraryFunction, compile_stubs
from rt_types.dialects.func import is_public
from rt_types.dialects.syntax.scanner import Header
from rt_types.dialects.syntax.signatures import require_headers
from rt_types.dialects.syntax.source import text_of
from rt_types.dialects.syntax.text import Source, Text, read_text
from rt_types.errors import CompileError, ParseError
from rt_types.foreign.dynamo import untraced
from rt_types.lowering.ir.symbols import KEEPS_TENSORS
from rt_types.native.system import elf
from rt_types.runtime.compilation import Compilation, Recipe, pinned
from rt_types.runtime.functions import load_artifact, may_copy
from rt_types.runtime.libraries.opening import Library, LibraryPath, open_libraries
from rt_types.runtime.module import Module
from rt_types.types.conversions import Conversion, Converter


@untraced
@diagnosed
def load(
    library: LibraryPath,
    signatures: Source,
    *,
    convention: str | None = None,
    results_to_outs: bool = False,
    index_bits: int = DEFAULT_INDEX_BITS,
    on_mismatch: Literal["copy", "error"] = "copy",
    shared_libs: Iterable[LibraryPath] = (),
    cache: bool = True,
    conversions: Iterable[Conversion] = (),
) -> Module:
    """The functions of a shared library, which `signatures` declares or defines.

    By default each is called through its `_mlir_ciface_` symbol, or else through its plain one.
    What `signatures` says with `llvm.bareptr` and `dlti.dl_spec` holds, unless an option overrides it.
    An argument counts as written unless it is marked `rt.readonly`, or a body shows that it is not.
    A tensor is its row-major memref, or the one that its `rt.layout` gives, and is never written.
    With `results_to_outs`, under "xla", the caller passes an array for each memref result.
    """
    copies = may_copy(on_mismatch)
    find_target(None, index_bits)  # Raises for a bad width before anything is read.
    wanted = chosen_convention(convention, results_to_outs)
    text = text_of(signatures) if isinstance(signatures, ModuleOp) else read_text(signatures)
    paths = list(shared_libs) if isinstance(shared_libs, Iterator) else shared_libs
    headers = _wanted(text, convert := Converter(conversions))
    rules = tuple(convert.rules)
    functions = [function for _, function in headers.values()]
    target = host_target(functions, index_bits)
    is_stated = target.index_bits != index_bits or (not convention and any(map(is_bare, functions)))
    ignores_attributes = is_stated and _ignored_attributes(library)
    target = find_target(None, index_bits) if ignores_attributes else target
    opened = Library(library, target, headers, open_libraries(paths, target))

    found, addresses = list[LibraryFunction](), dict[str, int]()
    for name, (header, function) in headers.items():
        conventions = conventions_of(function, wanted)
        if convention is None:  # A library that has the C symbol was not built with bare pointers.
            conventions = [C_INTERFACE, *([UNROLLED] if ignores_attributes else conventions)]
        if has_local_linkage(function) and opened.address(name) is None:
            continue
        chosen, address = _find(opened, header, conventions)
        callee, keeps_tensors = f"library.{len(found)}", bool(opened.address(KEEPS_TENSORS + name))
        found.append(LibraryFunction(header, callee, chosen, keeps_tensors))
        addresses[chosen.symbol(callee)] = address
    choices = [(f.header.name, f.callee, f.convention.name, f.keeps_tensors) for f in found]
    key = disk.key_of(
        "load", text.content, text.name, target, choices, bool(results_to_outs), rules
    )
    with disk.compiling(bool(cache)):
        artifact = disk.fetch(
            key, lambda: compile_stubs(text, found, target, bool(results_to_outs), rules)
        )
        make = load_artifact(artifact, key if cache else None, addresses, {}, copies)
    options = {
        "library": pinned(library),
        "convention": convention,
        "results_to_outs": bool(results_to_outs),
        "index_bits": target.index_bits,
        "on_mismatch": on_mismatch,
        "shared_libs": list(map(pinned, paths)),
        **({} if cache else {"cache": False}),
        **({"map": rules} if rules else {}),
    }
    recipe = Recipe("load", text, options)
    return Module(Compilation(recipe, target, artifact.exports, make, has_state=True))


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
    code = re.sub(r"//[^\n]*", "", text.content)
    called = {
        name.strip('"')
        for name in re.findall(r'(?:call|constant|callee =|value =)\s+@("[^"]*"|[\w$.]+)', code)
    }
    for header in headers:
        if header.function is None:
            assert header.error is not None
            raise header.error
        is_import = header.name in called or "rt.custom_call" in header.function.attributes
        if is_public(header.function) if header.has_body else not is_import:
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
    library: Library, header: Header, conventions: Sequence[Convention]
) -> tuple[Convention, int]:
    symbols = {convention: convention.symbol(header.name) for convention in conventions}
    for convention, symbol in symbols.items():
        if (address := library.address(symbol)) is not None:
            return convention, address
    raise CompileError(
        f"{header.place}: {library.name} has no symbol {' or '.join(symbols.values())}\n"
        "note: check the name, and that the function was public when the library was built"
    )
