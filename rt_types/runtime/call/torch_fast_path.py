"""PyTorch's tensors in a native entry, through DLPack's C exchange API.

That API says nothing of a gradient, a negative bit or a wrapper, so the native code asks PyTorch
too. It is loaded when a call first meets a tensor. If PyTorch is not as expected, Python reads them.
"""

import ctypes
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from operator import indexOf, or_
from typing import Any

from rt_types.abi.targets import find_target
from rt_types.foreign import dlpack
from rt_types.locking import LOCK
from rt_types.native.cpython.objects import DTYPE_TABLE_SIDE
from rt_types.runtime.jit import cpython, support

_PLAIN_KEYS = ("CPU", "ADInplaceOrView", "AutogradCPU", "AutocastCPU")
"""The dispatch keys of a dense tensor on the CPU whose memory holds its values."""
_SEARCHED_WORDS = 24
_PROBE_BYTES = 1237

_kept: list[object] = []
"""What the code points to. It is not empty once a tensor has been met."""


class _Api(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("unused", ctypes.c_void_p * 4),  # The older API, the allocator, and two conversions.
        ("describe", ctypes.c_void_p),
    )


def notice(values: Iterable[object]) -> None:
    """Let later calls read tensors natively, if there is one among these accepted arguments."""
    if _kept or (torch := sys.modules.get("torch")) is None:
        return
    for value in values:
        if type(value) in (torch.Tensor, torch.nn.Parameter):
            _kept.append(torch)
            with LOCK, suppress(AttributeError, RuntimeError, TypeError, ValueError):
                cpython.TENSOR_READER.value = _compiled(torch, value)
            return


def _compiled(torch: Any, probe: Any) -> int | None:
    capsule = torch.Tensor.__dlpack_c_exchange_api__
    api = _Api.from_address(dlpack.capsule_pointer(capsule, b"dlpack_exchange_api"))
    if api.major != 1 or api.minor < 2 or not api.describe:
        return None
    dtypes = _dtypes()
    numbers = _probed_fields(torch, probe) | {"dtypes": ctypes.addressof(dtypes)}
    words = {name: ctypes.c_int64(number) for name, number in numbers.items()}
    objects = {
        "Tensor": torch.Tensor,
        "Parameter": torch.nn.Parameter,
        "requires_grad": sys.intern("requires_grad"),
        "is_grad_enabled": torch.is_grad_enabled,
        "increment_version": torch._C._increment_version,
    }
    _kept.extend([objects, dtypes, words])
    imports = {f"torch.{name}": id(value) for name, value in objects.items()}
    imports |= {f"torch.{name}": ctypes.addressof(word) for name, word in words.items()}
    imports |= {"torch.describe": api.describe, **cpython.imports(find_target())}
    return support.load("cpython.torch_tensors", imports)["py.read_tensor"]


def _probed_fields(torch: Any, probe: Any) -> dict[str, int]:
    """Where a tensor keeps its dispatch keys and its storage, and a storage its memory."""
    storage = torch.UntypedStorage(_PROBE_BYTES, device="cpu")
    plain = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key)) for key in _PLAIN_KEYS)
    return {
        "impl_offset": _offset_of(probe._cdata, id(probe)),
        "keys_offset": _offset_of(torch._C._dispatch_keys(probe).raw_repr(), probe._cdata),
        "storage_offset": _offset_of(probe.untyped_storage()._cdata, probe._cdata),
        "data_offset": _offset_of(storage.data_ptr(), storage._cdata),
        "size_offset": _offset_of(_PROBE_BYTES, storage._cdata),
        "unusual_keys": ~reduce(or_, plain).raw_repr(),
    }


def _offset_of(word: int, address: int) -> int:
    """Where an object first has this word, in bytes. Raises `ValueError` if it has not."""
    return 8 * indexOf((ctypes.c_uint64 * _SEARCHED_WORDS).from_address(address), word)


def _dtypes() -> ctypes.Array[Any]:
    """The dtypes by DLPack's code, and then by their bytes."""
    table: ctypes.Array[Any] = (ctypes.py_object * DTYPE_TABLE_SIDE * DTYPE_TABLE_SIDE)()
    for (code, bits), element in dlpack.elements().items():
        if bits >= 8:
            table[code][bits // 8] = element.dtypes[0]
    return table
