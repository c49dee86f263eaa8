"""What a module's own attributes say about its ABI, read as upstream's lowering reads them.

An option that the user gives wins over an attribute, with a warning.
"""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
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

from rt_types.abi.conventions import BARE_POINTER, C_INTERFACE, CONVENTIONS, UNROLLED, Convention
from rt_types.abi.targets import DEFAULT_INDEX_BITS, Target, find_target
from rt_types.dialects.common import reading
from rt_types.dialects.common.places import place
from rt_types.dialects.func import argument_attributes, is_public, result_attributes, signature_of
from rt_types.errors import AbiError
from rt_types.types.shaped import element_of

CONVENTION = "rt.convention"
"""The attribute in which a declaration may state how it is called."""
_BARE_POINTERS = "llvm.bareptr"
"""Upstream looks only at whether a function has it, so `false` counts too."""
_EMIT_C_INTERFACE = "llvm.emit_c_interface"
_CPU = ("target_cpu", "target_features", "passthrough")
_LINKAGE = ("llvm.linkage", "linkage")

OF_FUNCTION = (CONVENTION, _BARE_POINTERS, _EMIT_C_INTERFACE, "CConv", "func.varargs", *_CPU)
EXTENSIONS = ("llvm.signext", "llvm.zeroext")
PASSING_MODES = (
    "llvm.alignstack", "llvm.byval", "llvm.inalloca", "llvm.inreg", "llvm.nest", "llvm.preallocated",
    "llvm.sret", "llvm.swiftasync", "llvm.swifterror", "llvm.swiftself",
)  # fmt: skip
"""Each of these moves a parameter to another register, or onto the stack."""


def call_attributes(function: Operation) -> dict[str, Attribute]:
    """Those attributes of a function, its arguments and its results that affect a call of it."""
    signature = signature_of(function)
    arguments = (argument_attributes(function, i) for i in range(len(signature.inputs)))
    result = result_attributes(function, 0) if len(signature.outputs) == 1 else {}
    groups = [
        (function.attributes, (*OF_FUNCTION, *_LINKAGE, *PASSING_MODES, *EXTENSIONS)),
        (result, (*PASSING_MODES, *EXTENSIONS)),
        *((found, PASSING_MODES) for found in arguments),
    ]
    return {name: found[name] for found, names in groups for name in names if name in found}


def stated_convention(op: Operation) -> Convention | None:
    """The convention that a function or a custom call states, if it is a known one."""
    if (stated := op.attributes.get(CONVENTION)) is not None:
        return CONVENTIONS.get(stated.data) if isinstance(stated, StringAttr) else None
    return BARE_POINTER if _BARE_POINTERS in op.attributes else None


def callee_convention(op: Operation) -> Convention:
    """The convention by which a declaration or a custom call is called."""
    stated = stated_convention(op)
    if CONVENTION in op.attributes and not (stated and stated.can_be_declared):
        known = ", ".join(c.name for c in CONVENTIONS.values() if c.can_be_declared)
        raise AbiError(f"{CONVENTION} is {op.attributes[CONVENTION]}\nnote: choose from {known}")
    return stated or (C_INTERFACE if _EMIT_C_INTERFACE in op.attributes else UNROLLED)


def is_bare(function: Operation) -> bool:
    """Whether a function states bare pointers, which replace its default symbols."""
    stated = stated_convention(function)
    return stated is not None and not stated.has_descriptors


def has_local_linkage(function: Operation) -> bool:
    """Whether upstream gives a function no symbol, whatever its visibility."""
    has_wrapper = _EMIT_C_INTERFACE in function.attributes and not is_bare(function)
    stated = (str(function.attributes.get(name)) for name in _LINKAGE)
    return not has_wrapper and any(re.search("internal|private", text) for text in stated)


def is_exported(function: Operation) -> bool:
    return is_public(function) and not has_local_linkage(function)


def conventions_of(
    function: Operation,
    chosen: Convention | None,
    default: Sequence[Convention] = (UNROLLED,),
    name: str | None = None,
) -> Sequence[Convention]:
    """The conventions under which a function has symbols."""
    stated = stated_convention(function) if is_bare(function) else None
    if stated and chosen and chosen is not stated:
        name = name or reading.text(function, "sym_name")
        said = f"@{name} states the convention {stated.name!r}"
        _warn_overridden(function, said, f"convention={chosen.name!r}")
    return [only] if (only := chosen or stated) else default


