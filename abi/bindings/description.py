"""A library under `status`, as the bindings for C++, Rust and Python see it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from itertools import chain, count
from typing import TypeAlias

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, MemRefType, TupleType
from xdsl.ir import Attribute, Operation

from rt_types.abi.attributes import check_call, is_exported, stated_target
from rt_types.abi.bindings.c_names import word
from rt_types.abi.bindings.c_placement import Formula, expand
from rt_types.abi.calculator import abi_under
from rt_types.abi.conventions import STATUS
from rt_types.abi.handles import check_for_c, innermost, is_handle
from rt_types.abi.interface import Interface, declared_summary, imports_of
from rt_types.abi.non_strided import NonStrided
from rt_types.abi.summaries import Global
from rt_types.abi.targets import Target
from rt_types.abi.values import address_space, as_memref, on_memrefs
from rt_types.dialects.common import reading
from rt_types.dialects.func import argument_names
from rt_types.dialects.rt.constraints import constrained_signature
from rt_types.dialects.rt.conversion import WRITTEN
from rt_types.dialects.syntax.signatures import require_headers
from rt_types.elements import Element, Kind
from rt_types.errors import AbiError
from rt_types.types import KernelContextType
from rt_types.types.layouts import implied_view, symbolic_sizes
from rt_types.types.parser import as_type
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType, descriptor_view, element_of, has_identity_layout
from rt_types.types.tensors import AnyTensorType

HALVES = ("f16", "bf16")


@dataclass(frozen=True)
class Leaf:
    """An argument or a result, or a member of one that is a tuple."""

    label: str
    """Such as `x`, `pair[1]` or `result0`."""
    path: tuple[int, ...]
    """Its position among the visible parameters or the results, and then in each tuple."""
    type: Attribute
    """A scalar or a memref: that which holds a tensor, or which is in an async value."""
    element: Element | None
    """None for a pointer, and for a token."""
    holder: str
    """What holds the scalar or one element: `bool`, `i8` to `u64`, `ptr`, `token`, or the name of
    a float or a complex. An unsigned integer holds the bits of a narrower type in memory."""
    handles: int = 0
    """How many async handles lead to it."""
    is_memref: bool = False
    shape: tuple[int | None, ...] | None = None
    """None for an unranked memref."""
    offset: int | None = None
    """The one that the descriptor must have, if any."""
    layout: NonStrided | None = None
    is_tensor: bool = False
    is_written: bool = False

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def spare_bits(self) -> int:
        """The high bits of an integer's holder that are not its own."""
        element = self.element
        return 8 * element.size_bytes - element.bits if element and element.is_integer else 0


Value: TypeAlias = Leaf | list["Value"]
"""A list stands for a tuple."""


@dataclass(frozen=True)
class Function:
    name: str
    signature: str
    parameters: Sequence[tuple[str, Value]]
    """All but the context."""
    result: Value
    """A tuple, unless there is exactly one."""
    arguments: Sequence[Leaf | None]
    """In the order of the call. None is the context, for which null is passed."""
    results: Sequence[Leaf]

    @property
    def leaves(self) -> list[Leaf]:
        return [leaf for leaf in (*self.arguments, *self.results) if leaf]

    def who(self, leaf: Leaf) -> str:
        return printable(f"argument '{leaf.label}' of @{self.name}")


@dataclass(frozen=True)
class Variable:
    name: str
    leaf: Leaf


@dataclass
class Library:
    target: Target
    functions: list[Function] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)
    """For each function or global that has no binding, a printable sentence that says why."""

    @property
    def title(self) -> str:
        target = self.target
        return f"Written by rt-types for {target.triple}, with a {target.index_bits}-bit index."

    def omit(self, name: str, reason: object) -> None:
        why = "; ".join(str(reason).split("\nnote: "))
        self.omissions.append(printable(f"@{name} is left out: {why}."))

    def omit_where(self, reason_for: Callable[[Function | Variable], str | None]) -> None:
        """Take out what one language cannot express."""
        entries: list[Function | Variable] = [*self.functions, *self.variables]
        for entry in entries:
            if reason := reason_for(entry):
                self.omit(entry.name, reason)
                self.functions = [each for each in self.functions if each is not entry]
                self.variables = [each for each in self.variables if each is not entry]

    def why_no_halves(self, entry: Function | Variable) -> str | None:
        """A language without 16-bit floats passes one in the low bits of a `float`. That fails
        on Apple's systems, which pack the arguments on the stack."""
        arguments = entry.arguments if isinstance(entry, Function) else ()
        has_half = any(a and not a.is_memref and a.holder in HALVES for a in arguments)
        if has_half and self.target.system == "darwin":
            return "this language cannot pass a 16-bit float by value here; pass it in a memref"
        return None

    def names(
        self, is_free: Callable[[str], bool], spell: Callable[[str], str] = str
    ) -> tuple[dict[str, str], dict[tuple[str, Leaf], str]]:
        """The identifier of each function and global, and that of each tiled or packed layout."""
        names = [entry.name for entry in self.functions] + [entry.name for entry in self.variables]
        tiled = [(f.name, leaf) for f in self.functions for leaf in f.leaves if leaf.layout]
        stems = [spell(word(f"{name}_{leaf.label}_layout")) for name, leaf in tiled]
        chosen = identifiers([*names, *stems], is_free)
        layouts = dict(zip(tiled, chosen[len(names) :], strict=True))
        return dict(zip(names, chosen, strict=False)), layouts


