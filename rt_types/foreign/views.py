"""The one conversion from a foreign value to an array that views it, and keeps it alive."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rt_types.errors import ArgumentError, Error
from rt_types.foreign import dlpack, frameworks
from rt_types.foreign.memory import Described


def as_array(
    value: object, who: str, lasts: bool = True, as_bytes: bool = False
) -> NDArray[Any] | None:
    """A view of `value`, or None if it exposes no memory, as a list does not.

    `lasts` is whether the view may outlive the call.
    With `as_bytes`, the elements of a contiguous buffer need not be of a type that NumPy knows.
    """
    if isinstance(value, np.ndarray):
        return value
    with explaining(value, who):
        if frameworks.is_torch(value):
            return frameworks.from_torch(value, lasts)
        if frameworks.is_jax(value):
            return frameworks.from_jax(value)
        if is_consumed(value):
            return dlpack.consume(value)
        return _from_buffer(value, as_bytes)


@contextmanager
def explaining(value: object, who: str) -> Iterator[None]:
    """Names the argument in whatever goes wrong while `value` is asked for its memory."""
    try:
        yield
    except Error as error:
        raise ArgumentError(f"{who}: {error}") from None
    except Exception as error:  # The producer's code may raise anything.
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise ArgumentError(
            f"{who}: cannot view the memory of this {type(value).__name__}: {reason}\n"
            "note: pass a plain, dense array of numbers in the CPU's memory"
        ) from error


def is_consumed(value: object) -> bool:
    """Whether it comes through a DLPack capsule, and so should be converted only once."""
    is_producer = hasattr(value, "__dlpack__") or dlpack.is_capsule(value)
    return is_producer and not (frameworks.is_torch(value) or frameworks.is_jax(value))


def _from_buffer(value: Any, as_bytes: bool) -> NDArray[Any] | None:
    """An array of a memoryview holds a buffer export, so `value` can be neither resized nor closed."""
    if isinstance(value, np.generic) and not as_bytes:  # A NumPy scalar is immutable.
        return None
    try:
        view = memoryview(value)
    except TypeError:
        return _from_interface(value)
    if as_bytes and view.c_contiguous and "O" not in view.format:
        return np.frombuffer(view, np.uint8)
    return np.asarray(view)


def _from_interface(value: object) -> NDArray[Any] | None:
    if (interface := getattr(value, "__array_interface__", None)) is None:
        if hasattr(value, "__cuda_array_interface__"):
            raise dlpack.wrong_device("CUDA")
        return None
    if interface.get("mask") is not None:
        raise ArgumentError("the array has a mask, which would be lost\nnote: fill it in first")
    if not isinstance(data := interface.get("data"), tuple):
        interface = interface | {"data": np.frombuffer(memoryview(data), np.uint8)}
    return np.asarray(Described(interface, value))


def cast_remedy(value: object, dtype: np.dtype[Any]) -> str:
    """How to give `value` another element type."""
    if frameworks.is_torch(value):
        return f"convert with .to(torch.{dtype})"
    if hasattr(value, "astype"):
        return f"convert with .astype('{dtype}')"
    return f"convert it, or view its bytes with np.frombuffer(..., '{dtype}')"


def writable_remedy(value: object) -> str:
    if frameworks.is_jax(value):
        return "a JAX array never changes; pass the copy np.array(...), or return a result"
    return "pass a writable one, such as a copy"
