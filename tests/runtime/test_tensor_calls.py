"""Where tensors meet Python: arguments, results and handlers."""

import concurrent.futures
import ctypes
import sys
import weakref
from concurrent.futures import Future

import ml_dtypes
import numpy as np
import pytest
from allocations import Counted
from kernels import compiled, counting, identity, refused, same

import rt_types as rt

T = "tensor<20x30xf32>"
TILED = "{1,0:T(8,16)}"
FIRST = "%c0 = arith.constant 0 : index  %nine = arith.constant 9.0 : f32"
TOUCH = 'func.func private @touch() attributes {rt.custom_call = "touch"}\n'


def marked(layout):
    return f'{T} {{rt.layout = "{layout}"}}' if layout else T


def through(entry=None, takes=None, gives=None, exit=None, attributes=""):
    """@f hands its argument to the handler 'h', and returns what that gives."""
    return f"""
    func.func private @h({marked(takes)}) -> ({marked(gives)}) attributes {{rt.custom_call = "h"{attributes}}}
    func.func @f(%x: {marked(entry)}) -> ({marked(exit)}) {{
      %y = func.call @h(%x) : ({T}) -> {T}
      return %y : {T}
    }}"""


def on_every_path(source):
    """Calls of @f through the native entry, the Python path and the hosted one."""
    plain = compiled(source)
    head, _, tail = source.rpartition("return")
    hosted = f"{TOUCH}{head}func.call @touch() : () -> ()\nreturn{tail}"
    return [
        plain,
        plain.__self__.slow_path,
        compiled(hosted, custom_calls={"touch": lambda: None}),
    ]


def python_calls(function, *arguments):
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return events.count("call")


@pytest.mark.parametrize("type", [T, "tensor<?x?xf32>", "tensor<*xf32>"])
def test_a_result_that_views_an_argument_is_read_only(type):
    for f in on_every_path(identity(type)):
        x = counting(20, 30)
        assert np.shares_memory(f(x), x) and not f(x).flags.writeable and x.flags.writeable
        x.flags.writeable = False
        same(f(x), x)


@pytest.mark.parametrize("type", ["tensor<4xf32>", "tensor<*xf32>"])
def test_a_tensor_keeps_its_value_under_a_written_memref(type):
    out = "memref<?xf32, strided<[?]>>"
    source = f"""func.func @f(%x: {type}, %out: {out}) -> {type} {{
      {FIRST}
      memref.store %nine, %out[%c0] : {out}
      return %x : {type}
    }}"""
    for f in on_every_path(source):
        for part in np.s_[2:], np.s_[5:6], np.s_[3::-1], np.s_[6:]:
            whole = counting(8)
            same(f(whole[2:6], whole[part]), [3, 4, 5, 6])
            assert whole[part][0] == 9


def test_a_late_memref_over_a_tensor_in_use_is_refused():
    f = compiled(f"""func.func @f(%x: tensor<4xf32>, %late: !async.value<memref<4xf32>>) {{
      {FIRST}
      %out = async.await %late : !async.value<memref<4xf32>>
      memref.store %nine, %out[%c0] : memref<4xf32>
      return
    }}""")
    x, future = counting(4), concurrent.futures.Future()
    future.set_result(x)
    with refused(rt.KernelError, "overlaps argument 'x'"):
        f(x, future)


def test_a_small_call_runs_no_python():
    f = compiled(f"""func.func @f(%x: tensor<4xf32>, %out: memref<4xf32>) -> tensor<4xf32> {{
      {FIRST}
      memref.store %nine, %out[%c0] : memref<4xf32>
      %y = arith.addf %x, %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }}""")
    whole = counting(8)
    assert python_calls(f, whole[:4], whole[4:]) == 0 < python_calls(f, whole[:4], whole[3:7])


def test_messages_show_the_tensor():
    source = f"func.func @f(%x: {marked('{0,1}')}) {{ return }}"
    for f in on_every_path(source):
        for arguments in (), (counting(3),), (counting(20, 30, dtype=int),), ([1],):
            with refused(rt.ArgumentError, T):
                f(*arguments)
    with refused(rt.ArgumentError, f"layout of {T}, which is {{0,1}}", "rt.relayout(..., '{0,1}')"):
        compiled(source, on_mismatch="error")(counting(20, 30))
    with refused(rt.KernelError, "its result 0", T):
        compiled(through(), custom_calls={"h": np.transpose})(counting(20, 30))


