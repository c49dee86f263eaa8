"""PyTorch's tensors and JAX's arrays, whose states and types DLPack cannot all describe."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rt_types.elements import ELEMENTS
from rt_types.errors import ArgumentError
from rt_types.foreign.memory import array_at

_Refusals = tuple[tuple[Callable[[Any], object], str, str], ...]
"""Each is a test, a message and a remedy. A test may rely on those before it."""


@cache
def dtype_of_torch(dtype: object) -> np.dtype[Any] | None:
    """The names are NumPy's. PyTorch's integers of under 8 bits do not define their bytes."""
    name = str(dtype).removeprefix("torch.")
    if name == "bool":
        return np.dtype(bool)
    return next(
        (e.dtypes[0] for e in ELEMENTS.values() if e.dtype_name == name and e.bits >= 8), None
    )


def _is_recording() -> bool:
    torch = sys.modules["torch"]
    return bool(torch.is_grad_enabled() and not torch.is_inference_mode_enabled())


_TORCH_REFUSALS: _Refusals = (
    (
        lambda t: not t.is_cpu,
        "is on the device '{0.device}', not on the CPU",
        "pass one that has its data there, as .cpu() gives",
    ),
    (
        lambda t: t.requires_grad and _is_recording(),
        "requires a gradient, and autograd cannot record this call",
        "pass .detach() or use torch.no_grad(); for a gradient, make an op with rt.as_torch",
    ),
    (lambda t: t.is_nested, "is nested", "pass each part of .unbind(), or .to_padded_tensor(0)"),
    (lambda t: str(t.layout) != "torch.strided", "has the layout {0.layout}", "pass .to_dense()"),
    (lambda t: t.is_quantized, "is quantized", "pass .dequantize() or .int_repr()"),
    (lambda t: t.is_conj(), "has the conjugate bit set", "pass .resolve_conj()"),
    (lambda t: t.is_neg(), "has the negative bit set", "pass .resolve_neg()"),
    (
        lambda t: dtype_of_torch(t.dtype) is None,
        "has elements of {0.dtype}, which no array can have",
        "convert it with .to(...), or pass its bytes as .view(torch.uint8)",
    ),
    (
        lambda t: t.numel() and not _has_memory(t),
        "has no memory for its elements",
        "pass a plain tensor with its whole storage, from outside any torch.func transform",
    ),
)

_JAX_REFUSALS: _Refusals = (
    (
        lambda a: isinstance(a, sys.modules["jax"].core.Tracer),
        "is a tracer, which has no values yet",
        "call outside jit, grad and vmap, or make an operation with rt.as_jax",
    ),
    (
        lambda a: a.is_deleted(),
        "has been deleted or donated",
        "pass a live one, such as the result of the call that it was donated to",
    ),
    (
        lambda a: len(a.sharding.device_set) > 1,
        "is sharded over several devices",
        "gather it with jax.device_get, or pass the .data of each of its .addressable_shards",
    ),
    (
        lambda a: any(device.platform != "cpu" for device in a.devices()),
        "is on the device '{0.device}', not on the CPU",
        "fetch it with jax.device_get",
    ),
    (
        lambda a: not isinstance(a.dtype, np.dtype),
        "has elements of {0.dtype}, which no array can have",
        "pass jax.random.key_data(...)",
    ),
)


def is_torch(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_jax(value: object) -> bool:
    jax: Any = sys.modules.get("jax")
    return hasattr(jax, "Array") and isinstance(value, jax.Array | jax.core.Tracer)


def from_torch(tensor: Any, lasts: bool) -> NDArray[Any]:
    """A view that holds the storage. DLPack's holds the tensor, and would dangle after `set_`."""
    _check(tensor, "tensor", _TORCH_REFUSALS)
    dtype = dtype_of_torch(tensor.dtype)
    assert dtype is not None
    if lasts:  # The one way to forbid `resize_`, which would free the memory, is `Tensor.numpy`.
        integer = getattr(sys.modules["torch"], f"int{8 * min(dtype.itemsize, 8)}")
        (tensor if tensor.is_complex() else tensor.view(integer)).detach().numpy()
    storage = tensor.untyped_storage()
    return array_at(tensor.data_ptr(), dtype, tensor.shape, tensor.stride(), storage)


def from_jax(array: Any) -> NDArray[Any]:
    """A view that survives deletion and donation. Elements that JAX packs come as a copy."""
    _check(array, "JAX array", _JAX_REFUSALS)
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def is_off_gpu(value: Any) -> bool:
    """Whether it is a framework's array that is not whole on one GPU. Its refusals are the CPU's."""
    if is_jax(value):
        is_whole = not any(applies(value) for applies, _, _ in _JAX_REFUSALS[:3])
        return not (is_whole and all(device.platform == "gpu" for device in value.devices()))
    return is_torch(value) and value.device.type not in ("cuda", "xpu")


def check_on_device(value: object) -> None:
    """The refusals that hold for a tensor wherever it is."""
    if is_torch(value):
        _check(value, "tensor", _TORCH_REFUSALS[1:-1])


def mark_written(value: object) -> None:
    """Tell autograd, which then refuses a gradient that needs the old values."""
    if is_torch(value):
        sys.modules["torch"].autograd.graph.increment_version(value)


def _check(value: object, kind: str, refusals: _Refusals) -> None:
    for applies, message, remedy in refusals:
        if applies(value):
            raise ArgumentError(f"the {kind} {message.format(value)}\nnote: {remedy}")


def _has_memory(tensor: Any) -> bool:
    """A wrapper has no storage of its own, and a storage can be shrunk under its tensor."""
    try:
        storage = tensor.untyped_storage()
        size_bytes = storage.nbytes() if storage.device.type == "cpu" and storage.data_ptr() else 0
    except RuntimeError:
        return False
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return bool((tensor.storage_offset() + last + 1) * tensor.element_size() <= size_bytes)
