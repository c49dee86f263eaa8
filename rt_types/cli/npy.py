"""`.npy` files. The format has no name for the types of ml_dtypes, so it holds them as raw bytes."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rt_types.abi.packing.stored import NDArray
from rt_types.elements import Element
from rt_types.errors import ArgumentError, Error
from rt_types.files import bytes_left, read_into, replacing

_USER_DEFINED = 2  # What `dtype.isbuiltin` says of ml_dtypes.
_ONE_BYTE_FLOAT, _ONE_BYTE = b"{'descr': '<f1'", b"{'descr': '|V1'"
_MAX_HEADER_BYTES = 10_000  # As in np.load.


def load(
    path: str, element: Element | None, check: Callable[[NDArray], object], prefix: str = ""
) -> NDArray:
    """The array in a file. Plain bytes are read as `element`, if the format cannot name that.

    `check` may refuse the array before its data is read: it gets one with that dtype and shape.
    """
    try:
        with open(path, "rb") as file:
            shape, is_column_major, dtype = _header(file)
            stand_in = np.broadcast_to(np.empty((), _named(dtype, element)), shape)
            _check_size(bytes_left(file), stand_in.nbytes)
            check(stand_in)
            memory = np.empty(stand_in.nbytes, np.uint8)
            _check_size(read_into(memory.data, file), len(memory))
            return np.ndarray(shape, stand_in.dtype, memory, order="F" if is_column_major else "C")
    except Error:
        raise
    except OSError as error:
        raise ArgumentError(f"{prefix}cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise ArgumentError(f"{prefix}there is no memory for the array in {path}") from None
    except Exception as error:  # NumPy's tokenizer may raise anything on a damaged header.
        raise ArgumentError(
            f"{prefix}{path} is not a .npy file of numbers: {error}\nnote: write it with np.save"
        ) from None


def _header(file: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """NumPy would read a header of any length before it refuses a long one."""
    if (version := np.lib.format.read_magic(file)) not in ((1, 0), (2, 0), (3, 0)):
        raise ValueError(f"its format has the unknown version {version}")
    size_bytes = int.from_bytes(file.read(2 if version == (1, 0) else 4), "little")
    if size_bytes > _MAX_HEADER_BYTES:
        raise ValueError(f"its header claims {size_bytes} bytes")
    # `np.save` gives float8_e5m2 a name that NumPy cannot read back. It becomes plain bytes.
    text = file.read(size_bytes).replace(_ONE_BYTE_FLOAT, _ONE_BYTE, 1)
    header = np.lib.format.read_array_header_2_0(BytesIO(size_bytes.to_bytes(4, "little") + text))
    if header[2].hasobject:
        raise ValueError("it holds Python objects")
    return header


def _named(stated: np.dtype[Any], element: Element | None) -> np.dtype[Any]:
    for dtype in element.dtypes if element else ():
        if dtype.isbuiltin == _USER_DEFINED and stated == np.dtype(f"V{dtype.itemsize}"):
            return dtype
    return stated


def _check_size(found_bytes: int | None, needed_bytes: int) -> None:
    if found_bytes is not None and found_bytes < needed_bytes:
        raise ValueError(f"its header promises {needed_bytes} bytes, and {found_bytes} follow")


def save(path: Path, array: NDArray) -> None:
    if array.dtype.isbuiltin == _USER_DEFINED:
        array = array.view(f"V{array.itemsize}")
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.save(file, array, allow_pickle=False)
