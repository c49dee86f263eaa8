import ctypes
import struct

import numpy as np
import pytest
import upstream
from kernels import ANY, counting, doubling, refused, same

import rt_types as rt
from rt_types.abi import pack_memref, unpack_memref, view_memref
from rt_types.abi.targets import TARGETS


@pytest.mark.parametrize(
    ("target", "index_bits", "format"),
    [
        ("x86_64", 64, "<QQ5q"),
        ("x86_64", 32, "<QQ5i4x"),
        ("i686", 64, "<II5q"),
        ("wasm32", 32, "<II5i"),
    ],
)
def test_the_bytes(target, index_bits, format):
    packed = pack_memref(
        counting(4, 6)[::-1, ::2], ANY, target=target, index_bits=index_bits, address=0x8000
    )
    assert packed.slots == (0x8000, 0x8000, 0, 4, 3, -6, 2)
    assert packed.data == struct.pack(format, *packed.slots)


@pytest.mark.parametrize("index_bits", [32, 64])
@pytest.mark.parametrize("target", [target.triple for target in TARGETS])
@pytest.mark.parametrize(
    "type", [ANY, "memref<*xf32>", "memref<3x4xf32, strided<[2, -6], offset: 2000>>"]
)
def test_there_and_back(type, target, index_bits):
    whole, options = counting(4, 6), {"target": target, "index_bits": index_bits}
    view = whole[::-1, ::2].T
    packed = pack_memref(view, type, address=0x1000 + 18 * 4, descriptor_address=0x2000, **options)
    for form in packed, packed.data, packed.slots:
        descriptor = unpack_memref(form, type, ranked_data=packed.ranked_data, **options)
        same(view_memref(descriptor, type, memory=whole, address=0x1000, **options), view)


def test_in_this_process():
    x = counting(2, 3, 4).T
    packed = pack_memref(x, "memref<*xf32>")
    assert (
        view_memref(
            unpack_memref(packed.data, "memref<*xf32>"), "memref<*xf32>"
        ).__array_interface__
        == x.__array_interface__
    )


def test_upstream_reads_what_we_pack(tmp_path):
    library = ctypes.CDLL(str(upstream.build(doubling(ANY), tmp_path / "k.so", wrappers=True)))
    x, a, b = counting(4, 3).T, np.zeros((3, 4), np.float32), np.zeros((3, 4), np.float32)
    library._mlir_ciface_f(pack_memref(x, ANY).data, pack_memref(a, ANY).data)
    library.f(*map(ctypes.c_int64, pack_memref(x, ANY).slots + pack_memref(b[::-1], ANY).slots))
    same([a, b[::-1]], [2 * x] * 2)


def test_what_does_not_fit_is_refused():
    x, type = counting(2), "memref<?xf32, strided<[?]>>"
    for array, words in (
        (np.broadcast_to(x[0], 2**31), "size on axis 0"),
        (np.lib.stride_tricks.as_strided(x, [3], [2**32]), "furthest"),
    ):
        with refused(rt.ArgumentError, words, "32 bits"):
            pack_memref(array, type, index_bits=32)
    with refused(rt.ArgumentError, "address="):
        pack_memref(x, type, target="armv7", address=2**32 - 4)
    with refused(rt.ArgumentError, "stride"):
        pack_memref(counting(4)[::2], "memref<?xf32>")
    with refused(rt.ArgumentError, "sizes[0]", "i32"):
        unpack_memref([0, 0, 0, 2**31, 1], type, index_bits=32)
    with refused(rt.ArgumentError, "40 bytes, not 32"):
        unpack_memref(bytes(32), type)
    with refused(rt.ArgumentError, "ranked_data"):
        unpack_memref([1, 0x1000], "memref<*xf32>", target="wasm32")
    with refused(rt.ArgumentError, "memory"):
        view_memref(unpack_memref([0, 0, 0, 3, 1], type), type, memory=bytes(8))
    with refused(rt.ArgumentError, "stride on axis 0 is 5"):
        unpack_memref([16, 16, 0, 6, 5], "memref<?xf32>")