@pytest.mark.parametrize("layout", ["{1,0}", "{0,1}", TILED])
def test_a_fresh_result_is_taken_as_it_is(layout):
    addresses = []

    def address(value):
        return (value.storage if isinstance(value, rt.Buffer) else value).ctypes.data

    def h(a):
        assert not (a.storage if layout == TILED else a).flags.writeable
        fresh = rt.relayout(np.asarray(a) + 1, layout) if layout == TILED else a + 1
        addresses.extend(map(address, (a, fresh)))
        return fresh

    x = rt.relayout(counting(20, 30), layout)
    y = compiled(through(*[layout] * 4), custom_calls={"h": h})(x)
    same(np.asarray(y), counting(20, 30) + 1)
    assert addresses == [address(x), address(y)]


@pytest.mark.parametrize("how", ["itself", "base", "view", "weak", "bytes", "storage"])
def test_a_result_that_the_handler_can_still_reach_is_copied(how):
    kept = []

    def h(a):
        fresh = np.zeros((20, 30), np.float32)
        if how == "bytes":
            kept.append(np.frombuffer(bytearray(2400), np.float32))
            return np.frombuffer(kept[0].base, np.float32).reshape(20, 30)
        if how == "storage":
            fresh = rt.Buffer("f32[20,30]")
            kept.append(fresh.storage)
        else:
            kept.append({"view": fresh[:], "weak": weakref.ref(fresh)}.get(how, fresh))
        return fresh[:] if how == "base" else fresh

    y = compiled(through(), custom_calls={"h": h})(counting(20, 30))
    reached = kept[0]() if how == "weak" else kept[0]
    assert reached is None or not np.shares_memory(y, reached)


def test_results_in_a_kept_tuple_or_given_twice_are_apart():
    pair = (np.zeros(4, np.float32), np.zeros(4, np.float32))
    source = """
    func.func private @h() -> (tensor<4xf32>, tensor<4xf32>) attributes {rt.custom_call = "h"}
    func.func @f() -> (tensor<4xf32>, tensor<4xf32>) {
      %a, %b = func.call @h() : () -> (tensor<4xf32>, tensor<4xf32>)
      return %a, %b : tensor<4xf32>, tensor<4xf32>
    }"""
    for h in lambda: pair, lambda: (np.zeros(4, np.float32),) * 2:
        a, b = compiled(source, custom_calls={"h": h})()
        assert not any(np.shares_memory(a, other) for other in (b, *pair))


def test_only_a_constraint_can_be_mismatched():
    options = {"custom_calls": {"h": np.asfortranarray}, "on_mismatch": "error"}
    x = counting(20, 30)
    same(compiled(through(), **options)(x), x)
    with refused(rt.KernelError, "which is {1,0}"):
        compiled(through(gives="{1,0}"), **options)(x)


@pytest.mark.parametrize("keeps", [False, True])
def test_a_tensor_is_updated_in_place_unless_a_handler_has_kept_it(keeps):
    seen = []
    f = Counted(
        f"""func.func private @h({T}) attributes {{rt.custom_call = "h"}}
        func.func @f(%x: {T}) -> {T} {{
          {FIRST}
          %y = arith.addf %x, %x : {T}
          func.call @h(%y) : ({T}) -> ()
          %z = tensor.insert %nine into %y[%c0, %c0] : {T}
          return %z : {T}
        }}""",
        custom_calls={"h": lambda a: seen.append(a[0] if keeps else a[0].copy())},
    )
    assert f(counting(20, 30))[0, 0] == 9 and seen[0][0] == 2
    assert f.total == 1 + keeps


@pytest.mark.parametrize(
    ("layouts", "copies"),
    [
        ((None, "{0,1}", "{0,1}", None), 0),
        (("{0,1}", None, None, "{0,1}"), 0),
        (("{1,0}", "{0,1}", "{0,1}", None), 1),
        (("{1,0}", "{0,1}", "{0,1}", "{1,0}"), 2),
        (("{1,0}", TILED, "{1,0}", "{1,0}"), 1),
    ],
)
def test_a_copy_for_each_conflict(layouts, copies):
    f, x = Counted(through(*layouts), custom_calls={"h": np.array}), counting(20, 30)
    same(f(x), x)
    assert f.total == copies


