"""Arrays from DLPack producers, buffers and array interfaces, and back through DLPack."""

import array
import ctypes
import gc
import mmap
import struct
import weakref
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from kernels import ANY, compiled, counting, doubling, identity, in_fresh_python, refused, same

import rt_types as rt
from rt_types.abi import pack_memref
from rt_types.foreign.dlpack import capsule_pointer
from rt_types.runtime.jit import capsules

new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


class Producer:
    """Lays out the structures of dlpack.h by hand, and counts the calls of its deleter."""

    def __init__(
        self, memory, shape, strides=None, *, offset=0, flags=0, major=1, device=1, type=(2, 32, 1)
    ):
        self.memory, self.deletions, self.major = memory, 0, major
        self.axes = [np.array(x, np.int64) for x in (shape, strides or ())]
        self.deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.delete)
        deleter = ctypes.cast(self.deleter, ctypes.c_void_p).value
        axes = self.axes[0].ctypes.data, self.axes[1].ctypes.data if strides else 0
        tensor = struct.pack(
            "PiiiBBHPPQ", memory.ctypes.data, device, 0, len(shape), *type, *axes, offset
        )
        self.managed = ctypes.create_string_buffer(
            struct.pack("IIPPQ", major, 0, 0, deleter, flags) + tensor
            if major
            else tensor + struct.pack("PP", 0, deleter)
        )

    def delete(self, address):
        self.deletions += address == ctypes.addressof(self.managed)

    def __dlpack__(self, **options):
        if options and not self.major:
            raise TypeError("unexpected keyword")
        return new_capsule(self.managed, b"dltensor_versioned" if self.major else b"dltensor", None)


@pytest.fixture(scope="module")
def echo():
    return compiled(identity(ANY))


@pytest.fixture(scope="module")
def double():
    return compiled(doubling("memref<?x?xf32>"))


@pytest.mark.parametrize("major", [0, 1])
@pytest.mark.parametrize("strides", [None, (1, 2)])
def test_a_capsule_is_viewed_and_deleted_once(echo, major, strides):
    memory = counting(8)
    producer = Producer(memory, (2, 3), strides, offset=8, major=major)
    view = echo(producer)
    same(view, memory[2:].reshape((2, 3), order="F" if strides else "C"))
    assert np.shares_memory(view, memory) and view.flags.writeable and producer.deletions == 0
    del view
    assert producer.deletions == 1


@pytest.mark.parametrize("strides", [None, (1, 2)], ids=["in place", "copied"])
def test_a_producer_is_written_through_one_capsule(double, strides):
    memory = np.zeros(6, np.float32)
    producer = Producer(memory, (2, 3), strides)
    double(dst=producer, src=counting(2, 3))
    same(memory, 2 * counting(2, 3).ravel("F" if strides else "C"))
    assert producer.deletions == 1


@pytest.mark.parametrize("flags", [1, 2], ids=["read-only", "copied"])
def test_flags_forbid_writing(echo, double, flags):
    assert not echo(Producer(counting(6), (2, 3), flags=flags)).flags.writeable
    with refused(rt.ArgumentError, "'dst'", "read-only"):
        double(counting(2, 3), Producer(counting(6), (2, 3), flags=flags))


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"device": 2}, "CUDA"),
        ({"major": 2}, "version"),
        ({"type": (2, 32, 4)}, "4 lanes"),
        ({"type": (0, 4, 1)}, "4 bits"),
        ({"type": (4, 16, 1)}, "bfloat16"),
    ],
)
def test_a_refused_capsule_is_deleted_once(echo, options, word):
    producer = Producer(counting(24), (2, 3), **options)
    with refused(rt.ArgumentError, "'x'", word, "note:"):
        echo(producer)
    gc.collect()
    assert producer.deletions == 1


def test_a_bare_capsule_serves_once(echo):
    capsule = counting(2, 3).__dlpack__()
    same(echo(capsule), counting(2, 3))
    with refused(rt.ArgumentError, "used only once"):
        echo(capsule)


@pytest.mark.parametrize(
    ("value", "word"),
    [
        ([[1.0]], "got list"),
        (SimpleNamespace(__dlpack__=None, __dlpack_device__=lambda: (10, 0)), "ROCm"),
        (SimpleNamespace(__cuda_array_interface__={}), "CUDA"),
        (SimpleNamespace(__dlpack__=lambda **_: 1 / 0), "division by zero"),
        (SimpleNamespace(__dlpack__=lambda **_: 3), "capsule"),
        (SimpleNamespace(__array_interface__={"mask": 1}), "mask"),
        (bytearray(8), "np.frombuffer"),
    ],
)
def test_what_cannot_be_viewed_is_refused(echo, value, word):
    with refused(rt.ArgumentError, "'x'", word, "note:"):
        echo(value)


