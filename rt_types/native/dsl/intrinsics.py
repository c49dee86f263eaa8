"""What native code needs beyond Python's operators. Each is written with the builder.

The annotations are those that native code sees. The body gets operands or compile-time values.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, cast

from rt_types.abi.native_types import (
    BOOL,
    INT,
    VOID_POINTER,
    FloatType,
    IntType,
    PointerType,
    Ptr,
    Struct,
    StructType,
    Type,
    VectorType,
    VoidPtr,
    storage_of,
    struct_storage,
    u8,
)
from rt_types.native.dsl.builder import Builder, describe, ir_type, lane_of
from rt_types.native.dsl.declarations import NULL, Vector, comptime
from rt_types.native.ir_text import Value, mangled

T = TypeVar("T")
_Struct = TypeVar("_Struct", bound=Struct)
_Parameters = ParamSpec("_Parameters")
Order = Literal["monotonic", "acquire", "release", "acq_rel", "seq_cst"]


def intrinsic(function: Callable[Concatenate[Builder, _Parameters], T]) -> Callable[_Parameters, T]:
    """Have Python run a function with the builder of its caller."""
    vars(function)["kind"] = "intrinsic"
    return cast(Callable[_Parameters, T], function)


@comptime
def ref(place: T) -> Ptr[T]:
    """The address of a local, a field, an element or a global."""
    raise TypeError("ref is only for native code")


def _in_place(b: Builder, annotation: object) -> Type:
    """Here the name of a struct stands for the struct, and not for a pointer to it."""
    is_struct = isinstance(annotation, type) and issubclass(annotation, Struct)
    return StructType(cast(type, annotation)) if is_struct else b.resolve(annotation)


@intrinsic
def size_of(b: Builder, annotation: object) -> int:
    """In bytes, as a compile-time value."""
    return b.size_of(_in_place(b, annotation))


@intrinsic
def offset_of(b: Builder, struct: type, field: str) -> int:
    return struct_storage(struct, b.target).offsets_bytes[field]


@intrinsic
def stack(b: Builder, struct: type[_Struct]) -> _Struct:
    """An uninitialised struct, which lives until the function returns."""
    return b.result(struct, b.stack(StructType(struct)).ir)


@intrinsic
def stack_array(b: Builder, element: type[T], count: int = 1) -> Ptr[T]:
    """Likewise for an array. If `count` is dynamic, each execution takes more of the stack."""
    type = b.resolve(element)
    if isinstance(count, int):
        return b.result(PointerType(type), b.stack(type, count).ir)
    held = storage_of(type, b.target)
    sized = f"[{held.size_bytes} x i8], {b.coerce(count, INT).ir}, align {held.align_bytes}"
    return b.result(PointerType(type), b.f.value("ptr", f"alloca {sized}"))


@intrinsic
def table(b: Builder, element: type[int], numbers: Iterable[int]) -> Ptr[int]:
    """A constant array of integers."""
    type = b.resolve(element)
    size = b.size_of(type)
    data = b"".join(n.to_bytes(size, "little", signed=n < 0) for n in numbers)
    return b.result(PointerType(type), b.constant(data, size))


@intrinsic
def is_linked(b: Builder, function: Callable[..., Any]) -> bool:
    """Whether a weak function is there."""
    return b.result(bool, b.compare(b.operand(function), "!=", NULL).ir)


@intrinsic
def move_bytes(b: Builder, to: VoidPtr, source: VoidPtr, count: int) -> None:
    b.move_bytes(to, source, count)


@intrinsic
def fill_bytes(b: Builder, to: VoidPtr, byte: u8, count: int) -> None:
    operands = map(b.coerce, (to, byte, count, False), (VOID_POINTER, b.resolve(u8), INT, BOOL))
    b.f.call("void", "llvm.memset.p0.i64", *(operand.ir for operand in operands))


@intrinsic
def load(b: Builder, annotation: Any, address: VoidPtr, align_bytes: int = 1) -> Any:
    """A value of any type, from an address that may be unaligned."""
    type, pointer = ir_type(b.resolve(annotation)), b.coerce(address, VOID_POINTER).ir
    return b.result(annotation, b.f.value(type, f"load {type}, {pointer}, align {align_bytes}"))


@intrinsic
def store(
    b: Builder, address: VoidPtr, value: object, align_bytes: int = 1, nontemporal: bool = False
) -> None:
    hint = ", !nontemporal !{i32 1}" if nontemporal else ""
    pointer = b.coerce(address, VOID_POINTER).ir
    b.f.do(f"store {b.operand(value).ir}, {pointer}, align {align_bytes}{hint}")


@intrinsic
def prefetch(b: Builder, address: VoidPtr, for_writing: bool = False, locality: int = 3) -> None:
    """The address may be invalid. A locality of 3 is the first level of the cache, and 2 the second."""
    hints = (Value("i32", str(int(n))) for n in (for_writing, locality, 1))
    b.f.call("void", "llvm.prefetch.p0", b.coerce(address, VOID_POINTER).ir, *hints)


def _atomic(b: Builder, address: object) -> tuple[Type, Value, str]:
    type = b.pointee(address)
    return type, b.operand(address).ir, f"align {b.size_of(type)}"


@intrinsic
def atomic_load(b: Builder, address: Ptr[T], order: Order) -> T:
    type, pointer, alignment = _atomic(b, address)
    instruction = f"load atomic {ir_type(type)}, {pointer} {order}, {alignment}"
    return b.result(type, b.f.value(ir_type(type), instruction))


@intrinsic
def atomic_store(b: Builder, address: Ptr[T], value: T, order: Order) -> None:
    type, pointer, alignment = _atomic(b, address)
    b.f.do(f"store atomic {b.coerce(value, type).ir}, {pointer} {order}, {alignment}")


@intrinsic
def atomic_update(
    b: Builder,
    address: Ptr[T],
    operation: Literal["add", "sub", "and", "or", "xchg"],
    value: T,
    order: Order,
) -> T:
    """Returns what was there."""
    type, pointer, alignment = _atomic(b, address)
    instruction = (
        f"atomicrmw {operation} {pointer}, {b.coerce(value, type).ir} {order}, {alignment}"
    )
    return b.result(type, b.f.value(ir_type(type), instruction))


@intrinsic
def atomic_compare_exchange(b: Builder, address: Ptr[T], old: T, new: T, order: Order) -> T:
    """Stores `new` if `old` is there. Returns what was there."""
    type, pointer, alignment = _atomic(b, address)
    values = f"{b.coerce(old, type).ir}, {b.coerce(new, type).ir}"
    instruction = f"cmpxchg {pointer}, {values} {order} monotonic, {alignment}"
    pair = b.f.value(f"{{{ir_type(type)}, i1}}", instruction)
    return b.result(type, b.f.value(ir_type(type), f"extractvalue {pair}, 0"))


@intrinsic
def fence(b: Builder, order: Order) -> None:
    b.f.do(f"fence {order}")


@intrinsic
def llvm(b: Builder, name: str, first: T, *others: T) -> T:
    """An LLVM intrinsic whose operands and result have one type, such as `ctpop` or `uadd.sat`."""
    type = b.type_of(first)
    return b.result(type, b.f.intrinsic(name, *(b.coerce(x, type).ir for x in (first, *others))))


@intrinsic
def overflows(b: Builder, operation: Literal["add", "sub", "mul"], left: int, right: int) -> bool:
    type = b.common_type(left, right)
    if not isinstance(type, IntType):
        raise TypeError(f"expected integers, got {describe(type)}")
    name = f"llvm.{'s' if type.is_signed else 'u'}{operation}.with.overflow.i{type.bits}"
    operands = (b.coerce(side, type).ir for side in (left, right))
    pair = b.f.call(f"{{i{type.bits}, i1}}", name, *operands)
    return b.result(bool, b.f.value("i1", f"extractvalue {pair}, 1"))


@intrinsic
def bitcast(b: Builder, annotation: Any, value: object) -> Any:
    """The same bits as another number or vector."""
    type, given = b.resolve(annotation), b.operand(value)
    if b.size_of(type) != b.size_of(given.type):
        raise TypeError(f"{describe(given.type)} and {describe(type)} differ in size")
    return b.result(type, b.f.cast("bitcast", given.ir, ir_type(type)))


@intrinsic
def select(b: Builder, condition: bool | Vector, then: T, otherwise: T) -> T:
    """Choose without a branch, or by a mask lane by lane."""
    type, mask = b.common_type(then, otherwise), b.operand(condition)
    if lane_of(mask.type) != BOOL:
        raise TypeError(f"expected bool or a mask, got {describe(mask.type)}")
    return b.result(type, b.f.select(mask.ir, *(b.coerce(x, type).ir for x in (then, otherwise))))


@intrinsic
def rarely(b: Builder, condition: bool | Vector) -> bool:
    """Whether it holds in any lane. The code that it guards is laid out as cold."""
    mask = b.operand(condition).ir
    mask = b.f.value(mask.type, f"freeze {mask}")  # An unused lane may be poison.
    if mask.lanes:
        mask = b.f.call("i1", f"llvm.vector.reduce.or.{mangled(mask)}", mask)
    return b.result(bool, b.f.intrinsic("expect", mask, Value("i1", "false")))


@intrinsic
def type_of(b: Builder, value: object, lane: object = None) -> Any:
    """The type of a number or a vector, or the type of that shape with another kind of lane."""
    type = b.type_of(value)
    if lane is None:
        return type
    element = cast(IntType, b.resolve(lane))
    return VectorType(element, type.lanes) if isinstance(type, VectorType) else element


@intrinsic
def lane_bits(b: Builder, value: object) -> int:
    """The width of a number, or of a vector's lanes, as a compile-time value."""
    return 8 * b.size_of(lane_of(b.type_of(value)))


