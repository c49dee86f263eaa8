"""What a module's own attributes say about its ABI, read as upstream's lowering reads them.

An option that the user gives wins over an attribute, with a warning.
"""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from xdsl.dialects.builtin import (
    BoolAttr,
    DenseIntOrFPElementsAttr,
    FunctionType,
    IntegerAttr,
    StringAttr,
    VectorType,
)
from xdsl.ir import Attribute, Operation

from rt_types.abi.targets import DEFAULT_INDEX_BITS, Target, find_target
from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place
from rt_types.dialects.func import argument_attributes, is_public, result_attributes, signature_of
from rt_types.errors import AbiError
from rt_types.types.shaped import element_of

CONVENTION = "rt.convention"
"""The attribute in which a declaration may state how it is called."""
BARE_POINTERS = "llvm.bareptr"
"""Upstream looks only at whether a function has it, so `false` counts too."""
C_INTERFACE = "llvm.emit_c_interface"
EXTENSIONS = ("llvm.signext", "llvm.zeroext")

# Each of these moves a parameter to another register, or onto the stack.
_MOVES_PARAMETER = "alignstack byval inalloca inreg nest preallocated sret".split()
_CPU = ("target_cpu", "target_features", "passthrough")
OF_FUNCTION = (CONVENTION, BARE_POINTERS, C_INTERFACE, "CConv", "func.varargs", *_CPU)
_LINKAGE = ("llvm.linkage", "linkage")


def call_attributes(function: Operation) -> dict[str, Attribute]:
    """Those attributes of a function, its arguments and its results that bear on a call of it."""
    signature, moving = signature_of(function), [f"llvm.{name}" for name in _MOVES_PARAMETER]
    arguments = (argument_attributes(function, i) for i in range(len(signature.inputs)))
    result = result_attributes(function, 0) if len(signature.outputs) == 1 else {}
    groups = [
        (function.attributes, (*OF_FUNCTION, *_LINKAGE, *moving, *EXTENSIONS)),
        (result, (*moving, *EXTENSIONS)),
        *((found, moving) for found in arguments),
    ]
    return {name: found[name] for found, names in groups for name in names if name in found}


def is_bare(function: Operation) -> bool:
    """Whether a function, or a custom call, says that it has the `bare-ptr` convention."""
    if CONVENTION in function.attributes:
        return function.attributes[CONVENTION] == StringAttr("bare-ptr")
    return BARE_POINTERS in function.attributes


def has_local_linkage(function: Operation) -> bool:
    """Whether upstream gives a function no symbol, whatever its visibility."""
    has_wrapper = C_INTERFACE in function.attributes and not is_bare(function)
    stated = (str(function.attributes.get(name)) for name in _LINKAGE)
    return not has_wrapper and any(re.search("internal|private", text) for text in stated)


def is_exported(function: Operation) -> bool:
    return is_public(function) and not has_local_linkage(function)


def conventions_of(
    function: Operation, chosen: str | None, default: Sequence[str], name: str | None = None
) -> Sequence[str]:
    """The conventions under which a function has symbols."""
    if chosen is None:
        return ("bare-ptr",) if is_bare(function) else default
    if is_bare(function) and chosen != "bare-ptr":
        name = name or reading.text(function, "sym_name")
        _overridden(function, f"@{name} states the convention 'bare-ptr'", f"convention={chosen!r}")
    return (chosen,)


def check_call(function: Operation) -> None:
    """Raise `AbiError` if an attribute makes a call unlike those of all our conventions."""
    for name, value in call_attributes(function).items():
        if why := _fault(name, value, signature_of(function)):
            raise AbiError(
                f"{name} {why}, which rt-types does not follow\n"
                "note: remove the attribute, or go through a function that does not have it"
            )


def _fault(name: str, value: Attribute, signature: FunctionType) -> str | None:
    if name.removeprefix("llvm.") in _MOVES_PARAMETER:
        return "changes where a parameter is passed"
    if name == "CConv" and not re.search(r"\bccc\b", str(value)):
        return f"is {value}, a calling convention other than C's"
    if name == "func.varargs" and value != BoolAttr.from_bool(False):
        return "makes the function variadic"
    is_of_cpu = name in _CPU and (name != "passthrough" or "target-" in str(value))
    if is_of_cpu and any(map(_is_wide_vector, (*signature.inputs, *signature.outputs))):
        return "decides in which registers a vector of over 128 bits is passed"
    return None


def _is_wide_vector(type: Attribute) -> bool:
    element = element_of(type.element_type) if isinstance(type, VectorType) else None
    return element is not None and prod(type.get_shape()[-1:]) * element.size_bytes > 16  # type: ignore[attr-defined]


class _Statement(NamedTuple):
    value: Any
    module: Operation


def functions_in(module: Operation) -> list[Operation]:
    """Those of nested modules too."""
    inner = [op for block in module.regions[0].blocks for op in block.ops]
    nested = (f for op in inner if op.name == "builtin.module" for f in functions_in(op))
    return [*(op for op in inner if op.name in (*reading.FUNCTIONS, "llvm.func")), *nested]


