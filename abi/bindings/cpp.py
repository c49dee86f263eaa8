"""Bindings for C++17: the C header, `support.hpp`, and a wrapper for each of its prototypes."""

import hashlib
import re
from collections.abc import Iterator

from rt_types.abi.bindings import c_names
from rt_types.abi.bindings.c_declarations import FLOAT_MACROS
from rt_types.abi.bindings.c_names import comment
from rt_types.abi.bindings.c_placement import Formula
from rt_types.abi.bindings.c_types import CTypes, declaration
from rt_types.abi.bindings.description import (
    HALVES,
    Function,
    Leaf,
    Value,
    Variable,
    call,
    describe,
    fold,
    formulas,
    identifiers,
    support,
)
from rt_types.abi.bindings.header import c_header
from rt_types.abi.descriptor import field_offset_bytes
from rt_types.abi.interface import Interface
from rt_types.layout.algebra.strided import MAX_RANK
from rt_types.types.printer import mlir_text

_TYPES = {
    **{f"{kind[0]}{n}": f"std::{kind}{n}_t" for kind in ("int", "uint") for n in (8, 16, 32, 64)},
    "bool": "bool", "f16": "rt_f16", "bf16": "rt_bf16", "f32": "float", "f64": "double",
    "complex<f32>": "std::complex<float>", "complex<f64>": "std::complex<double>",
    "ptr": "void *", "token": "std::monostate",
}  # fmt: skip
# The system's headers declare these too, so no namespace can have their names.
_POSIX = """
    access alarm bsearch clock clone close crypt daemon dup fadd fdiv ffma fmul fsqrt fsub kill link
    nice pause pipe poll qsort raise random signal sleep stat sync system tm truncate uint wait
""".split()
# The macros that the C++ library's headers bring in from POSIX, beyond those of C.
_POSIX_MACRO = re.compile(
    r"hto[bl]e\d+|[bl]e\d+toh|W(IF|EXIT|NO|STOP|TERM|UNTRACED|CONTINUED)[A-Z]*|SNAN\w*|MAXFLOAT"
    r"|NFDBITS|CSIGNAL|issubnormal|math_errhandling|strn?dupa|sched_priority|pthread_cleanup_\w+"
)


def write(interface: Interface) -> str:
    return _Writer(interface).text()


def _is_free(name: str) -> bool:
    is_macro = c_names.is_macro(name) or _POSIX_MACRO.fullmatch(name)
    return name == "main" or (c_names.is_identifier(name) and not is_macro)


