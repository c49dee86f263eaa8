"""The C types that hold MLIR's, with static assertions of every size and offset."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ComplexType, MemRefType, UnrankedMemRefType, VectorType
from xdsl.ir import Attribute

from rt_types.abi.bindings.c_names import word
from rt_types.abi.storage import Array, Scalar, Storage, Struct
from rt_types.abi.targets import Target
from rt_types.abi.values import AGGREGATES, storage_of
from rt_types.elements import Kind
from rt_types.errors import AbiError
from rt_types.types.layouts import placement_of
from rt_types.types.shaped import element_of, lane_type

PRELUDE = """\
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef RT_TYPES_PRELUDE
#define RT_TYPES_PRELUDE
#ifdef __cplusplus
#define RT_ASSERT(fact) static_assert(fact, "not the target of this header: " #fact)
#define RT_ALIGNAS(bytes) alignas(bytes)
#define RT_ALIGNOF(type) alignof(type)
#else
#define RT_ASSERT(fact) _Static_assert(fact, "not the target of this header: " #fact)
#define RT_ALIGNAS(bytes) _Alignas(bytes)
#define RT_ALIGNOF(type) _Alignof(type)
#endif

/* Where the compiler lacks a 16-bit float, its bits stand in for it in memory. */
#ifdef __FLT16_MAX__
__extension__ typedef _Float16 rt_f16;
#else
typedef uint16_t rt_f16;
#endif
#ifdef __BFLT16_MAX__
__extension__ typedef __bf16 rt_bf16;
#else
typedef uint16_t rt_bf16;
#endif
#endif"""


def declaration(c_type: str, name: str) -> str:
    return f"{c_type}{'' if c_type.endswith('*') else ' '}{name}"


def is_opaque(type: Attribute, target: Target) -> bool:
    """Whether standard C lacks the type, so that it can be a block of memory but never a value."""
    element = element_of(type, target.index_bits)
    is_wide = element is not None and element.is_integer and element.bits > 64
    return is_wide or type.name in ("f80", "f128", *AGGREGATES, "vector")


def _is_packed(type: MemRefType) -> bool:
    """Whether its slots have another width than its elements, so that C sees only bytes."""
    placement = placement_of(type)
    return placement is not None and placement.slot_bits != 0


class CTypes:
    """Names C types, and gathers the definitions that the names need."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.definitions: dict[str, str] = {}

    def of(self, type: Attribute) -> str:
        """The C type that has the size and the alignment of `type` in memory."""
        storage, element = storage_of(type, self.target), element_of(type, self.target.index_bits)
        suffix = "_index32" * (self.target.index_bits == 32)
        if is_opaque(type, self.target):
            name = f"rt_{word(str(type))}{suffix * ('index' in str(type))}"
            return self._block(name, type, storage)
        if isinstance(storage, Struct):
            if isinstance(type, ComplexType):
                name, parts = f"rt_{word(str(type))}", [self.of(type.element_type)] * 2
            elif isinstance(type, UnrankedMemRefType):
                name, parts = f"rt_unranked_memref{suffix}", self._fields(storage, "void *")
            else:
                assert isinstance(type, MemRefType)
                held = word(str(type.element_type)) + "_packed" * _is_packed(type)
                name = f"rt_memref_{type.get_num_dims()}d_{held}{suffix}"
                parts = self._fields(storage, self.pointer_to_elements(type))
            return self.struct(name, storage, parts)
        if element is None:
            return "void *"
        if element.name in ("f16", "bf16"):
            return f"rt_{element.name}"
        if element.c_type is not None:
            return element.c_type
        return f"{'int' if element.kind is Kind.SIGNED else 'uint'}{8 * storage.size_bytes}_t"

    def pointer_to_elements(self, type: MemRefType) -> str:
        try:
            return declaration("uint8_t" if _is_packed(type) else self.of(type.element_type), "*")
        except AbiError:  # A memref has a descriptor, whatever its elements are.
            return "void *"

    def _fields(self, descriptor: Struct, pointer: str) -> list[str]:
        index = f"int{self.target.index_bits}_t"
        is_pointer = (isinstance(m, Scalar) and m.type == "ptr" for _, m in descriptor.members)
        return [pointer if answer else index for answer in is_pointer]

    def struct(
        self, name: str, storage: Struct, parts: Sequence[str], aligned: bool = False
    ) -> str:
        """Define a struct whose members have the C types `parts`."""
        lines = []
        for (member, inner), c_type in zip(storage.members, parts, strict=True):
            is_ours = c_type.startswith("rt_")  # Such a type stands for the whole array.
            count = f"[{inner.count}]" if isinstance(inner, Array) and not is_ours else ""
            alignment = f"RT_ALIGNAS({inner.align_bytes}) " * aligned
            lines.append(f"{alignment}{declaration(c_type, member)}{count};")
        offsets = storage.offsets_bytes.items()
        facts = [f"offsetof({name}, {member}) == {offset}" for member, offset in offsets]
        return self._define(name, storage, lines, facts)

    def _block(self, name: str, type: Attribute, storage: Storage) -> str:
        """A vector as an array of its lanes, where they are whole C numbers; else mere bytes."""
        lane = element_of(lane_type(type), self.target.index_bits)
        lane = lane if isinstance(type, VectorType) else None
        counts, inner = "", storage
        while isinstance(inner, Array) and lane is not None:
            counts, inner = f"{counts}[{inner.count}]", inner.element
        if lane is not None and lane.bits in (8, 16, 32, 64):
            lanes = inner.size_bytes // lane.size_bytes
            member = f"{self.of(lane_type(type))} lanes{counts}[{lanes}]"
        else:
            member = f"unsigned char bytes{counts}[{inner.size_bytes}]"
        return self._define(name, storage, [f"RT_ALIGNAS({storage.align_bytes}) {member};"], [])

    def _define(self, name: str, storage: Storage, members: list[str], facts: list[str]) -> str:
        """Several headers may define one type, so each definition has a guard of its own."""
        facts = [
            f"sizeof({name}) == {storage.size_bytes}",
            f"RT_ALIGNOF({name}) == {storage.align_bytes}",
            *facts,
        ]
        lines = ["typedef struct {", *(f"  {member}" for member in members), f"}} {name};"]
        if not name.startswith("rt_result_"):
            lines = [f"#ifndef RT_HAS_{name}", f"#define RT_HAS_{name}", *lines, "#endif"]
        self.definitions[name] = "\n".join([*lines, *(f"RT_ASSERT({fact});" for fact in facts)])
        return name
