"""The one table of element types: their names in MLIR, XLA, NumPy and C, and their storage."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np


class Kind(Enum):
    BOOL = auto()
    SIGNLESS = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    INDEX = auto()
    FLOAT = auto()
    COMPLEX = auto()


@dataclass(frozen=True, slots=True)
class Element:
    """One element type. A name is None where that system has no such type.

    Sizes and alignments are those of a 64-bit host; `abi.targets` knows where others differ.
    """

    name: str
    kind: Kind
    bits: int
    xla_name: str | None
    dtype_name: str | None
    c_type: str | None
    size_bytes: int
    align_bytes: int

    @property
    def is_integer(self) -> bool:
        return self.kind not in (Kind.FLOAT, Kind.COMPLEX)

    @property
    def integer_range(self) -> range:
        """The values that an integer takes: for a signless one, both signed and unsigned."""
        half = 1 << self.bits - 1
        low = 0 if self.kind in (Kind.BOOL, Kind.UNSIGNED) else -half
        return range(low, half if self.kind in (Kind.SIGNED, Kind.INDEX) else 2 * half)

    @property
    def dtypes(self) -> tuple[np.dtype[Any], ...]:
        """The dtypes of arrays that hold this type. Results have the first."""
        if self.dtype_name is None:
            return ()
        if self.kind in (Kind.SIGNLESS, Kind.INDEX):
            return *_dtypes(self.dtype_name), *_dtypes("u" + self.dtype_name)
        return _dtypes(self.dtype_name)


def _dtypes(name: str) -> tuple[np.dtype[Any], ...]:
    """The dtype of this name, or none if the installed ml_dtypes is older than it."""
    import numpy as np  # Only calls need NumPy, and type queries should start quickly.

    if hasattr(np, name):
        return (np.dtype(name),)
    import ml_dtypes

    return (np.dtype(getattr(ml_dtypes, name)),) if hasattr(ml_dtypes, name) else ()


_INTEGER_KINDS = {"i": Kind.SIGNLESS, "si": Kind.SIGNED, "ui": Kind.UNSIGNED}


def _integer(prefix: str, bits: int) -> Element:
    xla, word = ("u", "uint") if prefix == "ui" else ("s", "int")
    needed_bytes = -(-bits // 8)
    align_bytes = min(1 << (needed_bytes - 1).bit_length(), 16)
    has_array = bits in (2, 4, 8, 16, 32, 64)
    return Element(
        name=f"{prefix}{bits}",
        kind=_INTEGER_KINDS[prefix],
        bits=bits,
        xla_name=f"{xla}{bits}" if has_array else None,
        dtype_name=f"{word}{bits}" if has_array else None,
        c_type=f"{word}{bits}_t" if has_array and bits >= 8 else None,
        size_bytes=needed_bytes + -needed_bytes % align_bytes,
        align_bytes=align_bytes,
    )


def _small_float(name: str) -> Element:
    """A float of at most 8 bits, whose XLA and ml_dtypes names follow from MLIR's."""
    bits, fields = int(name[1]), name[2:].lower()
    return Element(name, Kind.FLOAT, bits, name.lower(), f"float{bits}_{fields}", None, 1, 1)


_SMALL_FLOATS = (
    "f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "f8E3M4", "f8E4M3", "f8E4M3FN", "f8E4M3FNUZ",
    "f8E4M3B11FNUZ", "f8E5M2", "f8E5M2FNUZ", "f8E8M0FNU",
)  # fmt: skip

ELEMENTS = {
    element.name: element
    for element in (
        Element("i1", Kind.BOOL, 1, "pred", "bool_", "bool", 1, 1),
        *(_integer(prefix, bits) for prefix in _INTEGER_KINDS for bits in (2, 4, 8, 16, 32, 64)),
        Element("index", Kind.INDEX, 64, "s64", "int64", "int64_t", 8, 8),
        *map(_small_float, _SMALL_FLOATS),
        Element("f16", Kind.FLOAT, 16, "f16", "float16", "_Float16", 2, 2),
        Element("bf16", Kind.FLOAT, 16, "bf16", "bfloat16", "__bf16", 2, 2),
        Element("f32", Kind.FLOAT, 32, "f32", "float32", "float", 4, 4),
        Element("f64", Kind.FLOAT, 64, "f64", "float64", "double", 8, 8),
        Element("complex<f32>", Kind.COMPLEX, 64, "c64", "complex64", "float _Complex", 8, 4),
        Element("complex<f64>", Kind.COMPLEX, 128, "c128", "complex128", "double _Complex", 16, 8),
    )
}

_INDEX_32 = Element("index", Kind.INDEX, 32, "s32", "int32", "int32_t", 4, 4)


def find_element(name: str, index_bits: int = 64) -> Element | None:
    """The element type that MLIR calls `name`. Integers may have any positive width."""
    if name == "index" and index_bits == 32:
        return _INDEX_32
    if name in ELEMENTS:
        return ELEMENTS[name]
    match = re.fullmatch(r"([su]?i)([1-9][0-9]*)", name)
    return _integer(match[1], int(match[2])) if match else None


XLA_ELEMENTS = {
    element.xla_name: element
    for element in (
        *(e for e in ELEMENTS.values() if e.kind not in (Kind.SIGNED, Kind.INDEX)),
        Element("si1", Kind.SIGNED, 1, "s1", "int1", None, 1, 1),
        Element("ui1", Kind.UNSIGNED, 1, "u1", "uint1", None, 1, 1),
        _small_float("f8E5M3FNU"),  # MLIR has no such type.
    )
    if element.xla_name
}


def find_xla_element(name: str) -> Element | None:
    """The element type that XLA calls `name`. Its `sN` is the signless `iN`, except for `s1`."""
    return XLA_ELEMENTS.get(name)


def element_for_dtype(dtype: np.dtype[Any]) -> Element | None:
    """The element type of arrays of `dtype`, in either byte order. A signed one is signless."""
    name = "bool_" if dtype.name == "bool" else dtype.name
    return next((e for e in XLA_ELEMENTS.values() if e.dtype_name == name), None)
