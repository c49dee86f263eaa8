"""What a call promises about its arguments."""

import pickle
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from kernels import ANY, compiled, counting, doubling, identity, refused, same

import rt_types as rt
from rt_types.compiler.entry import function
from rt_types.runtime.call import slow_path

DENSE = "memref<?x4xf32>"


@pytest.fixture(scope="module")
def dense():
    return compiled(doubling(DENSE))


@pytest.mark.parametrize(
    ("src", "words"),
    [
        (None, ["NumPy array", "NoneType"]),
        ([[1.0] * 4] * 3, ["list", "np.asarray"]),
        (counting(3, 4, dtype=float), ["f32", "float64", "astype"]),
        (counting(3, 4, dtype=np.int32), ["f32", "int32"]),
        (counting(3, 4, dtype=object), ["object"]),
        (counting(3, 4).view([("x", "f4")]), ["f32"]),
        (counting(12), ["rank 2", "rank 1"]),
        (counting(3, 5), ["axis 1", "size 4", "got 5"]),
        (np.ma.masked_less(counting(3, 4), 5), ["mask"]),
    ],
)
def test_a_mistake_is_named(dense, src, words):
    out = np.zeros((3, 4), np.float32)
    with refused(rt.ArgumentError, "argument 'src'", "note:", *words):
        dense(src, out)
    assert not out.any()


def test_counts_and_keywords(dense):
    x, out = counting(3, 4), np.zeros((3, 4), np.float32)
    for arguments in (), (x,), (x, x, x):
        with refused(
            rt.ArgumentError, f"takes 2 arguments, got {len(arguments)}", "f(src: memref<?x4xf32>"
        ):
            dense(*arguments)
    with refused(rt.ArgumentError, "'src' is given twice"):
        dense(x, src=x)
    with refused(rt.ArgumentError, "'self' is not"):
        dense(x, out, self=1)
    dense(dst=out, src=x)
    same(out, 2 * x)


def test_a_name_keeps_its_suffix():
    with refused(rt.ArgumentError, "'x_1'"):
        compiled("func.func @f(%x: f32, %x_1: f32) { return }")(1, None)


def unaligned(x):
    records = np.zeros(x.shape, "u1,f4")
    records["f1"] = x
    return records["f1"]


def spread(x):
    whole = np.zeros((2 * x.shape[0], 3 * x.shape[1]), x.dtype)
    whole[::-2, ::3] = x
    return whole[::-2, ::3]


FORMS = [
    np.copy,
    np.asfortranarray,
    spread,
    unaligned,
    lambda x: x.astype(">f4"),
    lambda x: pickle.loads(pickle.dumps(x)),
    lambda x: x.view(np.recarray),
]
LAYOUTS = ["", ", strided<[1, 3]>", ", strided<[?, 1]>", ", strided<[1, ?], offset: ?>", ", strided<[?, 2], offset: 7>", ", strided<[-4, 1]>",
           ", strided<[4, 3]>", ", affine_map<(i, j)[s, t] -> (i * t + s + j)>"]  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_array_fits_any_layout(layout):
    f, x = compiled(doubling(f"memref<3x4xf32{layout}>")), counting(3, 4)
    for src in FORMS:
        for dst in FORMS:
            f(src(x), out := dst(np.zeros_like(x)))
            same(out, 2 * x)


def random_view(rng):
    x = counting(*rng.integers(0, 5, 2))
    x = FORMS[rng.integers(len(FORMS))](x) if rng.random() < 0.5 else x
    return x[:: rng.choice([1, 1, 2, -1]), :: rng.choice([1, 1, 2, -1])]


@pytest.mark.parametrize(
    "type",
    [
        ANY,
        "memref<*xf32>",
        "memref<?x?xf32>",
        "memref<?x2xf32>",
        "memref<?x?xf32, strided<[1, ?], offset: 3>>",
    ],
)
def test_the_native_and_the_python_path_agree(type, monkeypatch):
    fast = compiled(identity(type), on_mismatch="error")
    monkeypatch.setattr(
        function, "offsets", lambda: None
    )  # As if the probe of NumPy's fields had failed.
    slow = compiled(identity(type), on_mismatch="error")

    def outcome(f, x):
        try:
            result = f(x)
        except rt.ArgumentError as error:
            return str(error)
        same(result, x)
        return result.size and result.ctypes.data

    rng = np.random.default_rng(0)
    outcomes = [
        (outcome(fast, x), outcome(slow, x)) for x in (random_view(rng) for _ in range(300))
    ]
    assert all(a == b for a, b in outcomes)
    assert {isinstance(a, str) for a, _ in outcomes} == {True, False}


