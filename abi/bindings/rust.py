"""Bindings for Rust: `support.rs`, and a function for each of the library's."""

import re
from collections.abc import Iterator

from rt_types.abi.bindings.c_placement import Formula
from rt_types.abi.bindings.description import (
    HALVES,
    Function,
    Leaf,
    Variable,
    call,
    describe,
    fold,
    formulas,
    identifiers,
    printable,
    support,
)
from rt_types.abi.descriptor import ranked_storage, unranked_storage
from rt_types.abi.interface import Interface
from rt_types.layout.algebra.strided import MAX_RANK
from rt_types.types.printer import mlir_text

_POINTER = "*mut std::ffi::c_void"
_TYPES = {
    "f16": "F16", "bf16": "Bf16", "complex<f32>": "Complex<f32>", "complex<f64>": "Complex<f64>",
    "ptr": _POINTER, "token": "()",
}  # fmt: skip
_KEYWORDS = """
    abstract as async await become box break const continue do dyn else enum extern false final fn
    for gen if impl in let loop macro match mod move mut override priv pub ref return static struct
    trait true try type typeof unsafe unsized use virtual where while yield
""".split()
# These cannot be raw identifiers, or are constructors, which no parameter may shadow.
_RESERVED = re.compile(r"_+|crate|self|Self|super|Ok|Err|Some|None|F16|Bf16|rt_.*")

_UNCHECKED = """\
/// The library is not a checked build, so the arguments must keep every index of the kernel in
/// bounds, and every integer division defined."""
_POINTERS = "/// Each raw pointer must be valid for whatever the kernel does with it."
_MUTABLE_GLOBAL = """\
/// While the view lives, there must be no other view of this global, and no call, on any thread,
/// of a function that uses it."""
_INDENT = " " * 4


def write(interface: Interface) -> str:
    return _Writer(interface).text()


