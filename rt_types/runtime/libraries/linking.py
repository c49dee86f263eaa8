"""Finding the functions and globals that a module declares and does not define."""

import ctypes
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from rt_types.abi.attributes import CONVENTION, is_bare
from rt_types.abi.conventions import find_convention
from rt_types.abi.targets import Target
from rt_types.dialects.common import reading
from rt_types.dialects.func import is_declaration, signature_of
from rt_types.lowering.analysis.calls import REFERENCES
from rt_types.lowering.calls.declarations import convention_of
from rt_types.lowering.frontend.legalize.globals import is_private_without_value
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.symbols import C_VARIABLE
from rt_types.lowering.support import is_support
from rt_types.runtime.libraries.opening import Library, LibraryPath, address_in, open_libraries
from rt_types.types.shaped import AnyMemRefType

_USES = {**REFERENCES, "llvm.call": "callee", "memref.get_global": "name"}


class Found(NamedTuple):
    convention: str
    address: int


def resolve_declarations(
    module: ModuleOp, paths: Iterable[LibraryPath], target: Target, known: Collection[str] = ()
) -> dict[str, int]:
    """The address of each one that is used, and not `known`. The JIT would name a missing one only
    on stderr.

    A function is marked with the convention of the symbol that was found.
    """
    used = {reading.text(op, _USES[op.name]) for op in module.walk() if op.name in _USES}
    external = {reading.text(op, "sym_name"): op for op in filter(_is_external, module.ops)}
    kernels = [name for name, op in external.items() if not _could_be_c(op)]
    libraries, addresses = open_libraries(paths, target, kernels), {}
    for name, op in external.items():
        symbols = symbols_for(op, name, target) if name in used else {}
        if not symbols or any(symbol in known for symbol in symbols.values()):
            continue
        if (found := find_symbol(symbols, libraries, _could_be_c(op))) is None:
            searched = ", ".join(library.name for library in libraries)
            where = (
                f"none of {searched} has {' or '.join(symbols.values())}"
                if libraries
                else "defined nowhere"
            )
            raise refuse(
                op,
                f"@{name} is declared, but {where}",
                "define it, or give its library in shared_libs",
            )
        addresses[symbols[found.convention]] = found.address
        op.attributes[CONVENTION] = StringAttr(found.convention)
    return addresses


def import_private_globals(module: ModuleOp, paths: Iterable[LibraryPath], target: Target) -> None:
    """A private global without a value has storage of its own, unless a library defines it."""
    found = {
        reading.text(op, "sym_name"): op for op in filter(is_private_without_value, module.ops)
    }
    for library in open_libraries(paths, target, found) if found else ():
        for name in filter(library.address, found):
            found[name].properties.pop("sym_visibility", None)


def symbols_for(op: Operation, name: str, target: Target) -> dict[str, str]:
    """The conventions that `op` allows, the best first, each with the symbol that it gives `name`."""
    conventions = [convention_of(op)]
    if op.name != "memref.global" and CONVENTION not in op.attributes and not is_bare(op):
        conventions += ["unrolled", "c-interface"]
    return {c: find_convention(c, target).symbol(name) for c in conventions}


def find_symbol(
    symbols: Mapping[str, str], libraries: Sequence[Library], in_process: bool
) -> Found | None:
    for convention, symbol in symbols.items():
        found = [library.address(symbol) for library in libraries]
        found += [address_in(ctypes.CDLL(None), symbol)] if in_process else []
        if address := next(filter(None, found), None):
            return Found(convention, address)
    return None


def _is_external(op: Operation) -> bool:
    if op.name == "memref.global":
        return not reading.has(op, "initial_value")
    if op.name == "llvm.func":  # Only a variadic one is left.
        return True
    return op.name == "func.func" and is_declaration(op) and not is_support(op)


def _could_be_c(op: Operation) -> bool:
    """A function on memrefs that is named like one of libc's, such as `@select`, is not that."""
    if op.name != "func.func":
        return op.name == "llvm.func" or C_VARIABLE in op.attributes
    signature = signature_of(op)
    return not any(isinstance(t, AnyMemRefType) for t in (*signature.inputs, *signature.outputs))
