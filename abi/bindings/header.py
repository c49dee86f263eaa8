"""C headers. Where C cannot express a call, the header says so in place of a wrong prototype."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ComplexType,
    FunctionType,
    MemRefType,
    UnrankedMemRefType,
    i1,
)
from xdsl.ir import Attribute

from rt_types.abi.bindings import c_names
from rt_types.abi.bindings.c_names import Scope, comment
from rt_types.abi.bindings.c_placement import placement_functions
from rt_types.abi.bindings.c_types import PRELUDE, CTypes, declaration, is_opaque
from rt_types.abi.calculator import abi_under, storage_under
from rt_types.abi.conventions import Convention
from rt_types.abi.handles import C_FUNCTIONS, check_for_c, has_handles, innermost
from rt_types.abi.native_types import struct_storage
from rt_types.abi.non_strided import NonStrided, describe_storage
from rt_types.abi.records import ArgumentAbi, FunctionAbi
from rt_types.abi.runtime_structs import Failure, XlaContext
from rt_types.abi.storage import Struct
from rt_types.abi.targets import Target
from rt_types.abi.values import on_memrefs, storage_of
from rt_types.abi.xla import outs_of
from rt_types.errors import AbiError
from rt_types.types import KernelContextType
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType, element_of

_RANKS_FOR_UNRANKED = 5
_FLOAT_MACROS = {"f16": "__FLT16_MAX__", "bf16": "__BFLT16_MAX__"}


_XLA_CONTEXT = """\
/* The context of a call under 'xla'. Point `results` to the result buffer, which is aligned to 8
   bytes; the call sets the rest. If it has `failed`, there are no results, and `message` is yours
   to free. That is null after a success, or if there was no memory for it. */"""

_HANDLE_FUNCTIONS = """\
/* An async token or value is a handle. One that a call returns is yours to drop, and one that you
   pass is borrowed. The arguments of a call must live as long as the tasks that use them. */
/* Waits, and tells whether it has succeeded. */
bool rt_async_wait(void *handle);
/* Waits, and points to the content, which is aligned to 8 bytes and lives until the drop. Null after
   a failure. The `allocated` of a memref there is yours to free, once, unless it is an argument's
   or a global's. */
void *rt_async_content(void *handle);
/* Waits, and gives the message of the failure, which is yours to free. Null after a success. */
char *rt_async_message(void *handle);
/* Gives the handle up. It neither waits for the task nor stops it. */
void rt_async_drop(void *handle);"""

_SET_ERROR = """\
#ifndef RT_HAS_rt_set_error
#define RT_HAS_rt_set_error
/* Makes a custom call fail once its handler returns. `context` is the handler's argument, and the
   text must outlive the call and its handles. */
static inline void rt_set_error(void *context, const char *message) {{
  ((const char **)context)[{index}] = message;
}}
#endif"""


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    signature: FunctionType
    argument_names: Sequence[str]
    conventions: Sequence[Convention]
    is_handler: bool
    """Whether it is the handler of a custom call, which C has to define."""
    check: Callable[[], None]
    """Raises `AbiError` if the function is not called as its convention says."""


class _Inexpressible(Exception):
    """No C prototype makes this call."""


def c_header(
    functions: Sequence[Function],
    target: Target,
    faults: Sequence[str] = (),
    results_to_outs: bool = False,
) -> str:
    """A header for C11 and C++17, with each function under its conventions, and notes of `faults`."""
    writer = _Writer(target, functions, results_to_outs)
    prototypes = [*map(comment, faults), *map(writer.function, functions)]
    if any(has_handles(function.signature) for function in functions):
        prototypes.insert(0, _HANDLE_FUNCTIONS)
    if any(f.is_handler and KernelContextType() in f.signature.inputs for f in functions):
        prototypes.insert(0, _set_error_function(target))
    body = "\n\n".join(
        [
            PRELUDE,
            f"RT_ASSERT(sizeof(void *) == {target.pointer_bytes});",
            *writer.types.definitions.values(),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *prototypes,
            "#ifdef __cplusplus\n}\n#endif",
        ]
    )
    guard = f"RT_TYPES_{hashlib.sha256(body.encode()).hexdigest()[:16].upper()}_H"
    title = f"Written by rt-types for {target.triple}, with a {target.index_bits}-bit index."
    return f"{comment(title)}\n#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n"