def check_call(function: Operation, followed: Collection[str] = ()) -> None:
    """Raise `AbiError` if an attribute makes a call unlike those of all our conventions."""
    for name, value in call_attributes(function).items():
        if name not in followed and (why := _effect_on_call(name, value, signature_of(function))):
            raise AbiError(
                f"{name} {why}, which rt-types does not follow\n"
                "note: remove the attribute, or go through a function that does not have it"
            )


def _effect_on_call(name: str, value: Attribute, signature: FunctionType) -> str | None:
    if name in PASSING_MODES:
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
    if not isinstance(type, VectorType) or (element := element_of(type.element_type)) is None:
        return False
    return prod(type.get_shape()[-1:]) * element.size_bytes > 16


def functions_in(module: Operation) -> list[Operation]:
    """The functions of a module and of the modules nested in it."""
    inner = [op for block in module.regions[0].blocks for op in block.ops]
    nested = (f for op in inner if op.name == "builtin.module" for f in functions_in(op))
    return [*(op for op in inner if op.name in (*reading.FUNCTIONS, "llvm.func")), *nested]


def host_target(functions: Iterable[Operation], index_bits: int = DEFAULT_INDEX_BITS) -> Target:
    """The host, with the index of the modules around `functions`.

    It is for code that runs in this process, which cannot be another machine's.
    """
    return find_target(None, _index_bits(_modules_of(functions), index_bits))


def stated_target(functions: Iterable[Operation], triple: str | None, index_bits: int) -> Target:
    """The target that the options give, or else the modules around `functions`."""
    modules, option = _modules_of(functions), None if triple is None else f"target={triple!r}"
    target = find_target(triple, _index_bits(modules, index_bits))
    for stated in _settings(modules, "target", must_agree=not option):
        try:
            theirs = find_target(stated.value, target.index_bits)
        except AbiError:
            theirs = None
        if theirs and not option:
            target = theirs
        elif not (theirs and target.runs_code_of(theirs)):
            stated.reject("which is unknown", option)
            return target
    for what, ours in ("endianness", "little"), ("pointer width", 8 * target.pointer_bytes):
        for stated in _settings(modules, what, must_agree=False):
            if stated.value != ours:
                stated.reject(f"but {target.triple} has {ours!r}", option)
    return target


def _index_bits(modules: Sequence[Operation], given: int) -> int:
    option = None if given is DEFAULT_INDEX_BITS else f"index_bits={given}"
    for stated in _settings(modules, "index width", must_agree=not option):
        if not option and stated.value in (32, 64):
            return int(stated.value)
        if stated.value != find_target(None, given).index_bits:
            stated.reject("and only 32 and 64 are known", option)
    return given


def _modules_of(functions: Iterable[Operation]) -> list[Operation]:
    return list(dict.fromkeys(filter(None, (function.parent_op() for function in functions))))


class _Setting(NamedTuple):
    """One property of the target, as a module states it. The value is None if it does not."""

    what: str
    value: Any
    module: Operation

    def reject(self, why: str, option: str | None) -> None:
        """Warn that `option` overrides the setting, or raise if the user gave no option."""
        said = f"the module states the {self.what} {self.value!r}"
        if option is None:
            raise self.error(f"{said}, {why}")
        _warn_overridden(self.module, said, option)

    def error(self, said: str) -> AbiError:
        flag = "--index-bits" if self.what == "index width" else "--target"
        return AbiError(
            f"{place(self.module)}: {said}\n"
            f"note: change the module's attribute, or override it with {flag}"
        )


def _settings(modules: Sequence[Operation], what: str, must_agree: bool) -> list[_Setting]:
    """The distinct values that the modules state. A compilation has only one target."""
    default = 64 if what == "index width" else None
    settings = (_inherited(module, what) or _Setting(what, None, module) for module in modules)
    found = list({default if s.value is None else s.value: s for s in settings}.values())
    if must_agree and len(found) > 1:
        first, second = ("the default" if s.value is None else repr(s.value) for s in found[:2])
        there = place(found[0].module)
        raise found[1].error(f"the {what} is {second} here, and {first} in the module at {there}")
    return [setting for setting in found if setting.value is not None]


def _inherited(module: Operation | None, what: str) -> _Setting | None:
    """The setting of the innermost module that has one."""
    if module is None:
        return None
    if what in (stated := dict(_read(module))):
        return _Setting(what, stated[what], module)
    return _inherited(module.parent_op(), what)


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


def _warn_overridden(op: Operation, said: str, option: str) -> None:
    warnings.warn(f"{place(op)}: {said}, but the option {option} wins", stacklevel=2)
