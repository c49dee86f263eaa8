"""Finding the functions and globals that a module declares and does not define."""

import ctypes

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from rt_types.dialects import reading
from rt_types.dialects.func import is_declaration, signature_of
from rt_types.lowering.analysis.calls import REFERENCES
from rt_types.lowering.builder import refuse
from rt_types.types.shaped import AnyMemRefType

_USES = {**REFERENCES, "memref.get_global": "name"}


def resolve_declarations(module: ModuleOp) -> dict[str, int]:
    """The address of each one that is used. The JIT would name a missing one only on stderr."""
    used = {reading.text(op, _USES[op.name]) for op in module.walk() if op.name in _USES}
    addresses = {}
    for op in filter(_is_external, module.ops):
        name = reading.text(op, "sym_name")
        if name in used:
            address = _in_process(name) if _could_be_c(op) else None
            if address is None:
                raise refuse(
                    op, f"@{name} is declared, but defined nowhere", "give it a definition"
                )
            addresses[name] = address
    return addresses


def _is_external(op: Operation) -> bool:
    if op.name == "memref.global":
        return not reading.has(op, "initial_value")
    return op.name == "func.func" and is_declaration(op)


def _could_be_c(op: Operation) -> bool:
    """A function on memrefs that is named like one of libc's, such as `@select`, is not that."""
    if op.name != "func.func":
        return False
    signature = signature_of(op)
    return not any(isinstance(t, AnyMemRefType) for t in (*signature.inputs, *signature.outputs))


def _in_process(name: str) -> int | None:
    try:
        return None if "\0" in name else ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value
    except (AttributeError, UnicodeError):
        return None
