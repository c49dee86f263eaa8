"""Reading and printing `dense<...>` literals.

xDSL reads the bits of a float, such as `0x7F800000`, as a number, and expands a splat. Here a
splat keeps its one element, whatever its shape.
"""

import math
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    MemRefType,
    TensorType,
    VectorType,
    i1,
)
from xdsl.ir import Attribute

from rt_types.types.shaped import element_of

_Number: TypeAlias = AnyFloat | IntegerType | IndexType

_MAX_LISTED_ELEMENTS = 100

DENSE_BODY = re.compile(r"<(?P<body>(?:[^<>/]++|//[^\n]*+)*+)>")

_TOKEN = re.compile(r"//[^\n]*|[][(),]|-?\s*[^][(),\s/]+|\S")
_DECIMAL = re.compile(r"-?[0-9]+(?P<fraction>\.[0-9]*([eE][+-]?[0-9]+)?)?")


def dense_attribute(body: str, type: Attribute) -> DenseIntOrFPElementsAttr:
    """The literal `dense<body> : type`. Raises `ValueError` if it is malformed."""
    shaped, part, parts = shaped_parts(type)
    if body.strip().startswith('"'):
        data = _from_hex(body.strip(), part, parts, shaped.element_count())
    else:
        tokens = [token for token in _TOKEN.findall(body) if not token.startswith("//")]
        numbers = list(_numbers(tokens, shaped.get_shape(), is_complex=parts == 2))
        packed = {number: pack_number(number, part) for number in set(numbers)}
        data = b"".join(packed[number] for number in numbers)
    return DenseIntOrFPElementsAttr(shaped, BytesAttr(data if shaped.element_count() else b""))


def dense_from_bytes(data: bytes, type: object) -> DenseIntOrFPElementsAttr:
    """The elements of a resource, in which even a boolean has a byte."""
    shaped, part, parts = shaped_parts(type)
    elements = _from_bytes(data, part, parts * shaped.element_count())
    return DenseIntOrFPElementsAttr(shaped, BytesAttr(elements))


def shaped_parts(type: object) -> tuple[Any, _Number, int]:
    """The shaped type, the type of its numbers, and how many of those make an element."""
    if not isinstance(type, TensorType | VectorType | MemRefType) or not type.has_static_shape():
        raise ValueError(f"a dense literal needs a tensor or vector of static shape, not {type}")
    element = type.element_type
    part = element.element_type if isinstance(element, ComplexType) else element
    row = element_of(part)
    if row is None or row.bits > 64 or not isinstance(part, _Number):
        raise ValueError(f"a dense literal holds numbers of at most 64 bits, not {element}")
    return type, part, 1 + (part is not element)


def _numbers(tokens: list[str], shape: tuple[int, ...], is_complex: bool) -> Iterator[str]:
    remaining = iter(tokens)

    def expect(wanted: str) -> None:
        if (found := next(remaining, ">")) != wanted:
            raise ValueError(
                f"expected {wanted!r} in a literal of shape {list(shape)}, got {found!r}"
            )

    def walk(sizes: tuple[int, ...]) -> Iterator[str]:
        if not sizes and not is_complex:
            yield next(remaining, ">")
            return
        opening, closing = "[]" if sizes else "()"
        expect(opening)
        for i in range(sizes[0] if sizes else 2):
            if i:
                expect(",")
            yield from walk(sizes[1:]) if sizes else (next(remaining, ">"),)
        expect(closing)

    if tokens or 0 not in shape:
        yield from walk(shape if tokens[:1] == ["["] else ())
        expect(">")