def test_buffers_are_written_in_place(double):
    x = counting(2, 3)
    for out in (
        (ctypes.c_float * 3 * 2)(),
        (ctypes.c_float.__ctype_be__ * 3 * 2)(),
        memoryview(bytearray(24)).cast("f", (2, 3)),
        memoryview(np.zeros((3, 2), np.float32).T),
    ):
        double(x, out)
        same(np.asarray(out), 2 * x)


def test_a_viewed_buffer_cannot_be_resized_or_closed():
    echo = compiled(identity("memref<?xi8>"))
    for data, change in (
        (bytearray(b"abc"), bytearray.clear),
        (array.array("b", b"abc"), array.array.pop),
        (mmap.mmap(-1, 3), mmap.mmap.close),
    ):
        view = echo(data)
        view[0] = 7
        assert data[0] == 7
        with pytest.raises(BufferError):
            change(data)
        del view
        change(data)
    assert echo(b"abc").tolist() == [97, 98, 99] and not echo(b"abc").flags.writeable


def test_an_array_interface_is_kept_alive(echo):
    class Image:
        def __init__(self):
            self.pixels = counting(2, 3)
            self.__array_interface__ = self.pixels.__array_interface__

    image = Image()
    view, alive = echo(image), weakref.ref(image)
    assert np.shares_memory(view, image.pixels)
    del image
    assert alive() is not None
    del view
    assert alive() is None
    interface = {"version": 3, "typestr": "<f4", "shape": (1, 2), "offset": 4}
    data = counting(3).tobytes()
    same(echo(SimpleNamespace(__array_interface__=interface | {"data": data})), [[2, 3]])


def test_every_door_takes_a_producer():
    x, out = counting(2, 3), np.zeros(6, np.float32)
    target = Producer(out, (2, 3), (1, 2))
    assert rt.relayout(Producer(x, (2, 3)), "{0,1}", out=target) is target
    same(out, x.T.ravel())
    same(np.asarray(rt.Buffer.from_storage("f32[3,2]", Producer(x, (6,)))), x.reshape(3, 2))
    assert pack_memref(Producer(x, (2, 3)), "memref<2x3xf32>").slots[1] == x.ctypes.data


needs_versioned_numpy = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy asks for a legacy capsule"
)


@needs_versioned_numpy
def test_a_strided_buffer_is_a_producer():
    buffer = rt.relayout(counting(2, 3), "{0,1}")
    view, memory = np.from_dlpack(buffer), weakref.ref(buffer.storage.base)
    assert np.shares_memory(view, buffer.storage)
    assert not np.shares_memory(np.from_dlpack(buffer, copy=True), buffer.storage)
    del buffer
    same(view, counting(2, 3))
    assert memory() is not None
    del view
    assert memory() is None


@needs_versioned_numpy
def test_a_read_only_buffer_stays_so(echo):
    buffer = rt.Buffer.from_storage("f32[1,2]", bytes(8))
    view = np.from_dlpack(buffer)
    assert np.shares_memory(view, buffer.storage) and not view.flags.writeable
    assert not np.shares_memory(echo(buffer.__dlpack__()), buffer.storage)
    with refused(BufferError, "read-only"):
        buffer.__dlpack__(copy=False)


@pytest.mark.parametrize("is_writable", [False, True])
def test_the_read_only_flag_does_not_need_a_new_numpy(echo, monkeypatch, is_writable):
    monkeypatch.setattr(capsules, "_HAS_VERSIONED_CAPSULES", False)
    x = counting(4, 6).copy()
    x.flags.writeable = is_writable
    memory, producer = weakref.ref(x), rt.as_dlpack(x[1:, ::2])
    unused = producer.__dlpack__(max_version=(1, 0), copy=False)
    pointer = capsule_pointer(unused, b"dltensor_versioned")
    major, flags = struct.unpack("I20xQ", ctypes.string_at(pointer, 32))
    assert (major, flags) == (1, not is_writable)
    view = echo(producer)
    assert np.shares_memory(view, x) and view.flags.writeable == is_writable
    del x, producer
    same(view, counting(4, 6)[1:, ::2])
    del view
    assert memory() is not None
    del unused
    assert memory() is None


def test_what_dlpack_cannot_say_is_refused():
    with refused(BufferError, "T(2,2)", "np.asarray"):
        np.from_dlpack(rt.Buffer("f32[3,5]{1,0:T(2,2)}"))
    with refused(rt.Error, "int4"):
        np.from_dlpack(rt.as_dlpack(np.zeros(2, ml_dtypes.int4)))
    with refused(BufferError, "CPU"):
        rt.Buffer("f32[3]").__dlpack__(dl_device=(2, 0))
    with refused(rt.ArgumentError, "list"):
        rt.as_dlpack([1])


def test_no_framework_is_imported():
    code = f"""
    import sys, rt_types as rt
    rt.compile("{identity("memref<?xi8>")}").f(b"abc")
    print("torch" in sys.modules, "jax" in sys.modules)"""
    assert in_fresh_python(code) == "False False"