class _Writer:
    def __init__(self, interface: Interface) -> None:
        self.prefix, self.is_checked = interface.prefix, interface.checked
        self.library = describe(interface)
        self.library.omit_where(self.library.why_no_halves)
        self.library.omit_where(self._why_no_symbol)
        self.names, self.layouts = self.library.names(_is_free, str.upper)

    def _why_no_symbol(self, entry: Function | Variable) -> str | None:
        if self.prefix + entry.name == "main":
            return "its symbol would be the program's own main; give the library a prefix"
        return None

    def text(self) -> str:
        library, target = self.library, self.library.target
        sizes = {
            "usize": target.pointer_bytes,
            **{
                f"support::Descriptor<{2 * n}>": ranked_storage(n, target).size_bytes
                for n in (0, 1)
            },
            "support::Unranked": unranked_storage(target).size_bytes,
        }
        facts = (
            f'const _: () = assert!(std::mem::size_of::<{type}>() == {size}, "another target");'
            for type, size in sizes.items()
        )
        parts = [
            f"//! {library.title}\n//!\n{support('rs').replace('PREFIX', self.prefix)}",
            "\n".join([f"type IndexType = i{target.index_bits};", *facts]),
            *(f"// {omission}" for omission in library.omissions),
            *(_layout(leaf, name) for (_, leaf), name in self.layouts.items()),
            *map(self._function, library.functions),
            *map(self._variable, library.variables),
        ]
        return "\n\n".join(parts) + "\n"

    def _function(self, function: Function) -> str:
        constants = set(self.layouts.values())
        given = [name for name, _ in function.parameters]
        names = list(map(_raw, identifiers(given, lambda n: _is_free(n) and n not in constants)))
        arguments = [leaf for leaf in function.arguments if leaf]
        used = {leaf.path[0] for leaf in arguments}
        parameters = [
            f"{name if i in used else '_'}: {fold(value, _argument_type, _tuple)}"
            for i, (name, (_, value)) in enumerate(zip(names, function.parameters, strict=True))
        ]
        duties = [_UNCHECKED] * (not self.is_checked)
        duties += [_POINTERS] * any(leaf.holder == "ptr" for leaf in arguments)
        lifetime = "<'a>" * any(leaf.is_memref and not leaf.layout for leaf in arguments)
        head = f"pub {'unsafe ' * bool(duties)}fn {_raw(self.names[function.name])}{lifetime}"
        returned = fold(function.result, _result_type, _tuple)
        lines = [
            f"/// `{function.signature}`",
            *["///", "/// # Safety", *duties] * bool(duties),
            call(head, parameters, f" -> Result<{returned}, Error> {{"),
            *self._body(function, names),
            "}",
        ]
        return "\n".join(lines)

    def _body(self, function: Function, names: list[str]) -> Iterator[str]:
        lines = ["support::link_only_if_checked();"] * self.is_checked
        passed: list[tuple[str, str]] = []
        for i, leaf in enumerate(function.arguments):
            if leaf is None:
                passed.append(("std::ptr::null_mut()", _POINTER))
                continue
            value = ".".join([names[leaf.path[0]], *map(str, leaf.path[1:])])
            if leaf.is_memref:
                lines += self._descriptor(function, leaf, f"rt_in{i}", value)
                passed.append((f"&rt_in{i}", f"*const {_raw_type(leaf)}"))
            elif leaf.holder.startswith("complex"):
                passed += [(f"{value}.{part}", leaf.holder[-4:-1]) for part in ("re", "im")]
            elif leaf.holder in HALVES:
                passed.append((f"f32::from_bits({value}.0.into())", "f32"))
            else:
                passed.append((value, _argument_type(leaf)))
        inner = ["let mut rt_call = support::Call::START;"]
        for i, leaf in enumerate(function.results):
            raw = _POINTER if leaf.handles else _raw_type(leaf)
            inner.append(f"let mut rt_out{i}: {raw} = std::mem::zeroed();")
            passed.append((f"&mut rt_out{i}", f"*mut {raw}"))
        passed.append(("&mut rt_call.message", "*mut *mut std::os::raw::c_char"))
        owned = [
            f"let rt_result{i} = {self._result(function, leaf, f'rt_out{i}')};"
            for i, leaf in enumerate(function.results)
        ]
        results = fold(function.result, lambda r: f"rt_result{function.results.index(r)}", _tuple)
        prototype = call("fn rt_symbol", (f"_: {t}" for _, t in passed), " -> i32;", 2 * _INDENT)
        yield self._import(function.name, prototype)
        yield from (_INDENT + line for line in lines)
        yield f"{_INDENT}unsafe {{"
        yield from (2 * _INDENT + line for line in inner)
        yield call("let rt_status = rt_symbol", (value for value, _ in passed), ";", 2 * _INDENT)
        for line in "rt_call.check(rt_status)?;", *owned, f"rt_call.finish({results})":
            yield 2 * _INDENT + line
        yield f"{_INDENT}}}"

    def _import(self, name: str, item: str) -> str:
        symbol = re.sub(r'[^ -~]|["\\]', lambda c: f"\\u{{{ord(c[0]):x}}}", self.prefix + name)
        return f'    import! {{\n        #[link_name = "{symbol}"]\n{item}\n    }}'

    def _descriptor(self, function: Function, leaf: Leaf, name: str, value: str) -> Iterator[str]:
        who = f'"{function.who(leaf)}"'
        offset = "None" if leaf.offset is None else f"Some({leaf.offset})"
        if leaf.layout:
            layout = self.layouts[function.name, leaf]
            yield f"let {name} = support::Descriptor::of_stored({who}, {value}, {layout})?;"
        elif leaf.shape is not None:
            yield f"let {name} = support::Descriptor::of({who}, {value}.into(), {offset})?;"
        else:
            yield f"let {name} = {value}.into();"
            yield from [f"support::check_dense({who}, &{name})?;"] * leaf.is_tensor
            yield f"let rt_rank = {name}.sizes().len();"
            yield f"let mut {name} = support::Descriptor::<{2 * MAX_RANK}>::of({who}, {name}, {offset})?;"
            yield f"let {name} = {name}.unranked(rt_rank);"

    def _result(self, function: Function, leaf: Leaf, raw: str) -> str:
        if leaf.handles:
            raw = f"rt_call.wait::<{_raw_type(leaf)}>({raw}, {leaf.handles})"
        if leaf.layout:
            return f"{raw}.own_stored({self.layouts[function.name, leaf]})"
        if leaf.is_memref:
            return f"{raw}.own()"
        if leaf.holder == "bool":
            return f"{raw} & 1 != 0"
        # Only what is in a handle has not been extended.
        spare = leaf.spare_bits if leaf.handles else 0
        return f"({raw} << {spare}) >> {spare}" if spare else raw

    def _variable(self, variable: Variable) -> str:
        leaf, is_mutable = variable.leaf, variable.leaf.is_written
        shape, held = list(leaf.shape or ()), _held(leaf)
        count = " * ".join(map(str, shape)) or 1
        view = f"View{'Mut' * is_mutable}<'static, {held}, {leaf.rank}>"
        data = "&mut *std::ptr::addr_of_mut!(rt_symbol)" if is_mutable else "&rt_symbol"
        lines = [
            f"/// `{printable(f'@{variable.name}: {mlir_text(leaf.type)}')}`",
            *["///", "/// # Safety", _MUTABLE_GLOBAL] * is_mutable,
            f"pub {'unsafe ' * is_mutable}fn {_raw(self.names[variable.name])}() -> {view} {{",
            self._import(
                variable.name, f"        static {'mut ' * is_mutable}rt_symbol: [{held}; {count}];"
            ),
            f"    let data: &'static {'mut ' * is_mutable}[{held}] = unsafe {{ {data} }};",
            f'    Strided::new(data, {shape}).expect("the global has these sizes")',
            "}",
        ]
        return "\n".join(lines)


