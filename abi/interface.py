"""All that a caller has to know of a library. The report, the bindings and `rt.load` start from it.

A library of ours holds its own as a *record*: `MAGIC`, then JSON in ASCII, then a zero byte. It is
found by a search of the file, so it needs no symbol, and is the same in every object format.
"""

import json
import mmap
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.dialects.builtin import DictionaryAttr, FunctionType, StringAttr
from xdsl.ir import Attribute, Operation

from rt_types.abi.attributes import EXTENSIONS, is_bare, is_exported
from rt_types.abi.conventions import DEFAULT_SYMBOLS, Convention, chosen_convention
from rt_types.abi.summaries import ANY, Global, Ownership, Summary
from rt_types.abi.targets import DEFAULT_INDEX_BITS, find_target
from rt_types.dialects import func
from rt_types.dialects.syntax.scanner import Header
from rt_types.dialects.syntax.signatures import read_headers
from rt_types.dialects.syntax.text import Text
from rt_types.errors import AbiError, ArgumentError, ParseError
from rt_types.types.conversions import Converter, from_rules, members
from rt_types.types.printer import mlir_text
from rt_types.types.tensors import AnyTensorType

MAGIC = b"\0rt-types record\0"
VERSION = 1

_RECORD = re.compile(re.escape(MAGIC) + rb'(\{"version":[^\0]*)')
_PREFIX = re.compile(r"([A-Za-z_]\w*)?", re.ASCII)
_OPTIONS = ("convention", "target", "index_bits", "results_to_outs", "prefix", "checked")
_KEPT_ATTRIBUTES = ("llvm.align", "rt.layout", *EXTENSIONS)


@dataclass(frozen=True)
class Interface:
    text: Text
    convention: str | None = None
    target: str | None = None
    index_bits: int = DEFAULT_INDEX_BITS
    results_to_outs: bool = False
    prefix: str = ""
    checked: bool = False
    convert: Converter = field(default_factory=Converter)
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    globals: Sequence[Global] = ()
    is_built: bool = False
    """Whether it is a library's record, whose declarations stand for definitions."""

    def __post_init__(self) -> None:
        chosen_convention(self.convention, self.results_to_outs)
        if not isinstance(self.prefix, str) or not _PREFIX.fullmatch(self.prefix):
            raise ArgumentError(
                f"the prefix {self.prefix!r} cannot start a name in C\n"
                "note: use letters, digits and underscores, as in 'net_'"
            )

    @property
    def chosen(self) -> Convention | None:
        return chosen_convention(self.convention)

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OPTIONS}

    def agreeing(self, wanted: "Interface") -> "Interface":
        """A library's interface, once the options that `wanted` gives are found to be its own."""
        defaults, own = Interface(self.text).options, self.options
        if self.convention is None and wanted.chosen in DEFAULT_SYMBOLS:
            own["convention"] = wanted.convention
        for name, value in wanted.options.items():
            is_target = name == "target" and value
            if is_target and find_target(value).runs_code_of(find_target(self.target)):
                continue
            is_given = (
                value is not DEFAULT_INDEX_BITS if name == "index_bits" else value != defaults[name]
            )
            if is_given and value != own[name]:
                raise AbiError(
                    f"{self.text.name} was built with {name}={own[name]!r}, not {value!r}\n"
                    "note: leave the option out, since the library records it"
                )
        return replace(self, convention=own["convention"])

    def record(self) -> bytes:
        headers = read_headers(self.text)
        exported = (h for h in headers if h.is_compiled and (h.has_body or self.is_built))
        declarations = list(filter(None, map(self._declaration, exported)))
        fields = {"version": VERSION, **self.options, "declarations": declarations}
        fields |= {"map": self.convert.rules, "summaries": self.summaries, "globals": self.globals}
        return MAGIC + json.dumps(fields, separators=(",", ":")).encode() + b"\0"

    def _declaration(self, header: Header) -> str | None:
        if (function := header.function) is None or not is_exported(function):
            return None

        def entry(type: Attribute, attributes: Mapping[str, Attribute]) -> str:
            kept = {name: attributes[name] for name in _KEPT_ATTRIBUTES if name in attributes}
            return mlir_text(type) + f" {DictionaryAttr(kept)}" * bool(kept)

        signature, names = func.signature_of(function), func.argument_names(function)
        inputs = (
            f"%{name}: {entry(type, func.argument_attributes(function, i))}"
            for i, (name, type) in enumerate(zip(names, signature.inputs, strict=True))
        )
        outputs = (
            entry(t, func.result_attributes(function, i)) for i, t in enumerate(signature.outputs)
        )
        text = (
            f"func.func @{StringAttr(header.name)}({', '.join(inputs)}) -> ({', '.join(outputs)})"
        )
        text += " attributes {llvm.bareptr}" * (is_bare(function) and self.convention is None)
        for module in reversed(header.scope):
            text = f"module @{StringAttr(module)} {{ {text} }}"
        return text


