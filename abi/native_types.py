"""The types of native code, as Python annotations, and their storage on a target.

mypy sees an `int` in every sized integer. The translator in `native/dsl/` checks the widths.
"""

import collections.abc
from collections.abc import Callable
from functools import cache
from typing import (
    Annotated,
    Any,
    Generic,
    NamedTuple,
    NoReturn,
    Protocol,
    Self,
    TypeAlias,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

from rt_types.abi import storage
from rt_types.abi.targets import Target

T = TypeVar("T")


class IntType(NamedTuple):
    bits: int
    is_signed: bool


class FloatType(NamedTuple):
    bits: int


class VectorType(NamedTuple):
    lane: IntType | FloatType
    lanes: int


class PointerType(NamedTuple):
    to: "Type"


class StructType(NamedTuple):
    declaration: type


class ArrayType(NamedTuple):
    length: int
    element: "Type"


class FunctionType(NamedTuple):
    parameters: "tuple[Type, ...]"
    result: "Type"
    is_variadic: bool = False


Type: TypeAlias = (
    IntType | FloatType | VectorType | PointerType | StructType | ArrayType | FunctionType | None
)
"""What an annotation means on a target. None is `void`."""

BOOL, INT, FLOAT = IntType(1, False), IntType(64, True), FloatType(64)
VOID_POINTER, TEXT = PointerType(None), PointerType(IntType(8, False))


class Array(NamedTuple):
    """`Annotated[Ptr[T], Array(n)]` is a field that holds `n` elements in place."""

    length: int


i8: TypeAlias = Annotated[int, IntType(8, True)]
i16: TypeAlias = Annotated[int, IntType(16, True)]
i32: TypeAlias = Annotated[int, IntType(32, True)]
u8: TypeAlias = Annotated[int, IntType(8, False)]
u16: TypeAlias = Annotated[int, IntType(16, False)]
u32: TypeAlias = Annotated[int, IntType(32, False)]
u64: TypeAlias = Annotated[int, IntType(64, False)]
isize: TypeAlias = Annotated[int, lambda target: IntType(8 * target.pointer_bytes, True)]
usize: TypeAlias = Annotated[int, lambda target: IntType(8 * target.pointer_bytes, False)]
index: TypeAlias = Annotated[int, lambda target: IntType(target.index_bits, True)]
f32: TypeAlias = Annotated[float, FloatType(32)]
VoidPtr: TypeAlias = Any
"""It converts to and from every other pointer."""
Inline: TypeAlias = Annotated[T, "inline"]
"""A struct that is stored in place. The bare name of a struct is a pointer to one."""


class Struct:
    """The base of structs, whose fields are their annotations. A base struct comes first."""


class Ptr(Protocol, Generic[T]):
    """A pointer. Its arithmetic counts elements, as in C."""

    def __getitem__(self, position: int, /) -> T: ...
    def __setitem__(self, position: int, value: T, /) -> None: ...
    def __add__(self, elements: int, /) -> Self: ...
    def __sub__(self, elements: int, /) -> Self: ...
    def __lt__(self, other: Self, /) -> bool: ...
    def __le__(self, other: Self, /) -> bool: ...


_PLAIN: dict[object, Type] = {
    bool: BOOL, int: INT, float: FLOAT, str: TEXT, Any: VOID_POINTER,
    None: None, type(None): None, NoReturn: None,
}  # fmt: skip


def resolve(annotation: Any, target: Target) -> Type:
    """The type that an annotation stands for. A type stands for itself."""
    if isinstance(annotation, tuple):
        return annotation  # type: ignore[return-value]
    if annotation in _PLAIN:
        return _PLAIN[annotation]
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _annotated(arguments[0], arguments[-1], target)
    if origin is Ptr:
        return PointerType(resolve(arguments[0], target))
    if origin is collections.abc.Callable:
        parameters = tuple(resolve(parameter, target) for parameter in arguments[0])
        return PointerType(FunctionType(parameters, resolve(arguments[1], target)))
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return PointerType(StructType(annotation))
    raise TypeError(f"{annotation!r} is not a native type")


def _annotated(
    base: Any, mark: Type | Array | str | Callable[[Target], Type], target: Target
) -> Type:
    if isinstance(mark, Array | str):
        pointer = resolve(base, target)
        if not isinstance(pointer, PointerType):
            raise TypeError(f"only a struct or an array can be stored in place, not {base!r}")
        return ArrayType(mark.length, pointer.to) if isinstance(mark, Array) else pointer.to
    return mark(target) if callable(mark) else mark


@cache
def fields_of(declaration: type, target: Target) -> dict[str, Type]:
    hints = get_type_hints(declaration, include_extras=True)
    return {name: resolve(hint, target) for name, hint in hints.items()}


@cache
def struct_storage(declaration: type, target: Target) -> storage.Struct:
    fields = fields_of(declaration, target).items()
    return storage.Struct(tuple((name, storage_of(type, target)) for name, type in fields))


def storage_of(type: Type, target: Target) -> storage.Storage:
    """A `bool` takes a byte, as in C."""
    match type:
        case IntType(bits):
            return storage.integer(max(bits, 8), target)
        case FloatType(bits):
            return storage.number(f"f{bits}", bits, target)
        case VectorType(lane, lanes):
            bits = lane.bits * lanes
            return storage.padded("vector", bits, target.vector_align_bytes(bits))
        case PointerType():
            return storage.pointer(target)
        case ArrayType(length, element):
            return storage.Array(storage_of(element, target), length)
        case StructType(declaration):
            return struct_storage(declaration, target)
    raise TypeError("void and functions have no size")