def test_usual_arguments_never_reach_python(monkeypatch):
    f = compiled(
        "func.func @f(%a: memref<?xi64>, %u: memref<*xbf16>, %i: i8, %x: f32, %y: f16, %c: i1, %z: complex<f32>) { return }"
    )
    monkeypatch.setattr(slow_path.DirectPath, "__call__", lambda *_: "Python")
    u = np.zeros((2, 3), ml_dtypes.bfloat16).T
    for dtype in np.int64, np.longlong, np.uint64:
        assert (
            f(
                pickle.loads(pickle.dumps(np.zeros(3, dtype))),
                u,
                np.int64(3),
                2,
                np.float32(1),
                True,
                1j,
            )
            is None
        )
    assert f(np.zeros(6, np.int64)[::2], u, 3, 2, 1, True, 1j) == "Python"


def test_copies_can_be_forbidden():
    f, out = compiled(doubling(DENSE), on_mismatch="error"), np.zeros((3, 4), np.float32)
    for src, words in (
        (counting(4, 3).T, "stride of 16 bytes on axis 0, got 4"),
        (unaligned(out), "aligned"),
        (out.astype(">f4"), "byte order"),
    ):
        with refused(rt.ArgumentError, "'src'", words):
            f(src, out)
    f(counting(5, 4)[::5], out[:1])  # The stride of an axis of length 1 is never used.
    same(out[0], [2, 4, 6, 8])


def test_a_static_offset_applies_once():
    f = compiled(doubling("memref<2x2xf32, strided<[4, 1], offset: 5>>"), on_mismatch="error")
    src, dst = counting(4, 4), np.zeros((4, 4), np.float32)
    f(src[1:3, 1:3], dst[1:3, 1:3])
    same(dst, np.pad(2 * src[1:3, 1:3], 1))


def test_a_copy_may_not_hide_an_overlap(dense):
    x, wide = counting(4, 4), counting(4, 8)
    repeating = np.lib.stride_tricks.as_strided(wide, (4, 4), (4, 4))
    for src, dst in (x.T, x), (x, x.T), (x, repeating):
        with refused(rt.ArgumentError, "overlap"):
            dense(src, dst)
    same(x, counting(4, 4))
    dense(wide[:, ::2], wide[:, 1::2])  # They interleave, and share nothing.
    same(wide[:, 1::2], 2 * counting(4, 8)[:, ::2])
    dense(x, x)
    same(x, 2 * counting(4, 4))


def test_a_layout_that_repeats_elements_cannot_be_copied_into():
    f = compiled(identity("memref<3x4xf32, strided<[0, 1]>>"))
    same(f(np.broadcast_to(counting(4), (3, 4))), [[1, 2, 3, 4]] * 3)
    with refused(rt.ArgumentError, "several indices"):
        f(counting(3, 4))


def test_a_copy_is_written_back_when_the_kernel_fails():
    f = compiled("""
    func.func @f(%x: memref<f32>, %v: f32, %ok: i1) {
      memref.store %v, %x[] : memref<f32>
      cf.assert %ok, "no"
      return
    }""")
    with refused(rt.KernelError):
        f(x := np.zeros((), ">f4"), 3, False)
    assert x == 3


WRITES = {
    "memref.store %v, %b[] : memref<f32>": "b",
    "memref.copy %a, %b : memref<f32> to memref<f32>": "b",
    "func.call @set(%b, %a, %v) : (memref<f32>, memref<f32>, f32) -> ()": "a",
    "%r = func.call @first(%a, %b) : (memref<f32>, memref<f32>) -> memref<f32>  memref.store %v, %r[] : memref<f32>": "a",
    "%g = func.constant @set : (memref<f32>, memref<f32>, f32) -> ()  func.call_indirect %g(%a, %b, %v) : (memref<f32>, memref<f32>, f32) -> ()": "b",
    "%x, %y = memref.distinct_objects %a, %b : memref<f32>, memref<f32>  %old = memref.atomic_rmw addf %v, %y[] : (f32, memref<f32>) -> f32": "b",
    "%r = arith.select %c, %a, %b : memref<f32>  memref.store %v, %r[] : memref<f32>": "ab",
    "%u = memref.cast %a : memref<f32> to memref<*xf32>  memref.copy %b, %u : memref<f32> to memref<*xf32>": "a",
    "cf.br ^next(%b, %a : memref<f32>, memref<f32>)  ^next(%x: memref<f32>, %y: memref<f32>): memref.store %v, %x[] : memref<f32>": "b",
    "scf.for %k = %i to %i step %i iter_args(%x = %a) -> memref<f32> { memref.store %v, %x[] : memref<f32>  scf.yield %b : memref<f32> }": "ab",
    "%r = memref.alloca() : memref<f32>  memref.copy %a, %r : memref<f32> to memref<f32>  memref.dealloc %b : memref<f32>": "",
}