def describe(interface: Interface) -> Library:
    headers = require_headers(interface.text, interface.convert)
    ops, imports = [h.function for h in headers if h.function], imports_of(interface.text, headers)
    library = Library(stated_target(ops, interface.target, interface.index_bits))
    for header in headers:
        try:
            if (op := header.function) is None:
                raise AbiError(str(header.error).splitlines()[0])
            if header.has_body or interface.is_built:
                if is_exported(op):
                    library.functions.append(_function(op, interface, library.target))
            elif header.name not in imports:
                raise AbiError("it has no body here\nnote: write the bindings from the library")
        except AbiError as reason:
            library.omit(header.name, reason)
    for found in interface.globals:
        try:
            library.variables.append(_variable(found, library.target))
        except AbiError as reason:
            library.omit(found.name, reason)
    library.omit_where(
        lambda each: None if each.name.isprintable() else "no symbol has such a name"
    )
    return library


def _function(op: Operation, interface: Interface, target: Target) -> Function:
    name, signature = reading.text(op, "sym_name"), constrained_signature(op)
    check_call(op)
    abi_under(STATUS, on_memrefs(signature), target)
    check_for_c(on_memrefs(signature))
    written = (interface.summaries.get(name) or declared_summary(op, interface)).written
    names, nested = argument_names(op), signature
    if WRITTEN in op.attributes:
        labels, _, nested = reading.get(op, WRITTEN, ArrayAttr).data
        names = [label.data for label in labels]
    inputs, outputs = iter(signature.inputs), iter(signature.outputs)
    arguments: list[Leaf | None] = []
    results: list[Leaf] = []

    def argument(label: str, path: tuple[int, ...]) -> Leaf:
        leaf = _leaf(label, path, next(inputs), target)
        _check_argument(leaf, target)
        leaf = replace(leaf, is_written=leaf.is_memref and len(arguments) in written)
        arguments.append(leaf)
        return leaf

    def result(label: str, path: tuple[int, ...]) -> Leaf:
        results.append(_leaf(label, path, next(outputs), target))
        return results[-1]

    parameters: list[tuple[str, Value]] = []
    for label, type in zip(names, nested.inputs, strict=True):
        if isinstance(type, KernelContextType):
            next(inputs)
            arguments.append(None)
        else:
            parameters.append((label, _nest(type, label, (len(parameters),), argument)))
    values = [_nest(type, f"result{i}", (i,), result) for i, type in enumerate(nested.outputs)]
    text = printable(f"@{name}: {mlir_text(nested)}")
    whole = values[0] if len(values) == 1 else values
    return Function(name, text, parameters, whole, arguments, results)


def _nest(
    type: Attribute, label: str, path: tuple[int, ...], leaf: Callable[[str, tuple[int, ...]], Leaf]
) -> Value:
    if not isinstance(type, TupleType):
        return leaf(label, path)
    return [_nest(each, f"{label}[{i}]", (*path, i), leaf) for i, each in enumerate(type.types)]


def _leaf(label: str, path: tuple[int, ...], given: Attribute, target: Target) -> Leaf:
    type, handles = innermost(as_memref(given))
    if type.name == "async.token":
        return Leaf(label, path, type, None, "token", handles + 1)
    if target.pointer_bits(address_space(type)) != target.pointer_bits(0):
        raise AbiError(f"the pointers of {mlir_text(type)} are not those of the host")
    if type.name == "llvm.ptr":
        return Leaf(label, path, type, None, "ptr", handles)
    if not isinstance(type, AnyMemRefType):
        element = _element(type, target)
        return Leaf(label, path, type, element, _holder(element, is_stored=False), handles)
    element, layout = _element(type.element_type, target), NonStrided.of(type, target)
    holder = "u8" if layout and layout.placement.slot_bits else _holder(element, is_stored=True)
    leaf = Leaf(label, path, type, element, holder, handles, is_memref=True, layout=layout)
    leaf = replace(leaf, is_tensor=isinstance(given, AnyTensorType))
    if not isinstance(type, MemRefType):  # An unranked tensor is dense, with the offset 0.
        return replace(leaf, offset=0 if leaf.is_tensor else None)
    view = descriptor_view(type)
    offset = view.offset if view and isinstance(view.offset, int) else None
    if offset is None and implied_view(type, symbolic_sizes(type)):
        raise AbiError(f"the offset of {mlir_text(type)} depends on its sizes")
    shape = tuple(None if size == DYNAMIC_INDEX else size for size in type.get_shape())
    return replace(leaf, shape=shape, offset=offset)


