"""Python's numbers to the bytes of a scalar or a vector. Only a float's last digits may be lost."""

import cmath
import math
import numbers
import reprlib
from fractions import Fraction
from typing import Any

import numpy as np

from rt_types.abi.packing import arrays
from rt_types.abi.packing.specs import MemRefSpec, VectorSpec
from rt_types.elements import Element, Kind, find_element
from rt_types.errors import ArgumentError
from rt_types.foreign.views import as_array
from rt_types.layout.algebra.strided import Strided

_ACCEPTED = {Kind.FLOAT: (int, Fraction, float), Kind.COMPLEX: (int, Fraction, float, complex)}


def encode_scalar(value: object, element: Element, who: str) -> bytes:
    if element.name == "bf16" and isinstance(value, element.dtypes[0].type):
        # Denormals-are-zero would lose a subnormal on the way to a float.
        return bytes(value.tobytes())
    is_plain = isinstance(value, int | float | np.generic | np.ndarray)
    array = None if is_plain else as_array(value, who, lasts=False)
    number, kinds = _plain(value if array is None else array), _ACCEPTED.get(element.kind, (int,))
    if not isinstance(number, kinds):
        wanted = "bool" if element.kind is Kind.BOOL else kinds[-1].__name__
        raise ArgumentError(
            f"{who}: expected {wanted} for {element.name}, got {type(value).__name__} {_shown(value)}\n"
            f"note: values are never cast; convert it with {wanted}(...)"
        )
    assert isinstance(number, int | Fraction | float | complex)
    if not isinstance(number, int) or not element.is_integer:
        return _encode_float(number, element, who)
    allowed = element.integer_range
    if number not in allowed:
        raise ArgumentError(
            f"{who}: {_shown(number)} does not fit {element.name}, which holds "
            f"{_shown(allowed[0])} to {_shown(allowed[-1])}\nnote: declare a wider type"
        )
    return (number % (1 << element.bits)).to_bytes(element.size_bytes, "little")


def encode_vector(value: object, type: VectorSpec, who: str) -> bytes:
    """A vector is an array of its shape. Each row is padded to its alignment."""
    memref = MemRefSpec(type.text, type.element, type.storage, Strided.row_major(type.sizes))
    array = arrays.check_array(value, memref, who, lasts=False)
    lanes = (type.sizes or (1,))[-1]
    rows = np.ascontiguousarray(array, arrays.native(array.dtype)).reshape(-1, lanes)
    is_mask = type.element.bits == 1
    data = np.packbits(rows, axis=1, bitorder="little") if is_mask else rows.view(np.uint8)
    padding = type.storage.size_bytes // len(data) - data.shape[1]
    return np.pad(data, ((0, 0), (0, padding))).tobytes()


def decode_scalar(element: Element, data: bytes) -> object:
    if not element.is_integer:
        return float(np.frombuffer(bytes([data[0] % (1 << element.bits)]), element.dtypes[0])[0])
    number = int.from_bytes(data, "little") % (1 << element.bits)
    is_negative = element.kind is not Kind.UNSIGNED and number >> element.bits - 1
    return number - (1 << element.bits) if is_negative else number


def _shown(value: object) -> str:
    if isinstance(value, Fraction):
        value = float(value) if abs(value) < 1e308 else int(value)
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    return str(value) if isinstance(value, int) else reprlib.repr(value)


def _plain(value: object) -> object:
    """The int, fraction, float or complex that `value` is, if it is one."""
    if type(value) is np.ndarray and value.ndim == 0 and value.dtype != object:
        value = value[()]
    if isinstance(value, np.timedelta64):  # NumPy counts it as an integer.
        return None
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real):
        return _real(value)
    if isinstance(value, numbers.Complex):
        with np.errstate(all="ignore"):
            plain = complex(value)
        return plain if plain == value or not cmath.isinf(plain) or plain != plain else value
    if isinstance(value, np.generic) and type(value).__module__ == "ml_dtypes":
        return value.item()
    return value


def _real(value: Any) -> float | Fraction:
    """A number that a float cannot hold, such as a long double, stays exact."""
    if isinstance(value, float | np.float32 | np.float16) or not hasattr(value, "as_integer_ratio"):
        return float(value)
    is_special = value == 0 or value != value or abs(value) == math.inf
    return float(value) if is_special else Fraction(*value.as_integer_ratio())


def _encode_float(number: complex | Fraction, element: Element, who: str) -> bytes:
    if element.kind is Kind.COMPLEX:
        part = find_element(f"f{element.bits // 2}")
        assert part is not None
        return _encode_float(number.real, part, who) + _encode_float(number.imag, part, who)
    real, info = number.real, _float_info(element)
    is_finite = not isinstance(real, float) or math.isfinite(real)
    wide = _rounded(real, info) if is_finite else float(real)
    if element.name == "bf16" and abs(wide) < 2.0**info.minexp:  # Flush-to-zero would lose it.
        steps = int(math.ldexp(abs(wide), info.nmant - info.minexp))
        return (steps | (math.copysign(1, wide) < 0) << 15).to_bytes(2, "little")
    with np.errstate(all="ignore"):
        narrow = np.array(wide).astype(element.dtypes[0])
    if is_finite:
        largest = float(info.max)
        # The floats below 8 bits have no infinity, and would store their largest value in silence.
        fits = math.isfinite(float(narrow)) and (element.bits >= 8 or -largest <= real <= largest)
    else:
        fits = str(float(narrow)) == str(wide)
    if not fits:
        raise ArgumentError(
            f"{who}: {_shown(number)} is out of the range of {element.name}\nnote: declare a wider type"
        )
    return narrow.tobytes()


def _rounded(number: float | Fraction, info: Any) -> float:
    """The nearest number that has the precision of a float type, with ties to even.

    NumPy would round an int to a double first, and ml_dtypes a double to an f32.
    """
    if isinstance(number, float) and issubclass(info.dtype.type, np.floating):
        return number  # NumPy's cast rounds it once.
    try:
        wide = float(number)
        step = Fraction(2) ** (max(math.frexp(wide)[1] - 1, int(info.minexp)) - int(info.nmant))
        # What rounds to zero is left to the cast, which knows whether the type has a negative one.
        return wide if info.bits == 64 else float(round(Fraction(number) / step) * step) or wide
    except OverflowError:
        return math.inf


def _float_info(element: Element) -> Any:
    if np.issubdtype(element.dtypes[0], np.floating):
        return np.finfo(element.dtypes[0])
    import ml_dtypes

    return ml_dtypes.finfo(element.dtypes[0])
