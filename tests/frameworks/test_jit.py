"""`rt.jit`, beside `jax.jit`."""

import dataclasses
import inspect
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

import rt_types as rt
from rt_types.frameworks.jax import dispatch, specialization

X = np.float32([1, -2, 3])


class Point(NamedTuple):
    x: object
    y: object


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: object
    power: int = dataclasses.field(metadata={"static": True})

    @rt.jit
    def apply(self, x):
        return (x * self.weight) ** self.power


@pytest.fixture
def compiled(monkeypatch):
    """Gains an item at each compilation."""
    made = []

    def compile(*arguments, **options):
        made.append(options)
        return rt.compile(*arguments, **options)

    monkeypatch.setattr(specialization, "compile", compile)
    return made


def agree(ours, theirs):
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert type(a) is np.ndarray and a.flags.writeable and a.flags.c_contiguous
        np.testing.assert_array_equal(a, np.asarray(b), strict=True)


def check(fast, *arguments, **keywords):
    """The second call takes the fast path."""
    options = {"static_argnums": fast._static_numbers, "static_argnames": fast._static_names}
    for _ in range(2):
        expected = jax.jit(fast.__wrapped__, **options)(*arguments, **keywords)
        agree(fast(*arguments, **keywords), expected)


def test_each_set_of_types_is_compiled_once(compiled):
    fast = rt.jit(lambda x, y: x * y + x // 2)
    half, unsigned = X.astype("f2"), np.uint32([2**31 + 2])
    alike = [
        [(X, X), (X.astype("f8"), X), (jnp.asarray(X), X), (X, X.repeat(2)[::-2])],
        [(X[:2], X[:2])],
        [(half, 2.5), (half, jnp.asarray(0.5))],
        [(half, np.float32(2.5)), (half, np.float64(3)), (half, np.array(1, "f4"))],
        [(half, 2)],
        [(half, True), (half, np.False_)],
        [(unsigned.view("i4"), 1), (np.int64([2**33 + 5]), 1)],
        [(unsigned, 1)],
    ]
    for _ in range(2):
        for arguments in (each for group in alike for each in group):
            check(fast, *arguments)
    assert len(compiled) == len(alike)
    with pytest.raises(OverflowError):
        fast(half, 2**40)


def test_any_array_will_do():
    fast, frozen = rt.jit(lambda x: x + 1), np.broadcast_to(np.float32(2), 3)
    odd = np.frombuffer(bytes(1) + X.tobytes(), "f4", offset=1)
    subclass = X.view(type("Subclass", (np.ndarray,), {}))
    for x in X.astype(">f4"), X, X.astype(">f4"), X.astype(">f8"), frozen, odd, subclass:
        agree(fast(x), np.array(x, "f4") + 1)
    check(fast, np.zeros((0, 2), jnp.bfloat16))


def test_the_configuration_counts(compiled):
    fast, wide = rt.jit(lambda x, y: x + y), np.float64([[1 + 2**-40]])
    for _ in range(2):
        check(fast, wide, wide[0])
        with jax.enable_x64():
            check(fast, wide, wide[0])
        with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank"):
            fast(wide, wide[0])
    with jax.disable_jit():
        assert rt.jit(lambda x: x if x > 0 else -x)(-2.0) == 2
    assert len(compiled) == 2


def test_pytrees_go_in_and_out(compiled):
    def function(point, scale=None, **extra):
        return {"sum": Point(point.x + point.y[0], None), "rest": [scale, extra, ()]}

    fast = rt.jit(function)
    check(fast, Point(X, [2.0]), b=X * 2, a={"z": 1, "y": X})
    check(fast, Point(X, [3.0]), a={"y": -X, "z": 7}, b=X)
    assert len(compiled) == 1
    check(fast, Point(X, (2.0,)), scale=X)
    assert inspect.signature(fast) == inspect.signature(function) and fast.__name__ == "function"


@pytest.mark.parametrize("result", [None, (), (0,), (0, 1), [0, 1], ((0, 1),)], ids=repr)
def test_a_result_keeps_its_structure(result):
    check(rt.jit(lambda x: jax.tree.map(lambda n: x + n, result)), X)


def test_a_method_takes_its_object():
    for layer in Layer(X, 2), Layer(-X, 3), Layer(2 * X, 2):
        agree(layer.apply(X), (X * layer.weight) ** layer.power)


@pytest.mark.parametrize(
    "options", [{"static_argnums": 1}, {"static_argnames": "n"}, {"static_argnums": -1}]
)
def test_a_static_argument_is_a_python_value(options, compiled):
    fast = rt.jit(**options)(lambda x, n=1: x * n if n else x[:1])
    x = np.int32([1, 2])
    for _ in range(2):
        for n in 0, 2, 2.0:
            agree(fast(x, n), jax.jit(fast.__wrapped__, **options)(x, n))
    assert len(compiled) == 3
    if options != {"static_argnums": -1}:
        agree(fast(x, n=0), x[:1])
    with pytest.raises(
        rt.ArgumentError, match=r"argument -?1 is static, but the list \[2\] has no"
    ):
        fast(x, [2])


def test_results_are_values():
    constant, x = np.arange(3, dtype="f4"), np.ones((1, 3), "f4")
    fast = rt.jit(lambda x: (x, x.T, x[0], constant, *[x + 1] * 2))
    for _ in range(2):
        check(fast, x)
        for i, result in enumerate(results := fast(x)):
            assert not any(np.shares_memory(result, other) for other in (x, *results[:i]))
            result += 5


def test_keys_and_float0_pass():
    fast = rt.jit(lambda key: (jax.random.split(key), jax.random.bits(key, 3)))
    for key in jax.random.key(1), jax.random.key(2):
        (keys, bits), expected = fast(key), fast.__wrapped__(key)
        assert (keys == expected[0]).all()
        agree(bits, expected[1])
    gradient = rt.jit(jax.grad(lambda x, n: (x * n).sum(), (0, 1), allow_int=True))
    slope, nothing = gradient(X, np.int32([1, 2, 3]))
    assert slope.tolist() == [1, 2, 3] and (nothing.dtype, nothing.shape) == (jax.float0, (3,))
    assert rt.jit(lambda x, zero: x + zero.size)(1, nothing) == 4


def test_under_a_transformation_it_is_jaxs(compiled):
    fast = rt.jit(lambda x: (x * x).sum())
    fast(X)
    assert jax.grad(fast)(X).tolist() == (2 * X).tolist()
    assert jax.jit(jax.vmap(fast))(X).tolist() == (X * X).tolist()
    assert jax.grad(lambda a: rt.jit(lambda x: a * x)(3.0))(1.0) == 3
    assert rt.jit(lambda x: fast(x) + 1)(X) == 15
    assert len(compiled) == 2


def test_callbacks_run_in_order(capsys):
    seen = []

    @rt.jit
    def fast(x):
        def step(i, x):
            io_callback(lambda i: seen.append(int(i)), None, i, ordered=True)
            return jax.pure_callback(np.cumsum, x, x)

        jax.debug.print("first {}", x[0])
        return jax.lax.fori_loop(0, 3, step, x)

    agree(fast(X), X.cumsum().cumsum().cumsum())
    assert seen == [0, 1, 2] and capsys.readouterr().out == "first 1.0\n"
    with pytest.raises(rt.KernelError, match="ZeroDivisionError"):
        rt.jit(lambda x: jax.pure_callback(lambda x: 1 / 0, x, x))(X)


def test_the_cache_drops_what_was_used_least_recently(compiled, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_SPECIALIZATIONS", 2)
    fast = rt.jit(lambda x: x, threads=1, fastmath=True)
    for size in 0, 1, 0, 2, 0, 1:
        fast(X[:size])
    assert len(compiled) == 4 and len(fast._cache) == 2
    assert (compiled[0]["threads"], compiled[0]["fastmath"]) == (1, True)


def test_threads_share_a_compilation(compiled):
    fast, start = rt.jit(lambda x: x * 2), threading.Barrier(4)

    def work(size):
        start.wait(60)
        return all(fast(X[:size]).tolist() == [2, -4][:size] for _ in range(200))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [1, 2, 1, 2]))
    assert len(compiled) == 2


