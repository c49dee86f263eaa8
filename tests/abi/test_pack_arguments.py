import ctypes
import gc
import struct
import weakref

import numpy as np
import pytest
import upstream

import rt_types as rt
from rt_types.abi import pack_arguments, pack_memref
from rt_types.foreign import dlpack

FAR = 0x7F00_0000_0000  # Nothing is mapped here, so a read would crash the test.


class Cuda:
    def __init__(self, shape=(4, 8), strides=None, typestr="<f4", address=FAR, **more):
        self.__cuda_array_interface__ = dict(shape=shape, strides=strides, typestr=typestr, data=(address, False), version=3, **more)  # fmt: skip


class Dlpack:
    """NumPy's capsule of a view, moved to a device."""

    def __init__(self, like, device=2):
        self.like, self.device = like, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, **keywords):
        capsule = self.like.__dlpack__()
        tensor = dlpack.managed_in(capsule).tensor
        tensor.data, tensor.offset_bytes, tensor.device = FAR - 64, 64, self.device
        return capsule


TRANSPOSED = np.zeros((8, 4), np.float32).T
STRIDED = "memref<?x?xf32, strided<[?, ?]>>"


@pytest.mark.parametrize(
    "array", [Cuda(strides=(4, 16)), Dlpack(TRANSPOSED), Dlpack(TRANSPOSED, 10)]
)
def test_an_array_on_a_device(array):
    packed = pack_arguments(f"(i8, {STRIDED}, f16) -> ()", [-2, array, 1.5], target="nvptx64", index_bits=32)  # fmt: skip
    assert packed.slots == (-2, FAR, FAR, 0, 4, 8, 1, 4, 1.5)
    assert packed.data == struct.pack("<b7x2q5ie", *packed.slots)
    sizes = [1, 8, 8, 4, 4, 4, 4, 4, 2]
    pointed = [ctypes.string_at(*pair) for pair in zip(packed.pointers, sizes, strict=True)]
    assert b"".join(pointed) == struct.pack("<b2q5ie", *packed.slots)
    assert pack_memref(array, STRIDED).slots == (FAR, FAR, 0, 4, 8, 1, 4)
    assert pack_memref(array.__dlpack__() if isinstance(array, Dlpack) else array, STRIDED).slots[1] == FAR  # fmt: skip


@pytest.mark.parametrize(
    ("type", "value", "words"),
    [
        ("memref<4x8xf32>", Cuda(strides=(4, 16)), "stride of 32 bytes on axis 0, got 4"),
        ("memref<4x8xf32>", Dlpack(TRANSPOSED), "stride of 32 bytes on axis 0, got 4"),
        ("memref<4x8xf32, #rt.layout<{1,0:T(2,2)}>>", Cuda(), "pack_memref"),
        ("memref<4x9xf32>", Cuda(), "expected size 9"),
        ("memref<4x8xf64>", Cuda(), "got float32"),
        ("memref<4x8xf32>", Cuda(typestr=">f4"), "byte order"),
        ("memref<4x8xf32>", Cuda(address=FAR + 2), "aligned to 4"),
        ("memref<4x8xf32>", Cuda(address=0), "no array has"),
        ("memref<4x8xf32>", Cuda(strides=(4,)), "no array has"),
        ("memref<4x8xf32>", Cuda(typestr="what"), "cannot view"),
        ("memref<4x8xf32>", Cuda(mask=1), "mask"),
        ("memref<4x8xf32>", Dlpack(TRANSPOSED, 8), "Metal"),
        ("memref<4x8xf32, 3>", Cuda(), "does not fit the pointers"),
        ("memref<?xi8>", Cuda((2**31,), typestr="|i1"), "32 bits"),
        ("!llvm.ptr", Cuda(strides=(4, 16)), "a pointer has no strides"),
        ("memref<4x8xf32, 7>", Cuda(), "buffer resource"),
        ("!llvm.ptr<3>", 2**32, "does not fit"),
        ("i8", 256, "does not fit i8"),
        ("i32", 1.5, "never cast"),
        ("vector<4xf32>", [1, 2], "expected size 4"),
        ("tuple<i8, i8>", (1,), "a tuple of 2"),
        ("!llvm.struct<(i8, i8)>", (1, "a"), "member 1"),
    ],
)
def test_refusals(type, value, words):
    with pytest.raises(rt.ArgumentError, match=words):
        pack_arguments(f"({type}) -> ()", [value], target="amdgcn", index_bits=32)