@pytest.mark.parametrize("attributes", ["", ", rt.dynamic"])
@pytest.mark.parametrize(("takes", "strides"), [("", (1, 20)), ("{1,0}", (30, 1))])
def test_a_native_handler_sees_how_a_tensor_lies(attributes, takes, strides):
    seen = []
    kind = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_int64] * 5)
    source = f"""
    func.func private @h({marked(takes)}) attributes {{rt.custom_call = "h"{attributes}}}
    func.func @f(%x: {marked("{0,1}")}) {{ func.call @h(%x) : ({T}) -> ()  return }}"""

    def h(allocated, aligned, offset, rows, columns, down, across):
        last = aligned + 4 * (offset + (rows - 1) * down + 2 * across)
        seen.append(((down, across), ctypes.c_float.from_address(last).value))

    x = counting(20, 30)
    compiled(source, custom_calls={"h": kind(h)})(x)
    assert seen[0][1] == x[-1, 2] and (attributes or seen[0][0] == strides)
    with refused(rt.Error, "is called as (ptr, ptr, i64"):
        compiled(source, custom_calls={"h": ctypes.CFUNCTYPE(None, ctypes.c_int)(print)})(x)


@pytest.mark.parametrize("attributes", ["", ", rt.dynamic"])
@pytest.mark.parametrize("is_fresh", [False, True])
def test_a_native_handler_returns_new_memory_or_its_argument(attributes, is_fresh):
    kind = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    malloc, x = kind(("malloc", ctypes.CDLL(None))), counting(20, 30)
    handler = kind(lambda p: ctypes.memmove(malloc(x.nbytes), p, x.nbytes) if is_fresh else p)
    source = through(attributes=f', rt.convention = "bare-ptr"{attributes}')
    y = compiled(source, custom_calls={"h": handler})(x)
    same(y, x)
    assert not np.shares_memory(x, y)


def test_a_numpy_scalar_is_a_tensor_of_rank_0():
    f = compiled(through().replace(T, "tensor<f32>"), custom_calls={"h": lambda a: a + 1})
    same(f(np.float32(2)), 3)


@pytest.mark.parametrize(
    ("element", "number", "expected"),
    [
        ("f32", 0.1, np.float32(0.1)),
        ("f32", np.float64(0.1), np.float32(0.1)),
        ("f64", 3, np.float64(3)),
        ("bf16", 1.5, ml_dtypes.bfloat16(1.5)),
        ("i1", True, np.True_),
        ("i4", -3, ml_dtypes.int4(-3)),
        ("i8", 255, np.int8(-1)),
        ("ui16", np.int64(7), np.uint16(7)),
        ("index", -5, np.int64(-5)),
        ("complex<f32>", 1 + 2j, np.complex64(1 + 2j)),
    ],
)
def test_a_number_is_a_tensor_of_rank_0(element, number, expected):
    for type in f"tensor<{element}>", f"tensor<*x{element}>":
        result = compiled(identity(type), on_mismatch="error")(number)
        assert (result.shape, result.dtype, result[()]) == ((), expected.dtype, expected)


@pytest.mark.parametrize(
    ("type", "number", "words"),
    [
        ("tensor<i32>", 1.0, "never cast"),
        ("tensor<f32>", 1j, "never cast"),
        ("tensor<ui8>", -1, "does not fit"),
        ("tensor<f16>", 1e9, "out of the range"),
        ("tensor<1xf32>", 1.0, "expected rank 1"),
        ("memref<f32>", 1.0, "expected a NumPy array"),
    ],
)
def test_a_number_is_never_cast_or_broadcast(type, number, words):
    with refused(rt.ArgumentError, "argument 'x'", words):
        compiled(identity(type))(number)


def test_a_number_serves_as_a_futures_value_a_handlers_result_and_a_word(command):
    f = compiled(through().replace(T, "tensor<f32>"), custom_calls={"h": lambda a: float(a) + 1})
    same(f(2), 3)
    source, future = identity("!async.value<tensor<f32>>"), Future()
    result = compiled(source)(future)
    future.set_result(2.5)
    same(result.result(), 2.5)
    for text in source, identity("tensor<f32>"), identity("tensor<*xf32>"):
        assert command("run", "-", "-2.5", input=text).output.endswith(" = -2.5\n")