SCRIPT = """
import pickle, sys, cloudpickle
import rt_types as rt

assert rt.jit and "jax" not in sys.modules
sys.modules["jax"] = None
try:
    rt.jit(abs)
except rt.CompileError as error:
    assert "rt-types[jax]" in str(error)
    del sys.modules["jax"]

@rt.jit(static_argnums=1)
def power(x, n):
    return x * power(x, n - 1) if n else 1.0

assert pickle.loads(pickle.dumps(power)) is power
assert pickle.load(sys.stdin.buffer)(2.0) == 6
sys.stdout.buffer.write(cloudpickle.dumps(power))
"""


def test_it_pickles():
    factor = 3
    closure = rt.jit(lambda x: x * factor)
    for each in closure, rt.jit(jnp.sin), Layer.apply:
        assert cloudpickle.loads(cloudpickle.dumps(each)) is each
    data = subprocess.check_output([sys.executable, "-c", SCRIPT], input=pickle.dumps(closure))
    power = pickle.loads(data)
    assert power(2.0, 3) == 8 and pickle.loads(data) is power


def test_a_module_level_function_pickles_by_reference(monkeypatch):
    monkeypatch.setattr(os.path, "basename", fast := rt.jit(os.path.basename))
    assert pickle.dumps(fast, 0).startswith(f"c{os.path.__name__}\nbasename\n".encode())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rt.jit(0), "takes a function, not 0"),
        (lambda: rt.jit(lambda x: x, static_argnums=1), "static_argnums"),
        (lambda: rt.jit(lambda x: x, static_argnames="y"), "static_argnames"),
        (lambda: rt.jit(abs, static_argnums=1.5), "rt.jit"),
        (lambda: rt.jit(abs, threads=0), "threads"),
        (lambda: rt.jit(abs)({"a": [1, "b"]}), r"abs: argument 0\['a'\]\[1\] is a str, and not"),
        (lambda: rt.jit(abs)(x=np.array([None])), "argument 'x' is a ndarray of object"),
        (lambda: rt.jit(abs)(jax.new_ref(X)), "argument 0 is a Ref"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(rt.ArgumentError, match=message):
        call()


def test_jaxs_own_errors_name_the_argument():
    with pytest.raises(jax.errors.TracerBoolConversionError, match="argument flag"):
        rt.jit(lambda x, flag: x if flag else -x)(X, True)
    state = jax.new_ref(X)
    with pytest.raises(rt.CompileError, match="closes over a Ref"):
        rt.jit(lambda x: x + state[...])(X)