def _layout(leaf: Leaf, name: str) -> str:
    def closure(formula: Formula, *names: str) -> str:
        lines = [*(f"let {t} = {text};" for t, text in formula.temporaries), formula.value]
        text = f"{{ {' '.join(lines)} }}" if formula.temporaries else formula.value
        return f"|{', '.join('_' * (name not in text) + name for name in names)}| {text}"

    assert leaf.layout
    storage_bytes, position = formulas(leaf.layout)
    return (
        f"/// The layout of `{printable(mlir_text(leaf.type))}`\n"
        "#[allow(unknown_lints, clippy::manual_div_ceil)]\n"
        f"pub const {name}: Layout<{leaf.rank}> = Layout {{\n"
        f"    slot_bits: {leaf.layout.slot_bits},\n"
        f"    bytes: {closure(storage_bytes, 'sizes')},\n"
        f"    slot: {closure(position, 'sizes', 'index')},\n}};"
    )


def _is_free(name: str) -> bool:
    return not _RESERVED.fullmatch(name)


def _raw(name: str) -> str:
    return f"r#{name}" if name in _KEYWORDS else name


def _tuple(members: list[str]) -> str:
    return f"({', '.join(members)}{',' * (len(members) == 1)})"


def _held(leaf: Leaf) -> str:
    """Memory may hold any byte, and only two are a `bool`."""
    return "u8" if leaf.holder == "bool" else _TYPES.get(leaf.holder, leaf.holder)


def _raw_type(leaf: Leaf) -> str:
    """What the library reads or writes through a pointer."""
    if not leaf.is_memref:
        return _held(leaf)
    return "support::Unranked" if leaf.rank is None else f"support::Descriptor<{2 * leaf.rank}>"


def _argument_type(leaf: Leaf) -> str:
    if not leaf.is_memref:
        return _result_type(leaf)
    elements = f"{'mut ' * leaf.is_written}[{_held(leaf)}]"
    if leaf.layout:
        return f"Stored<&{elements}, {leaf.rank}>"
    if leaf.rank is None:
        return f"impl Into<Strided<&'a {elements}, Vec<usize>>>"
    return f"impl Into<View{'Mut' * leaf.is_written}<'a, {_held(leaf)}, {leaf.rank}>>"


def _result_type(leaf: Leaf) -> str:
    if not leaf.is_memref:
        return _TYPES.get(leaf.holder, leaf.holder)
    if leaf.layout:
        return f"Stored<Buffer<{_held(leaf)}>, {leaf.rank}>"
    if leaf.rank is None:
        return f"Strided<Buffer<{_held(leaf)}>, Vec<usize>>"
    return f"Array<{_held(leaf)}, {leaf.rank}>"