class _Writer:
    def __init__(
        self, target: Target, functions: Sequence[Function], results_to_outs: bool
    ) -> None:
        self.target = target
        self.results_to_outs = results_to_outs
        self.types = CTypes(target)
        self.globals = Scope()
        self.globals.taken |= {c.symbol(f.name) for f in functions for c in f.conventions}
        self.globals.taken |= {*C_FUNCTIONS, "rt_set_error", "rt_xla_context"}
        self.declared: set[str] = set()

    def function(self, function: Function) -> str:
        given = function.signature
        signature = on_memrefs(given)
        lines = [comment(f"@{function.name}: {mlir_text(given)}")]
        if signature != given:
            lines.append(
                comment(f"Its tensors are dense, and never written: {mlir_text(signature)}")
            )
            if function.is_handler and all(c.has_descriptors for c in function.conventions):
                lines.append(comment("Read the strides of each argument that has no rt.layout."))
        lines += self._placements(function, signature)
        lines += self._contents(signature)
        if function.is_handler:
            lines.append(comment("The library calls this handler, which you define."))
        for convention in function.conventions:
            symbol = convention.symbol(function.name)
            try:
                function.check()
                abi = abi_under(convention, signature, self.target)
                check_for_c(signature)
                lines += self._prototype(function, convention, abi)
            except (AbiError, _Inexpressible) as reason:
                why = "; ".join(str(reason).split("\nnote: "))
                lines.append(comment(f"C cannot call {symbol}: {why}."))
        return "\n".join(lines)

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
                stem = self.globals.fresh(f"rt_{c_names.word(f'{function.name}_{name}')}")
                yield from placement_functions(stem, memref, self.target.index_bits)

    def _prototype(self, function: Function, convention: Convention, abi: FunctionAbi) -> list[str]:
        symbol = convention.symbol(function.name)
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
            elif abi.results:
                returned = self._returned(convention, abi, notes)
            for name, argument in zip(function.argument_names, abi.arguments, strict=True):
                parameters += [
                    declaration(c_type, scope.like(name + suffix, "arg"))
                    for c_type, suffix in self._parameters(argument)
                ]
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
        for type, macro in _FLOAT_MACROS.items():
            if f"rt_{type}" in by_value:
                lacking = comment(f"This compiler cannot call {symbol}: it has no type for {type}.")
                lines = [f"#ifdef {macro}", *lines, "#else", lacking, "#endif"]
        self.declared.add(symbol)
        return lines

    def _identifier(self, symbol: str) -> tuple[str, str]:
        """The name in C, and the label that binds it to a symbol which cannot be that name."""
        if c_names.is_function_name(symbol):
            return symbol, ""
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.$]*", symbol) or symbol == "main":
            raise _Inexpressible("its name cannot be declared; rename the function")
        name = f"mlir_{c_names.word(symbol).removeprefix('mlir_')}"
        return self.globals.like(name, "f"), f' __asm__("{symbol}")'

    def _frame(self, function: Function, convention: Convention, abi: FunctionAbi) -> str:
        """The type that the result pointer points to."""
        types = [result.type for result in abi.results]
        if len(types) == 1 and not convention.packs_arguments:
            return self.types.of(types[0])
        frame = convention.frame([storage_under(convention, type, self.target) for type in types])
        parts = ["uint8_t" if type == i1 else self.types.of(type) for type in types]
        name = self.globals.fresh(f"rt_result_{c_names.word(function.name)}")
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
                "it does not return a struct as C does; call the _mlir_ciface_ symbol"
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
        is_foreign = str(type) in _FLOAT_MACROS and not self.target.c.passes_16_bit_floats
        if is_foreign or is_opaque(type, self.target):
            raise _not_a_value(type)
        return self.types.of(type)


def _low_bits(count: int) -> str:
    return "bit 0 is" if count == 1 else f"the low {count} bits are"


def _not_a_value(type: Attribute) -> _Inexpressible:
    return _Inexpressible(
        f"{mlir_text(type)} does not travel as any C type does; pass it in a memref"
    )


def _set_error_function(target: Target) -> str:
    """A kernel's context starts with its failure, whose cause a handler may set."""
    offset_bytes = struct_storage(Failure, target).offsets_bytes["cause"]
    return _SET_ERROR.format(index=offset_bytes // target.pointer_bytes)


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