def host_target(functions: Iterable[Operation], index_bits: int = DEFAULT_INDEX_BITS) -> Target:
    """The host, with the index of the modules around `functions`.

    It is for code that runs in this process, which cannot be another machine's.
    """
    return find_target(None, _index_bits(_statements(functions), index_bits))


def stated_target(functions: Iterable[Operation], triple: str | None, index_bits: int) -> Target:
    """The target that the options give, or else the modules around `functions`."""
    stated = _statements(functions)
    target = find_target(triple, _index_bits(stated, index_bits))
    for statement in _one_unless(triple is not None, stated, "target", "--target"):
        said = f"the module states the target {statement.value!r}"
        try:
            theirs = find_target(statement.value, target.index_bits)
        except AbiError:
            if triple is None:
                raise _refusal(statement, f"{said}, which is unknown", "--target") from None
            theirs = None
        if triple is None and theirs is not None:
            target = theirs
        elif theirs is None or not target.runs_code_of(theirs):
            _overridden(statement.module, said, f"target={triple!r}")
            return target
    for what, ours in ("endianness", "little"), ("pointer width", 8 * target.pointer_bytes):
        for statement in (s for s in stated.get(what, ()) if s.value not in (ours, None)):
            said = f"the module states the {what} {statement.value!r}"
            if triple is None:
                raise _refusal(statement, f"{said}, but {target.triple} has {ours!r}", "--target")
            _overridden(statement.module, said, f"target={triple!r}")
    return target


def _index_bits(stated: dict[str, list[_Statement]], given: int) -> int:
    is_given = given is not DEFAULT_INDEX_BITS
    for statement in _one_unless(is_given, stated, "index width", "--index-bits"):
        said = f"the module states the index width {statement.value!r}"
        if not is_given and statement.value not in (32, 64):
            raise _refusal(statement, f"{said}, and only 32 and 64 are known", "--index-bits")
        if not is_given:
            return int(statement.value)
        if statement.value != find_target(None, given).index_bits:
            _overridden(statement.module, said, f"index_bits={given}")
    return given


def _one_unless(
    is_given: bool, stated: dict[str, list[_Statement]], what: str, flag: str
) -> list[_Statement]:
    """One call of ours has one target, so without an option all the modules have to agree."""
    found = stated.get(what, [])
    if len(found) > 1 and not is_given:
        first, second = (repr(s.value) if s.value is not None else "the default" for s in found[:2])
        said = f"the {what} is {second} here, and {first} in the module at {place(found[0].module)}"
        raise _refusal(found[1], said, flag)
    return [statement for statement in found if statement.value is not None]


def _statements(functions: Iterable[Operation]) -> dict[str, list[_Statement]]:
    """The distinct values of each thing that is stated. A module inherits from those around it."""
    scopes: list[tuple[Operation, dict[str, _Statement]]] = []
    for module in dict.fromkeys(filter(None, (f.parent_op() for f in functions))):
        scope, outer = dict[str, _Statement](), module
        while outer is not None:
            scope = {what: _Statement(value, outer) for what, value in _read(outer)} | scope
            outer = outer.parent_op()  # type: ignore[assignment]
        scopes.append((module, scope))
    stated = {}
    for what in {what for _, scope in scopes for what in scope}:
        default = 64 if what == "index width" else None
        found = [scope.get(what, _Statement(None, module)) for module, scope in scopes]
        stated[what] = list({default if s.value is None else s.value: s for s in found}.values())
    return stated


def _read(module: Operation) -> Iterator[tuple[str, object]]:
    """Alignments are left out, since LLVM takes them from the target when it generates code."""
    for name, attribute in module.attributes.items():
        text = attribute.data if isinstance(attribute, StringAttr) else ""
        if name == "llvm.target_triple" and text:
            yield "target", text
        elif name == "llvm.data_layout":
            yield from (("endianness", "big") for part in text.split("-") if part == "E")
            yield from (("pointer width", int(n)) for n in re.findall(r"\bp0?:(\d{1,9})", text))
        elif attribute.name == "dlti.dl_spec":
            for entry in attribute.entries:  # type: ignore[attr-defined]
                if what := _ENTRIES.get(str(entry.key)):
                    yield what, _plain(entry.value)


_ENTRIES = {"index": "index width", "!llvm.ptr": "pointer width", '"dlti.endianness"': "endianness"}


def _plain(value: Attribute) -> object:
    if isinstance(value, DenseIntOrFPElementsAttr):  # A pointer's size comes before its alignments.
        return next(iter(value.iter_values()), None)
    if isinstance(value, IntegerAttr):
        return value.value.data
    return value.data if isinstance(value, StringAttr) else str(value)


def _refusal(statement: _Statement, said: str, flag: str) -> AbiError:
    return AbiError(
        f"{place(statement.module)}: {said}\n"
        f"note: change the module's attribute, or override it with {flag}"
    )


def _overridden(op: Operation, said: str, option: str) -> None:
    warnings.warn(f"{place(op)}: {said}, but the option {option} wins", stacklevel=2)
