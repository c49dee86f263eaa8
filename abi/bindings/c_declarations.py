"""The declarations of a C header. Where C cannot express a call, a comment says so instead."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    ComplexType,
    FunctionType,
    MemRefType,
    UnrankedMemRefType,
    i1,
)
from xdsl.ir import Attribute, Operation

from rt_types.abi.attributes import (
    check_call,
)
from rt_types.abi.bindings import c_names
from rt_types.abi.bindings.c_names import Scope, comment
from rt_types.abi.bindings.c_placement import placement_functions
from rt_types.abi.bindings.c_types import CTypes, declaration, is_opaque
from rt_types.abi.calculator import abi_under, storage_under
from rt_types.abi.conventions import Convention
from rt_types.abi.handles import C_FUNCTIONS, FREE, check_for_c, innermost
from rt_types.abi.interface import Interface
from rt_types.abi.native_types import struct_storage
from rt_types.abi.non_strided import NonStrided, describe_storage
from rt_types.abi.records import ArgumentAbi, FunctionAbi
from rt_types.abi.report import describe_ownership
from rt_types.abi.runtime_structs import XlaContext
from rt_types.abi.storage import Struct
from rt_types.abi.summaries import Global, Summary
from rt_types.abi.targets import Target
from rt_types.abi.values import on_memrefs, storage_of
from rt_types.abi.xla import outs_of
from rt_types.dialects.common import reading
from rt_types.dialects.rt.conversion import WRITTEN
from rt_types.errors import AbiError
from rt_types.types import KernelContextType
from rt_types.types.parser import as_type
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType, element_of, has_identity_layout

_RANKS_FOR_UNRANKED = 5
FLOAT_MACROS = {"f16": "__FLT16_MAX__", "bf16": "__BFLT16_MAX__"}


_XLA_CONTEXT = """\
/* The context of a call under 'xla'. Point `results` to the result buffer, which is aligned to 8
   bytes; the call sets the rest. If it has `failed`, there are no results, and `message` is yours
   to free. That is null after a success, or if there was no memory for it. */"""


@dataclass(frozen=True, slots=True)
class Function:
    op: Operation
    name: str
    signature: FunctionType
    argument_names: Sequence[str]
    conventions: Sequence[Convention]
    summary: Summary
    prefix: str
    is_handler: bool
    """Whether it is the handler of a custom call, which C has to define."""

    def symbol(self, convention: Convention) -> str:
        return self.prefix + convention.symbol(self.name)


class _Inexpressible(Exception):
    """No C prototype makes this call."""


class Declarations:
    def __init__(self, target: Target, functions: Sequence[Function], interface: Interface) -> None:
        self.target = target
        self.results_to_outs, self.prefix = interface.results_to_outs, interface.prefix
        self.types = CTypes(target)
        self.globals = Scope()
        self.globals.taken |= {f.symbol(c) for f in functions for c in f.conventions}
        self.globals.taken |= {*C_FUNCTIONS, FREE, "rt_set_error", "rt_xla_context"}
        self.declared: dict[str, str] = {}

    def function(self, function: Function) -> str:
        given = function.signature
        signature = on_memrefs(given)
        lines = [comment(f"@{function.name}: {_as_written(function)}")]
        if signature != given:
            dense = mlir_text(signature)
            lines.append(comment(f"Its tensors are dense, and never written: {dense}"))
            if function.is_handler and all(c.has_descriptors for c in function.conventions):
                lines.append(comment("Read the strides of each argument that has no rt.layout."))
        lines += self._placements(function, signature)
        lines += self._contents(signature)
        if function.is_handler:
            lines.append(comment("The library calls this handler, which you define."))
        elif not self.results_to_outs:
            lines += _ownership(function, signature)
        for convention in function.conventions:
            try:
                check_call(function.op)
                abi = abi_under(convention, signature, self.target)
                check_for_c(signature)
                lines += self._prototype(function, convention, abi)
            except (AbiError, _Inexpressible) as reason:
                why = "; ".join(str(reason).split("\nnote: "))
                lines.append(comment(f"C cannot call {function.symbol(convention)}: {why}."))
        return "\n".join(lines)

    def variable(self, found: Global) -> str:
        """A row-major global is an array of its shape, and any other one of its slots."""
        type, about = as_type(found.type), comment(f"@{found.name}: {found.type}")
        assert isinstance(type, MemRefType)
        shape = type.get_shape()
        sizes = shape if has_identity_layout(type) and all(shape) else [""]
        try:
            name, label = self._identifier(self.prefix + found.name)
        except _Inexpressible as reason:
            return f"{about}\n{comment(f'C cannot reach it: {reason}.')}"
        self.declared[self.prefix + found.name] = name
        element = "const " * found.is_constant + self.types.pointer_to_elements(type)[:-1].rstrip()
        return f"{about}\nextern {element} {name}{''.join(f'[{n}]' for n in sizes)}{label};"

    def _contents(self, signature: FunctionType) -> Iterator[str]:
        """The C type of the content of each async result."""
        for i, (content, depth) in enumerate(map(innermost, signature.outputs)):
            if depth:
                with suppress(AbiError):
                    held = "a handle of " * (depth - 1) + self.types.of(content)
                    yield comment(f"The content of result {i} is {held}.")

    def _packed_notes(
        self, function: Function, convention: Convention, abi: FunctionAbi
    ) -> Iterator[str]:
        self.types.definitions.setdefault("about rt_xla_context", _XLA_CONTEXT)
        context = struct_storage(XlaContext, self.target)
        self.types.struct("rt_xla_context", context, ["void *", "char *", "bool"])
        inputs, outputs = ([part.type for part in parts] for parts in (abi.arguments, abi.results))
        if self.results_to_outs:
            outs_of(FunctionType.from_lists(inputs, outputs))
            names = [*function.argument_names, *(f"result {i}" for i in range(len(outputs)))]
            with_outs = FunctionType.from_lists(inputs + outputs, [])
            yield from _xla_slots(abi_under(convention, with_outs, self.target), names, self.types)
            if outputs:
                yield "A memref result is copied into yours; any other is stored through its slot."
            return
        yield from _xla_slots(abi, function.argument_names, self.types)
        yield from (f"Result {i} is at byte {r.offset_bytes}." for i, r in enumerate(abi.results))
        if outputs:
            yield f"The result buffer takes {abi.result_size_bytes} bytes."
        # The buffer is aligned to 8 bytes, so no struct can hold a type that needs more.
        if outputs and all(r.align_bytes <= abi.result_align_bytes for r in abi.results):
            yield f"The results make up an {self._frame(function, convention, abi)}."

    def _placements(self, function: Function, signature: FunctionType) -> Iterator[str]:
        """For each tiled or packed memref: its layout, and the functions that address it."""
        results = [(f"result{i}", type) for i, type in enumerate(signature.outputs)]
        for name, type in *zip(function.argument_names, signature.inputs, strict=True), *results:
            try:
                storage_of(type, self.target)
            except AbiError:
                continue  # The comment in place of the prototype says why.
            if memref := NonStrided.of(type, self.target):
                facts = describe_storage(memref.layout_text, memref.slot_bits, memref.static_bytes)
                yield comment(f"{name} {facts}")
                stem = self.globals.fresh(
                    f"rt_{c_names.word(f'{function.prefix}{function.name}_{name}')}"
                )
                yield from placement_functions(stem, memref, self.target.index_bits)

    def _prototype(self, function: Function, convention: Convention, abi: FunctionAbi) -> list[str]:
        symbol = function.symbol(convention)
        if symbol in self.declared:
            raise _Inexpressible("another function above has the same symbol")
        notes: list[str] = []
        scope, returned = Scope(), "void"
        if convention.packs_arguments:
            parameters = ["void **args"]
            notes += self._packed_notes(function, convention, abi)
        else:
            parameters = []
            if abi.leading_slots:
                frame = self._frame(function, convention, abi)
                parameters.append(f"{frame} *{scope.fresh('result')}")
            elif abi.results and not convention.returns_status:
                returned = self._returned(convention, abi, notes)
            last = [scope.fresh(slot.name) for slot in abi.trailing_slots]
            for i, (name, argument) in enumerate(
                zip(function.argument_names, abi.arguments, strict=True)
            ):
                is_const = last and argument.fields and i not in function.summary.written
                parameters += [
                    declaration(
                        "const " * bool(is_const) + c_type, scope.like(name + suffix, "arg")
                    )
                    for c_type, suffix in self._parameters(argument)
                ]
            if convention.returns_status:
                returned = "int32_t"
                pointed = [*(self.types.of(r.type) for r in abi.results), "char *"]
                parameters += map(declaration, (declaration(t, "*") for t in pointed), last)
        if abi.leading_slots or convention.packs_arguments:
            notes += [
                f"Of result {i}, only {_low_bits(bits)} defined: mask it."
                for i, result in enumerate(abi.results)
                if (bits := self._odd_bits(result.type))
            ]
        name, label = self._identifier(symbol)
        head = declaration(returned, name)
        listed = ", ".join(parameters) or "void"
        listed = listed if len(head + listed) < 96 else "\n    " + ",\n    ".join(parameters)
        lines = [*map(comment, notes), f"{head}({listed}){label};"]
        by_value = [returned, *(text.rpartition(" ")[0] for text in parameters if "*" not in text)]
        for type, macro in FLOAT_MACROS.items():
            if f"rt_{type}" in by_value:
                lacking = comment(f"This compiler cannot call {symbol}: it has no type for {type}.")
                lines = [f"#ifdef {macro}", *lines, "#else", lacking, "#endif"]
        self.declared[symbol] = name
        return lines

    def _identifier(self, symbol: str) -> tuple[str, str]:
        """The name in C, and the label that binds it to a symbol which cannot be that name."""
        if c_names.is_function_name(symbol):
            return symbol, ""
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.$]*", symbol) or symbol == "main":
            raise _Inexpressible("its name cannot be declared; rename the function")
        name = f"mlir_{c_names.word(symbol).removeprefix('mlir_')}"
        return self.globals.like(name, "f"), f' __asm__("{self.target.symbol_prefix}{symbol}")'

    def _frame(self, function: Function, convention: Convention, abi: FunctionAbi) -> str:
        """The type that the result pointer points to."""
        types = [result.type for result in abi.results]
        if len(types) == 1 and not convention.packs_arguments:
            return self.types.of(types[0])
        frame = convention.frame([storage_under(convention, type, self.target) for type in types])
        parts = ["uint8_t" if type == i1 else self.types.of(type) for type in types]
        name = self.globals.fresh(f"rt_result_{c_names.word(function.prefix + function.name)}")
        return self.types.struct(name, frame, parts, aligned=convention.packs_arguments)

    def _odd_bits(self, type: Attribute) -> int | None:
        element = element_of(type, self.target.index_bits)
        return element.bits if element and element.bits < 8 * element.size_bytes else None

    def _returned(self, convention: Convention, abi: FunctionAbi, notes: list[str]) -> str:
        """LLVM leaves the rest of a register undefined, where C may count on an extension."""
        type = abi.results[0].type
        results = [storage_under(convention, result.type, self.target) for result in abi.results]
        if isinstance(convention.returned(results), Struct):
            raise _Inexpressible(
                "it does not return a struct as C does; use the _mlir_ciface_ symbol, which an import "
                "gets by llvm.emit_c_interface"
            )
        if isinstance(type, MemRefType):
            return self.types.pointer_to_elements(type)
        c_type, element = self._by_value(type), element_of(type, self.target.index_bits)
        if element is None or not (element.is_integer or element.bits <= 8):
            return c_type
        bits = 8 * element.size_bytes
        if self.target.callee_extends_results:
            bits = max(bits, self.target.c.extended_bits)
        if bits == element.bits:
            return c_type
        notes.append(f"Of the result, only {_low_bits(element.bits)} defined: mask it.")
        return f"uint{bits}_t"

    def _parameters(self, argument: ArgumentAbi) -> list[tuple[str, str]]:
        """The C type of each parameter, and what its name adds to the argument's."""
        type = argument.type
        if isinstance(type, UnrankedMemRefType):  # The caller needs a descriptor to point to.
            for rank in range(_RANKS_FOR_UNRANKED):
                self.types.of(MemRefType(type.element_type, [DYNAMIC_INDEX] * rank))
        if isinstance(type, AnyMemRefType):
            if argument.fields:  # Its one slot points to the descriptor.
                return [(f"{self.types.of(type)} *", "")]
            pointer, index = "void *", f"int{self.target.index_bits}_t"
            if isinstance(type, MemRefType):
                pointer = self.types.pointer_to_elements(type)
            if len(argument.slots) == 1:  # A bare pointer.
                return [(pointer, "")]
            return [
                (pointer if slot.type == "ptr" else index, f"_{c_names.word(slot.name)}")
                for slot in argument.slots
            ]
        if isinstance(type, ComplexType):  # It is passed as two numbers, unlike C's complex.
            if not self.target.c.splits_complex:
                raise _not_a_value(type)
            return [(self._by_value(type.element_type), part) for part in ("_real", "_imag")]
        return [(self._by_value(type), "")]

    def _by_value(self, type: Attribute) -> str:
        is_foreign = str(type) in FLOAT_MACROS and not self.target.c.passes_16_bit_floats
        if is_foreign or is_opaque(type, self.target):
            raise _not_a_value(type)
        return self.types.of(type)