@intrinsic
def vector(b: Builder, lane: object, lanes: int) -> Callable[[Vector | float], Vector]:
    """A vector type. To call it converts a vector lane by lane, or fills one with a number."""
    type = b.resolve(lane)
    if not isinstance(type, IntType | FloatType):
        raise TypeError(f"a lane must be a number, not {describe(type)}")
    return cast(Any, VectorType(type, lanes))


@intrinsic
def vector_of(b: Builder, lane: object, numbers: Sequence[float]) -> Vector:
    """A constant vector."""
    type = VectorType(cast(IntType, b.resolve(lane)), len(numbers))
    lanes = ", ".join(str(b.coerce(number, type.lane).ir) for number in numbers)
    return b.result(type, Value(ir_type(type), f"<{lanes}>"))


@intrinsic
def shuffle(b: Builder, first: Vector, second: Vector, lanes: Iterable[int]) -> Vector:
    """Pick lanes of the concatenation of two vectors, by compile-time indices."""
    type, picks = b.type_of(first), list(lanes)
    if not isinstance(type, VectorType) or max(picks) >= 2 * type.lanes:
        raise TypeError(f"cannot pick lane {max(picks)} of two values of {describe(type)}")
    shuffled = b.f.shuffle(b.operand(first).ir, b.coerce(second, type).ir, picks)
    return b.result(VectorType(type.lane, len(picks)), shuffled)