def pack_number(token: str, type: _Number) -> bytes:
    token = "".join(token.split())
    size, decimal = type.compile_time_size, _DECIMAL.fullmatch(token)
    is_hex = re.fullmatch(r"-?0x[0-9a-fA-F]+", token)
    if isinstance(type, AnyFloat):
        if is_hex and 0 <= int(token, 16) < 1 << type.bitwidth:
            return int(token, 16).to_bytes(size, "little")
        if decimal:
            return type.pack([type.round(float(token))])
    elif token in ("true", "false") and type == IntegerType(1):
        return type.pack([-(token == "true")])
    elif is_hex or (decimal and not decimal["fraction"]):
        value, row = int(token, 16 if is_hex else 10), element_of(type)
        assert row is not None
        if value in row.integer_range or (value, row.bits) == (-1, 1):
            return type.pack([_normalized(value, type)])
    raise ValueError(f"{token!r} is not a value of {type}")


def _normalized(value: int, type: IntegerType | IndexType) -> int:
    """xDSL stores a signless integer sign-extended."""
    if isinstance(type, IndexType):
        return value
    return type.normalized_value(value, truncate_bits=True) or 0


def _from_hex(literal: str, part: _Number, parts: int, count: int) -> bytes:
    if not re.fullmatch(r'"0x[0-9a-fA-F]*"', literal) or len(literal) % 2:
        raise ValueError('the string in a dense literal is "0x" and then pairs of hex digits')
    data = bytes.fromhex(literal[3:-1])
    if part == i1 and parts == 1:  # Upstream packs booleans eight to a byte.
        if data in (b"\0", b"\xff"):
            return data
        if len(data) != -(-count // 8):
            raise ValueError(f"{count} booleans take {-(-count // 8)} bytes, not {len(data)}")
        return bytes(0xFF * (data[i // 8] >> i % 8 & 1) for i in range(count))
    is_splat = len(data) == _step_bytes(part) * parts
    return _from_bytes(data, part, parts * (1 if is_splat else count))


def _step_bytes(part: _Number) -> int:
    return -(-part.bitwidth // 8) if isinstance(part, IntegerType) else part.compile_time_size


def _from_bytes(data: bytes, part: _Number, count: int) -> bytes:
    step = _step_bytes(part)
    if len(data) != step * count:
        raise ValueError(f"{count} numbers of {part} take {step * count} bytes, not {len(data)}")
    if isinstance(part, IntegerType) and part.bitwidth != 8 * part.compile_time_size:
        values = (int.from_bytes(data[i : i + step], "little") for i in range(0, len(data), step))
        return part.pack([_normalized(value, part) for value in values])
    return data


def float_text(data: bytes, type: AnyFloat) -> str:
    """The fewest digits that give these bits back, or the bits themselves."""
    (value,) = type.unpack(data, 1)
    for digits in (6, 8, 16) if math.isfinite(value) else ():
        if type.pack([type.round(float(text := f"{value:.{digits}e}"))]) == data:
            return text
    return f"0x{data[::-1].hex().upper()}"


def dense_text(attribute: DenseIntOrFPElementsAttr) -> str:
    """`dense<...>`, without the type. The inverse of `dense_attribute`."""
    (shaped, part, parts), data = shaped_parts(attribute.type), attribute.data.data
    step = part.compile_time_size
    is_splat = data == data[: step * parts] * len(attribute)
    is_plain = not isinstance(part, IntegerType) or part.bitwidth == 8 * step
    if not is_splat and is_plain and len(attribute) > _MAX_LISTED_ELEMENTS:
        return f'dense<"0x{data.hex().upper()}">'
    data = data[: step * parts] if is_splat else data
    items = [_number_text(data[i : i + step], part) for i in range(0, len(data), step)]
    pairs = [(2, "({})")] if parts == 2 else []
    axes = [] if is_splat else [(size, "[{}]") for size in reversed(shaped.get_shape())]
    for size, form in pairs + axes:
        items = [form.format(", ".join(items[i : i + size])) for i in range(0, len(items), size)]
    return f"dense<{''.join(items)}>"


def _number_text(data: bytes, type: _Number) -> str:
    if isinstance(type, AnyFloat):
        return float_text(data, type)
    (number,) = type.unpack(data, 1)
    return str(bool(number)).lower() if type == i1 else str(number)