def _as_written(function: Function) -> str:
    """Its signature, and what that has become if it was converted."""
    text = mlir_text(function.signature)
    if WRITTEN not in function.op.attributes:
        return text
    names, types, _ = reading.get(function.op, WRITTEN, ArrayAttr).data
    sides = types.data[: len(names)], types.data[len(names) :]
    return "({}) -> ({}), as {}".format(*(", ".join(t.data for t in side) for side in sides), text)


def _ownership(function: Function, signature: FunctionType) -> Iterator[str]:
    for i, (type, owner) in enumerate(
        zip(signature.outputs, function.summary.results, strict=True)
    ):
        if isinstance(innermost(type)[0], AnyMemRefType):
            kind, views = owner.under(function.conventions[0])
            names = [function.argument_names[r] if isinstance(r, int) else r for r in views]
            yield comment(describe_ownership(i, kind, names))


def _low_bits(count: int) -> str:
    return "bit 0 is" if count == 1 else f"the low {count} bits are"


def _not_a_value(type: Attribute) -> _Inexpressible:
    return _Inexpressible(
        f"{mlir_text(type)} does not travel as any C type does; pass it in a memref"
    )


def _xla_slots(abi: FunctionAbi, names: Sequence[str], types: CTypes) -> Iterator[str]:
    """A line for each argument, which says what its slots point to."""
    yield f"args has {abi.num_slots} slots, and each points to its value:"
    first = len(abi.leading_slots)
    if first:
        yield "  args[0]: the context, an rt_xla_context *"
    for name, argument in zip(names, abi.arguments, strict=True):
        last, type = first + argument.num_slots - 1, argument.type
        if isinstance(type, MemRefType):
            yield f"  args[{first}] to args[{last}]: {name}, the fields of an {types.of(type)} in order"
        else:
            is_context = isinstance(type, KernelContextType)
            yield f"  args[{first}]: {name}, {'an rt_xla_context *' if is_context else types.of(type)}"
        first = last + 1