def test_other_values():
    types = "i1, !llvm.ptr, !llvm.ptr<3>, vector<3xi16>, complex<f32>, !llvm.struct<packed (i8, array<2 x i16>)>, !my.pair"
    values = [True, Cuda(), None, [1, 2, 3], 1 + 2j, (7, [8, 9]), (5, Cuda((2,)))]
    packed = pack_arguments(f"({types}) -> ()", values, "bare-ptr", "amdgcn", conversions=[lambda _: ("i8", "memref<2xf32>")])  # fmt: skip
    assert packed.data == struct.pack(
        "<?7xqi4x3h2x2fb2hb2xq", 1, FAR, 0, 1, 2, 3, 1, 2, 7, 8, 9, 5, FAR
    )
    with pytest.raises(rt.ArgumentError, match="expected 2 arguments"):
        pack_arguments("(i8, i8) -> ()", [1])


def test_the_pointers_keep_the_arrays_alive():
    array = Cuda()
    alive, pointers = (
        weakref.ref(array),
        pack_arguments("(memref<4x8xf32>) -> ()", [array]).pointers,
    )
    del array
    gc.collect()
    assert alive() and ctypes.c_int64.from_address(pointers[1]).value == FAR


def test_descriptors_for_another_machine():
    arguments = "(memref<*xf32>, memref<2xf32>) -> (i8, f64)", [Cuda((3,), address=64), pack_memref(np.zeros(2, "f"), "memref<2xf32>", target="armv7", index_bits=32, address=128)], "c-interface", "armv7", 32  # fmt: skip
    packed = pack_arguments(*arguments, address=0x1000)
    assert packed.slots == (0x1000, 0x1030, 0x1040)
    assert bytes(packed.memory) == struct.pack("<16x5i12x2i8x5i", 64, 64, 0, 3, 1, 1, 0x1010, 128, 128, 0, 2, 1)  # fmt: skip
    with pytest.raises(rt.ArgumentError, match="address="):
        pack_arguments(*arguments)


SOURCE = """func.func @f(%x: memref<?x?xf32, strided<[?, ?]>>, %i: index, %j: index) -> (f32, index) {
  %v = memref.load %x[%i, %j] : memref<?x?xf32, strided<[?, ?]>>
  return %v, %j : f32, index
}"""


@pytest.mark.parametrize("convention", ["c-interface", "xla"])
def test_a_real_call(convention, command, tmp_path):
    x = np.arange(12, dtype=np.float32).reshape(3, 4).T
    packed = pack_arguments(f"({STRIDED}, index, index) -> (f32, index)", [x, 3, 1], convention)
    if convention == "xla":
        command("build", "-", "-o", "f.so", "--convention", "xla", input=SOURCE)
        ctypes.CDLL(tmp_path / "f.so").f(packed.pointers)
    else:
        library = ctypes.CDLL(upstream.build(SOURCE, tmp_path / "f.so", wrappers=True))
        library._mlir_ciface_f(*map(ctypes.c_int64, packed.slots))
    assert struct.unpack_from("<f4xq", packed.memory) == (x[3, 1], 1)


def test_addresses_of_numpy_and_ctypes():
    packed = pack_arguments("(!llvm.ptr, memref<*xf32>) -> ()", [ctypes.c_uint64(FAR), Cuda()], address=np.uint32(4096))  # fmt: skip
    assert packed.slots == (FAR, 2, 4096)


@pytest.mark.parametrize("type", ["memref<4x8xf32>", "memref<*xf32>"])
def test_a_packed_memref_keeps_its_element_type(type):
    with pytest.raises(rt.ArgumentError, match="got float32"):
        pack_arguments(f"({type.replace('f32', 'f64')}) -> ()", [pack_memref(Cuda(), type)])
