"""Reading and printing `dense<...>` literals.

xDSL reads the bits of a float, such as `0x7F800000`, as a number, and expands a splat. Here a
splat keeps its one element, whatever its shape.
"""

import math
import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any, TypeAlias, cast

from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    MemRefType,
    Signedness,
    TensorType,
    VectorType,
    i1,
)
from xdsl.ir import Attribute

from rt_types.dialects.syntax.blobs import ELLIPSIS, MIN_BLOB_BYTES, Bytes
from rt_types.types.shaped import element_of

_Number: TypeAlias = AnyFloat | IntegerType | IndexType

_MAX_LISTED_ELEMENTS, _MAX_LISTED_NARROW_ELEMENTS = 100, 4096
_CHUNK_ELEMENTS = 1 << 18

DENSE_BODY = re.compile(r"<(?P<body>(?:[^<>/]++|//[^\n]*+)*+)>")

_TOKEN = re.compile(r"//[^\n]*|[][(),]|-?\s*[^][(),\s/]+|\S")
_DECIMAL = re.compile(r"-?[0-9]+(?P<fraction>\.[0-9]*([eE][+-]?[0-9]+)?)?")


def bytes_attribute(data: Bytes) -> BytesAttr:
    """A large view is not copied."""
    is_viewed = isinstance(data, memoryview) and len(data) >= MIN_BLOB_BYTES
    return BytesAttr(cast(bytes, data) if is_viewed else bytes(data))


def dense_attribute(
    body: str, type: Attribute, blob: Bytes | None = None
) -> DenseIntOrFPElementsAttr:
    """The literal `dense<body> : type`, of which `blob` was cut out. Raises `ValueError` if it is
    malformed."""
    shaped, part, parts = shaped_parts(type)
    if body.strip().startswith('"'):
        fault = 'the string in a dense literal is "0x" and then pairs of hex digits'
        if not (string := re.fullmatch(r'\s*"(.*)"\s*', body)):
            raise ValueError(fault)
        given = from_hex(string[1].removesuffix(ELLIPSIS if blob else ""), fault)
        data = _from_upstream(blob or given, part, parts, shaped.element_count())
    else:
        tokens = [token for token in _TOKEN.findall(body) if not token.startswith("//")]
        numbers = list(_numbers(tokens, shaped.get_shape(), is_complex=parts == 2))
        packed = {number: pack_number(number, part) for number in set(numbers)}
        data = b"".join(packed[number] for number in numbers)
    return DenseIntOrFPElementsAttr(
        shaped, bytes_attribute(data if shaped.element_count() else b"")
    )


def dense_from_bytes(data: Bytes, type: object) -> DenseIntOrFPElementsAttr:
    """The elements of a resource, in which even a boolean has a byte."""
    shaped, part, parts = shaped_parts(type)
    elements = _from_bytes(data, part, parts * shaped.element_count())
    return DenseIntOrFPElementsAttr(shaped, bytes_attribute(elements))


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


def from_hex(literal: str, fault: str) -> bytes:
    if not re.fullmatch(r"0x[0-9a-fA-F]*+", literal) or len(literal) % 2:
        raise ValueError(fault)
    return bytes.fromhex(literal[2:])


def _from_upstream(data: Bytes, part: _Number, parts: int, count: int) -> Bytes:
    if part == i1 and parts == 1:  # Upstream packs booleans eight to a byte.
        if data in (b"\0", b"\xff"):
            return data
        if len(data) != -(-count // 8):
            raise ValueError(f"{count} booleans take {-(-count // 8)} bytes, not {len(data)}")
        import numpy as np

        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=count, bitorder="little")
        return np.negative(bits, out=bits).tobytes()
    is_splat = len(data) == _step_bytes(part) * parts
    return _from_bytes(data, part, parts * (1 if is_splat else count))


def _step_bytes(part: _Number) -> int:
    return -(-part.bitwidth // 8) if isinstance(part, IntegerType) else part.compile_time_size


def _from_bytes(data: Bytes, part: _Number, count: int) -> Bytes:
    step = _step_bytes(part)
    if len(data) != step * count:
        raise ValueError(f"{count} numbers of {part} take {step * count} bytes, not {len(data)}")
    if not isinstance(part, IntegerType):
        return data
    is_signed = part.signedness.data != Signedness.UNSIGNED
    return _extended(data, step, part.bitwidth, part.compile_time_size, is_signed)


def zero_extended(value: DenseIntOrFPElementsAttr, bits: int, size_bytes: int) -> Bytes:
    """Integers as memory holds them. xDSL stores them sign-extended, and an index in 64 bits."""
    step = value.get_element_type().compile_time_size
    return _extended(value.data.data, step, bits, size_bytes, is_signed=False)


def _extended(data: Bytes, step: int, bits: int, size_bytes: int, is_signed: bool) -> Bytes:
    """The low `bits` of each integer of `step` bytes, extended to `size_bytes`."""
    if bits == 8 * step == 8 * size_bytes:
        return data
    import numpy as np

    rows, result = np.frombuffer(data, np.uint8).reshape(-1, step), BytesIO()
    for first in range(0, len(rows), _CHUNK_ELEMENTS):
        chunk = rows[first : first + _CHUNK_ELEMENTS]
        wide = np.zeros((len(chunk), 1 << (max(step, size_bytes) - 1).bit_length()), np.uint8)
        wide[:, :step] = chunk
        numbers = wide.view(f"<{'i' if is_signed else 'u'}{wide.shape[1]}")
        numbers <<= 8 * wide.shape[1] - bits
        numbers >>= 8 * wide.shape[1] - bits
        result.write(wide[:, :size_bytes].tobytes())
    return result.getvalue()


def float_text(data: bytes, type: AnyFloat) -> str:
    """The fewest digits that give these bits back, or the bits themselves."""
    (value,) = type.unpack(data, 1)
    for digits in (6, 8, 16) if math.isfinite(value) else ():
        if type.pack([type.round(float(text := f"{value:.{digits}e}"))]) == data:
            return text
    return f"0x{data[::-1].hex().upper()}"


def _is_splat(attribute: DenseIntOrFPElementsAttr) -> bool:
    data, step = memoryview(attribute.data.data), attribute.get_element_type().compile_time_size
    return data[step:] == data[:-step]


def hex_bytes(attribute: DenseIntOrFPElementsAttr) -> Bytes | None:
    """What a literal that is printed in hex states. None for one whose elements are listed."""
    (_, part, parts), data = shaped_parts(attribute.type), attribute.data.data
    is_plain = not isinstance(part, IntegerType) or part.bitwidth == 8 * part.compile_time_size
    most = _MAX_LISTED_ELEMENTS if is_plain else _MAX_LISTED_NARROW_ELEMENTS
    if len(attribute) <= most or _is_splat(attribute):
        return None
    if part == i1 and parts == 1:
        import numpy as np

        return np.packbits(np.frombuffer(data, np.uint8), bitorder="little").tobytes()
    if is_plain or not isinstance(part, IntegerType):
        return data
    return _extended(data, part.compile_time_size, part.bitwidth, _step_bytes(part), False)


def dense_text(attribute: DenseIntOrFPElementsAttr) -> str:
    """`dense<...>`, without the type. The inverse of `dense_attribute`."""
    if stated := hex_bytes(attribute):
        return f'dense<"0x{stated.hex().upper()}">'
    shaped, part, parts = shaped_parts(attribute.type)
    data, step, is_splat = attribute.data.data, part.compile_time_size, _is_splat(attribute)
    data = bytes(data[: step * parts] if is_splat else data)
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