@pytest.mark.parametrize(("body", "written"), WRITES.items())
def test_a_read_only_array_is_taken_exactly_where_it_is_not_written(body, written):
    f = compiled(f"""
    func.func @f(%a: memref<f32>, %b: memref<f32>, %v: f32, %c: i1, %i: index) {{ {body}  return }}
    func.func private @first(%x: memref<f32>, %y: memref<f32>) -> memref<f32> {{ return %x : memref<f32> }}
    func.func private @set(%x: memref<f32>, %y: memref<f32>, %v: f32) {{ memref.store %v, %y[] : memref<f32>  return }}""")
    for name in "ab":
        arrays = {"a": np.ones((), np.float32), "b": np.ones((), np.float32)}
        arrays[name].flags.writeable = False
        if name in written:
            with refused(rt.ArgumentError, f"'{name}'", "read-only"):
                f(*arrays.values(), 5, True, 1)
        else:
            f(*arrays.values(), 5, True, 1)
        assert arrays[name] == 1


@pytest.mark.parametrize(
    ("type", "taken", "wrong"),
    [
        ("i32", "i4 u4", "i8"),
        ("si32", "i4", "u4"),
        ("ui8", "u1", "?"),
        ("i1", "?", "i1"),
        ("index", "i8 u8", "m8[s]"),
    ],
)
def test_signedness(type, taken, wrong):
    f = compiled(identity(f"memref<?x{type}>"))
    assert {f(np.ones(2, dtype)).dtype for dtype in taken.split()} == {np.dtype(taken.split()[0])}
    with refused(rt.ArgumentError, type):
        f(np.ones(2, wrong))


SCALARS = {
    "i1": ({True: True, 0: False}, [2, -1, 0.0]),
    "i8": (
        {-128: -128, 255: -1, np.uint8(7): 7},
        [256, -129, 1.0, "1", None, np.timedelta64(1, "s"), np.array([1])],
    ),
    "si8": ({127: 127}, [128]),
    "ui64": ({2**64 - 1: 2**64 - 1}, [-1, 2**64, 10**5000]),
    "i64": ({2**64 - 1: -1}, [2**64]),
    "index": ({-(2**63): -(2**63)}, [2**63]),
    "i100": ({-5: -5, 2**98: 2**98}, [2**100]),
    "f16": ({65504: 65504, 0.1: float(np.float16(0.1))}, [1e5]),
    "bf16": ({ml_dtypes.bfloat16(1.5): 1.5}, [1e39]),
    "f32": (
        {0.1: float(np.float32(0.1)), -np.inf: -np.inf, Fraction(1, 4): 0.25, 2**70: 2**70},
        [1e39, 1j, "1.0", np.complex64(1)],
    ),
    "f64": ({np.float16(2): 2}, [10**400, Fraction(10**400)]),
    "f4E2M1FN": ({-6: -6}, [100, np.nan]),
    "complex<f32>": ({1 - 2j: 1 - 2j, 3: 3, np.complex64(2j): 2j}, ["1j", None]),
}


@pytest.mark.parametrize("type", SCALARS)
def test_scalars(type):
    f, (taken, wrong) = compiled(identity(type)), SCALARS[type]
    kind = {"i1": bool, "complex<f32>": complex}.get(type, float if "f" in type else int)
    for value, expected in taken.items():
        for result in f(value), f(x=value):  # A keyword takes the Python path.
            assert (result, result.__class__) == (expected, kind)
    for value in wrong:
        with refused(rt.ArgumentError, "'x'", type):
            f(value)


def test_the_context_is_supplied():
    assert (
        compiled("func.func @f(%a: i8, %ctx: !rt.kernel_context, %b: i8) -> i8 { return %b : i8 }")(
            1, 2
        )
        == 2
    )


@pytest.mark.parametrize(
    ("type", "shape", "dtype"),
    [
        ("3xf32", [3], "f4"),
        ("16xf64", [16], "f8"),
        ("2x3xi16", [2, 3], "i2"),
        ("2x11xi1", [2, 11], "?"),
        ("f32", [], "f4"),
    ],
)
def test_a_vector_is_an_array(type, shape, dtype):
    f, x = compiled(identity(f"vector<{type}>")), np.asarray(counting(*shape) % 3).astype(dtype)
    same(f(x), x)
    with refused(rt.ArgumentError, f"vector<{type}>", "rank"):
        f(x[None])