def declared_summary(function: Operation, interface: Interface) -> Summary:
    """The most that a function may do, by its signature alone."""
    signature, written = interface.convert(func.signature_of(function)), []
    assert isinstance(signature, FunctionType)
    for position, type in enumerate(signature.inputs):
        is_marked = "rt.readonly" in func.argument_attributes(function, position)
        written += [not (is_marked or isinstance(t, AnyTensorType)) for t in members([type])]
    positions = [i for i, may_be in enumerate(written) if may_be]
    return Summary(positions, [Ownership(ANY)] * len(members(signature.outputs)))


def imports_of(text: Text, headers: Sequence[Header]) -> set[str]:
    """The declarations that a body calls. The others are taken for functions of the library."""
    declared = {h.name: h.function for h in headers if h.function and not h.has_body}
    code = re.sub(r"//[^\n]*", "", text.content) if declared else ""
    found = re.findall(r'(?:call|constant|callee =|value =)\s+@("[^"]*"|[\w$.]+)', code)
    handlers = {name for name, op in declared.items() if "rt.custom_call" in op.attributes}
    return handlers | ({name.strip('"') for name in found} & declared.keys())


def records_in(path: str | os.PathLike[str]) -> list[Interface]:
    """One for each prefix and set of options. A file that cannot be read has none."""
    name, found = os.fspath(path), dict[str, dict[str, Any]]()
    try:
        for record in map(json.loads, _record_texts(name)):
            if record["version"] != VERSION:
                raise ParseError(
                    f"{name} has a record of version {record['version']}, but this release reads "
                    f"{VERSION}\nnote: upgrade rt-types"
                )
            # Objects that were built alike and linked together make up one library.
            whole = found.setdefault(repr([record[option] for option in _OPTIONS]), record)
            if whole is not record:
                whole |= {k: whole[k] + record[k] for k in ("declarations", "globals", "map")}
                whole["summaries"] |= record["summaries"]
        return [_interface(record, name) for record in found.values()]
    except (json.JSONDecodeError, UnicodeError, LookupError, TypeError) as error:
        raise ParseError(f"{name} has a damaged record: {error}\nnote: build it again") from None


def record_in(
    path: str | os.PathLike[str], prefix: str | None = None, names: Collection[str] = ()
) -> Interface | None:
    """The only one, or that of `prefix`, which has any of these functions. None if none has."""
    found = [r for r in records_in(path) if not names or r.summaries.keys() & set(names)]
    chosen = [record for record in found if prefix in (None, record.prefix)]
    if found and len(chosen) != 1:
        listed = ", ".join(
            f"{record.prefix!r} ({record.convention or 'default'})" for record in found
        )
        raise ArgumentError(
            f"{os.fspath(path)} was built with the prefix{'es' * (len(found) > 1)} {listed}\n"
            "note: give the prefix of one; each part that has other options needs its own"
        )
    return chosen[0] if chosen else None


def _record_texts(path: str) -> list[bytes]:
    if os.path.isfile(path):  # To open a pipe would take its text from the next reader.
        with (
            suppress(OSError, ValueError),
            open(path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            return list(dict.fromkeys(_RECORD.findall(data)))
    return []


def _interface(record: Mapping[str, Any], name: str) -> Interface:
    summaries = {
        function: Summary(written, [Ownership(*result) for result in results])
        for function, (written, results) in record["summaries"].items()
    }
    return Interface(
        Text("module {" + "\n".join(record["declarations"]) + "}", name),
        **{option: record[option] for option in _OPTIONS},
        convert=Converter(from_rules(record["map"])),
        summaries=summaries,
        globals=[Global(*fields) for fields in record["globals"]],
        is_built=True,
    )
