"""Kernels and checks that several tests share."""

import ctypes
import platform
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

import rt_types as rt
from rt_types.compiler import cache
from rt_types.native.dsl import program
from rt_types.runtime.jit import support

PATIENCE = 300
"""The seconds after which a wait counts as a hang, even on a loaded machine."""

ANY = "memref<?x?xf32, strided<[?, ?], offset: ?>>"


def compiled(source, **options):
    return rt.compile(source, **options)["f"]


def doubling(src, dst=None):
    """dst = 2 * src, for two matrix types."""
    dst = dst or src
    return f"""
    func.func @f(%src: {src}, %dst: {dst}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %m = memref.dim %dst, %c0 : {dst}
      %n = memref.dim %dst, %c1 : {dst}
      scf.for %i = %c0 to %m step %c1 {{
        scf.for %j = %c0 to %n step %c1 {{
          %v = memref.load %src[%i, %j] : {src}
          %w = arith.addf %v, %v : f32
          memref.store %w, %dst[%i, %j] : {dst}
        }}
      }}
      return
    }}"""


def identity(type):
    return f"func.func @f(%x: {type}) -> ({type}) {{ return %x : {type} }}"


def elementwise(body, inputs, outputs, name="f"):
    """A loop that applies `body`, which turns %a, %b, %c into %r0, %r1, to arrays of these types."""
    arguments = [f"%in{i}: memref<?x{t}>" for i, t in enumerate(inputs)]
    arguments += [f"%out{i}: memref<?x{t}>" for i, t in enumerate(outputs)]
    loads = [f"%{'abc'[i]} = memref.load %in{i}[%i] : memref<?x{t}>" for i, t in enumerate(inputs)]
    stores = [f"memref.store %r{i}, %out{i}[%i] : memref<?x{t}>" for i, t in enumerate(outputs)]
    lines = "\n".join([*loads, body, *stores])
    return f"""
    func.func @{name}({", ".join(arguments)}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.dim %in0, %c0 : memref<?x{inputs[0]}>
      scf.for %i = %c0 to %n step %c1 {{
        {lines}
      }}
      return
    }}"""


def counting(*shape, dtype=np.float32):
    """An array in which no two elements are equal."""
    return np.arange(1, np.prod(shape, dtype=int) + 1).astype(dtype).reshape(shape)


def has_dtype(value):
    return any(map(has_dtype, value)) if type(value) in (list, tuple) else hasattr(value, "dtype")


def same(actual, expected):
    """Asserts equal shapes, element types and values. Byte order is no part of an element type.

    Python's numbers have no width, so they state only a kind: a bool must meet a bool, a float a
    float or a complex number, and an int any number.
    """
    found, wanted = np.asarray(actual), np.asarray(expected)
    assert found.shape == wanted.shape
    assert not found.dtype.hasobject, f"{actual!r} is not an array of numbers"
    if has_dtype(expected):
        assert found.dtype.name == wanted.dtype.name
    elif wanted.size:
        kind = "f" if "float" in found.dtype.name else found.dtype.kind  # Those of ml_dtypes are V.
        allowed = {"b": "b", "i": "iufcV", "u": "iufcV", "f": "fc", "c": "c"}[wanted.dtype.kind]
        assert kind in allowed, f"{found.dtype} does not hold {expected!r}"
    np.testing.assert_array_equal(found, wanted)


@contextmanager
def refused(error, *words):
    with pytest.raises(error) as raised:
        yield
    for word in words:
        assert word in str(raised.value)


@contextmanager
def flushing():
    """Flush-to-zero and denormals-are-zero, as a library built with -ffast-math leaves them."""
    controls = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}
    if platform.system() != "Linux" or platform.machine() not in controls:
        pytest.skip("the layout of fenv_t is not known")
    libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(environment)
    before, tiny, (word, bits) = bytes(environment), 5e-324, controls[platform.machine()]
    environment[word] |= bits
    libm.fesetenv(environment)
    try:
        assert not tiny * 2
        yield
    finally:
        libm.fesetenv(before)


def in_fresh_python(code):
    """What `code` prints in a process of its own, which has to end well."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def fresh_copier(module, imports):
    """The addresses of a part of the copier, compiled anew with whatever a test has patched."""
    with (
        cache.compiling(False),
        mock.patch.object(program, "_translated", program._translated.__wrapped__),
    ):
        return imports | support.load(f"copy.{module}", imports, cpu="host")