def _element(type: Attribute, target: Target) -> Element:
    element = element_of(type, target.index_bits)
    if element is None or (element.is_integer and element.bits > 64):
        remedy = "await it in the kernel" if is_handle(type) else "call it through the C header"
        raise AbiError(f"the bindings have no type for {mlir_text(type)}\nnote: {remedy}")
    return element


def _holder(element: Element, is_stored: bool) -> str:
    bits = 8 * element.size_bytes
    if element.kind is Kind.BOOL:
        return "bool"
    if not element.is_integer:
        return element.name if bits > 8 else "u8"
    has_zeros = element.bits == 1 or (is_stored and element.bits < bits)
    return f"{'u' if has_zeros or element.kind is Kind.UNSIGNED else 'i'}{bits}"


def _check_argument(leaf: Leaf, target: Target) -> None:
    if leaf.handles:
        raise AbiError(f"'{leaf.label}' is an async handle\nnote: take its content instead")
    is_complex = leaf.holder.startswith("complex")
    if not leaf.is_memref and (
        (is_complex and not target.c.splits_complex)
        or (leaf.holder in HALVES and not target.c.passes_16_bit_floats)
    ):
        raise AbiError(f"{leaf.holder} is not passed as any C type is\nnote: pass it in a memref")


def _variable(found: Global, target: Target) -> Variable:
    type = as_type(found.type)
    if not (isinstance(type, MemRefType) and has_identity_layout(type)):
        raise AbiError("it is not row-major\nnote: reach it through the C header, or a function")
    leaf = _leaf(found.name, (), type, target)
    return Variable(found.name, replace(leaf, is_written=not found.is_constant))


def formulas(layout: NonStrided) -> tuple[Formula, Formula]:
    """The bytes of the storage, and the slot of an element, from `sizes[k]` and `index[k]`."""
    index = [f"index[{axis}]" for axis in range(layout.type.get_num_dims())]
    return (
        expand(layout.type, lambda sizes, _: layout.storage_bytes(sizes)),
        expand(layout.type, layout.placement.position, index),
    )


def fold(value: Value, leaf: Callable[[Leaf], str], join: Callable[[list[str]], str]) -> str:
    return join([fold(v, leaf, join) for v in value]) if isinstance(value, list) else leaf(value)


def identifiers(names: Sequence[str], is_free: Callable[[str], bool]) -> list[str]:
    """A distinct one for each name. Those that are free stay, and the others get a similar one."""
    kept = {n for n in names if re.fullmatch(r"[A-Za-z_]\w*", n, re.ASCII) and is_free(n)}
    taken, chosen = set(kept), []
    for name in names:
        if name in kept:
            kept.remove(name)
        else:
            similar = (n for n in _similar(word(name)) if n not in taken and not n[0].isdigit())
            taken.add(name := next(filter(is_free, similar)))
        chosen.append(name)
    return chosen


def _similar(stem: str) -> Iterator[str]:
    return chain([stem, f"{stem}_", f"x_{stem}"], (f"x_{stem}_{n}" for n in count(2)))


def printable(text: str) -> str:
    """Text that can end no comment and no string, in any of the languages."""
    return re.sub(r'[^ -~]|["`/\\]', lambda found: f"<U+{ord(found[0]):04X}>", text)


def call(head: str, items: Iterable[str], tail: str = "", indent: str = "") -> str:
    """`head(items)tail`, with each item on a line of its own if one line would be too long."""
    listed = list(items)
    line = f"{indent}{head}({', '.join(listed)}){tail}"
    lines = ",".join(f"\n{indent}    {item}" for item in listed)
    return line if len(line) <= 100 or not listed else f"{indent}{head}({lines}\n{indent}){tail}"


def support(suffix: str) -> str:
    """The code that all bindings in one language start with."""
    return files(__package__).joinpath(f"support.{suffix}").read_text("ascii").rstrip()