class _Writer:
    def __init__(self, interface: Interface) -> None:
        self.prefix, self.library = interface.prefix, describe(interface)
        self.declared: dict[str, str] = {}
        self.c_text = c_header(interface, self.declared)[0].rstrip()
        self.library.omit_where(
            lambda entry: (
                None
                if self.prefix + entry.name in self.declared
                else "C cannot declare its symbol; rename it"
            )
        )
        self.names, self.layouts = self.library.names(_is_free)
        self.c_types = CTypes(self.library.target)
        self.index = f"std::int{self.library.target.index_bits}_t"

    def text(self) -> str:
        library = self.library
        extents = field_offset_bytes("sizes", 1, library.target)
        body = "\n\n".join(
            [
                f"using rt_any_descriptor = rt_types::detail::AnyDescriptor<{self.index}, {MAX_RANK}>;\n"
                f"static_assert(offsetof(rt_any_descriptor, extents) == {extents});",
                *(f"/* {omission} */" for omission in library.omissions),
                *(_layout(leaf, name) for (_, leaf), name in self.layouts.items()),
                *map(self._function, library.functions),
                *map(self._variable, library.variables),
            ]
        )
        taken = {"main", *_POSIX, *self.declared.values()}
        (space,) = identifiers(
            [self.prefix.rstrip("_") or "kernels"],
            lambda name: _is_free(name) and not c_names.is_in_libc(name) and name not in taken,
        )
        digest = hashlib.sha256((self.c_text + body).encode()).hexdigest()[:16]
        guard = f"RT_TYPES_{digest.upper()}_HPP"
        parts = [
            f"{comment(library.title)}\n#ifndef {guard}\n#define {guard}",
            self.c_text,  # It is first, since the macros of the C++ headers may be names in it.
            support("hpp"),
            # The digest keeps the linker from merging the wrappers of two libraries.
            f"namespace {space} {{\ninline namespace rt_{digest} {{",
            body,
            f"}}\n}} // namespace {space}",
            "#endif\n",
        ]
        return "\n\n".join(parts)

    def _function(self, function: Function) -> str:
        outer = {*self.declared.values(), *self.layouts.values()}  # -Wshadow would warn.
        names = identifiers(
            [name for name, _ in function.parameters], lambda n: _is_free(n) and n not in outer
        )
        used = {leaf.path[0] for leaf in function.arguments if leaf}
        parameters = [
            "[[maybe_unused]] " * (i not in used) + _parameter(value, name)
            for i, (name, (_, value)) in enumerate(zip(names, function.parameters, strict=True))
        ]
        has_value = any(leaf.holder != "token" for leaf in function.results)
        returned = fold(function.result, _result_type, _tuple) if has_value else "void"
        lines = [
            f"/* {function.signature} */",
            call(f"inline {declaration(returned, self.names[function.name])}", parameters, " {"),
            *self._body(function, names, returned),
            "}",
        ]
        by_value = {leaf.holder for leaf in function.arguments if leaf and not leaf.is_memref}
        for half in filter(by_value.__contains__, HALVES):
            lacking = (
                f"/* @{self.names[function.name]} is left out: this compiler has no {half}. */"
            )
            lines = [f"#ifdef {FLOAT_MACROS[half]}", *lines, "#else", lacking, "#endif"]
        return "\n".join(lines)

    def _body(self, function: Function, names: list[str], returned: str) -> Iterator[str]:
        passed: list[str] = []
        tensors: list[str] = []
        written: list[str] = []
        for i, leaf in enumerate(function.arguments):
            if leaf is None:
                passed.append("nullptr")
                continue
            value = names[leaf.path[0]]
            for member in leaf.path[1:]:
                value = f"std::get<{member}>({value})"
            if leaf.is_memref:
                who = '"{}"'.format(function.who(leaf).replace("?", r"\?"))  # No trigraphs.
                yield from self._descriptor(function, leaf, f"rt_in{i}", who, value)
                passed.append(f"&rt_in{i}")
                region = f"{{{who}, {value}{'.slots' * bool(leaf.layout)}}}"
                tensors += [region] * leaf.is_tensor
                written += [region] * leaf.is_written
            elif leaf.holder.startswith("complex"):
                passed += [f"{value}.real()", f"{value}.imag()"]
            else:
                cast = f"static_cast<{self.c_types.of(leaf.type)}>({value})"
                passed.append(cast if leaf.spare_bits and leaf.holder != "bool" else value)
        if tensors and written:
            regions = (f"{{{', '.join(each)}}}" for each in (tensors, written))
            yield call("rt_types::detail::check_disjoint", regions, ";", "  ")
        for i, leaf in enumerate(function.results):
            raw = "void *" if leaf.handles else self.c_types.of(leaf.type)
            yield f"  {declaration(raw, f'rt_out{i}')}{{}};"
            passed.append(f"&rt_out{i}")
        yield f"  rt_types::detail::Call rt_call(::{self.prefix}rt_free);"
        symbol = self.declared[self.prefix + function.name]
        yield call(f"rt_call.check(::{symbol}", [*passed, "&rt_call.message"], ");", "  ")
        if any(leaf.handles for leaf in function.results):
            listed = (f"::{self.prefix}rt_async_{name}" for name in ("content", "message", "drop"))
            yield f"  const rt_types::detail::AsyncFunctions rt_async{{{', '.join(listed)}}};"
        for i, leaf in enumerate(function.results):
            keep = f"auto rt_result{i} = " * (returned != "void")
            yield f"  {keep}{self._result(function, leaf, f'rt_out{i}')};"
        if returned != "void":
            yield f"  return rt_call.finish({_gathered(function, function.result)});"
        elif function.results:
            yield "  rt_call.finish(0);"

    def _descriptor(
        self, function: Function, leaf: Leaf, name: str, who: str, value: str
    ) -> Iterator[str]:
        how = "std::nullopt" if leaf.offset is None else str(leaf.offset)
        how, c_type = self.layouts.get((function.name, leaf), how), self.c_types.of(leaf.type)
        if leaf.shape is not None:
            head = f"auto {name} = rt_types::detail::describe<{c_type}>"
            yield call(head, [who, value, how], ";", "  ")
            return
        view = f"rt_types::detail::dense({who}, {value})" if leaf.is_tensor else value
        head = f"auto {name}_ranked = rt_types::detail::describe<rt_any_descriptor>"
        yield call(head, [who, view, how], ";", "  ")
        yield f"  {c_type} {name}{{static_cast<{self.index}>({value}.rank()), &{name}_ranked}};"

    def _result(self, function: Function, leaf: Leaf, raw: str) -> str:
        held = _TYPES[leaf.holder]
        if leaf.handles:
            content = held if leaf.holder == "token" else self.c_types.of(leaf.type)
            content = "std::uint8_t" if content == "bool" else content  # Only bit 0 is defined.
            raw = f"rt_call.await<{content}>(rt_async, {raw}, {leaf.handles})"
        if leaf.holder == "token":
            return raw
        if not leaf.is_memref:
            return f"rt_types::detail::scalar<{held}, {leaf.spare_bits}>({raw})"
        if leaf.shape is None:
            return f"rt_call.own_unranked<{held}, rt_any_descriptor>({raw})"
        layout = f", {self.layouts[function.name, leaf]}" if leaf.layout else ""
        return f"rt_call.own<{held}, {leaf.rank}>({raw}{layout})"

    def _variable(self, variable: Variable) -> str:
        leaf, symbol = variable.leaf, self.declared[self.prefix + variable.name]
        pointer = f"{'const ' * (not leaf.is_written)}{_TYPES[leaf.holder]} *"
        data = f"reinterpret_cast<{pointer}>(&::{symbol})"
        if 0 in (shape := leaf.shape or ()):  # The linker warns of a symbol without a size.
            data = f"static_cast<{pointer}>(nullptr)"
        return (
            f"{comment(f'@{variable.name}: {mlir_text(leaf.type)}')}\n"
            f"inline {_argument_type(leaf)} {self.names[variable.name]}() {{\n"
            f"  return {{{data}, {{{', '.join(map(str, shape))}}}}};\n}}"
        )


def _layout(leaf: Leaf, name: str) -> str:
    def function(formula: Formula, *names: str) -> str:
        listed = (f"[[maybe_unused]] const rt_types::Sizes<{leaf.rank}> &rt_{n}" for n in names)
        lines = [f"const std::uint64_t {t} = {text};" for t, text in formula.temporaries]
        text = "\n      ".join([*lines, f"return {formula.value};"])
        text = re.sub(r"\w+\[\d+]", r"std::uint64_t{rt_\g<0>}", re.sub(r"\bt\d", r"rt_\g<0>", text))
        return f"    []({', '.join(listed)}) -> std::uint64_t {{\n      {text}\n    }}"

    assert leaf.layout
    storage_bytes, position = formulas(leaf.layout)
    return (
        f"{comment(f'The layout of {mlir_text(leaf.type)}')}\n"
        f"inline constexpr rt_types::Layout<{leaf.rank}> {name}{{\n    {leaf.layout.slot_bits},\n"
        f"{function(storage_bytes, 'sizes')},\n{function(position, 'sizes', 'index')}}};"
    )


def _tuple(members: list[str]) -> str:
    return f"std::tuple<{', '.join(members)}>"


def _gathered(function: Function, value: Value) -> str:
    if isinstance(value, list):
        members = ", ".join(_gathered(function, member) for member in value)
        return f"{fold(value, _result_type, _tuple)}({members})"
    return f"std::move(rt_result{function.results.index(value)})"


def _parameter(value: Value, name: str) -> str:
    type = fold(value, _argument_type, _tuple)
    is_scalar = isinstance(value, Leaf) and not value.is_memref
    return declaration(type, name) if is_scalar else f"const {type} &{name}"


def _argument_type(leaf: Leaf) -> str:
    return _type(leaf, "View", "const " * (not leaf.is_written))


def _result_type(leaf: Leaf) -> str:
    return _type(leaf, "Array", "")


def _type(leaf: Leaf, template: str, qualifier: str) -> str:
    if not leaf.is_memref:
        return _TYPES[leaf.holder]
    head = f"rt_types::{template}<{qualifier}{_TYPES[leaf.holder]}"
    if leaf.layout:
        return f"rt_types::Stored<{head}, 1>, {leaf.rank}>"
    return f"{head}, {'rt_types::any_rank' if leaf.shape is None else leaf.rank}>"
