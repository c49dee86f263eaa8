"""The ops of `index` agree with Python's integers and with upstream; those of `ub` are harmless."""

import itertools
import operator
import random

import numpy as np
import pytest
import upstream
from kernels import compiled, refused

import rt_types as rt


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def unsigned(function):
    return lambda a, b: function(a % 2**64, b % 2**64)


ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
PREDICATES = {
    "eq": operator.eq,
    "ne": operator.ne,
    **{f"s{name}": order for name, order in ORDERS.items()},
    **{f"u{name}": unsigned(order) for name, order in ORDERS.items()},
}
BINARY = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_,
    "or": operator.or_, "xor": operator.xor, "divs": truncated, "floordivs": operator.floordiv,
    "divu": unsigned(operator.floordiv), "ceildivs": lambda a, b: -(-a // b),
    "ceildivu": unsigned(lambda a, b: -(-a // b)), "rems": lambda a, b: a - truncated(a, b) * b,
    "remu": unsigned(operator.mod), "maxs": max, "mins": min, "maxu": unsigned(max),
    "minu": unsigned(min), "shl": operator.lshift, "shrs": operator.rshift,
    "shru": unsigned(operator.rshift),
}  # fmt: skip


def test_random_operands_agree_with_python_and_upstream(tmp_path):
    bodies = {name: (f"{name} %a, %b", "index") for name in BINARY}
    bodies |= {name: (f"cmp {name}(%a, %b)", "i1") for name in PREDICATES}
    text = "".join(
        f"func.func @f_{name}(%a: index, %b: index) -> {type} "
        f"{{ %r = index.{body} return %r : {type} }}"
        for name, (body, type) in bodies.items()
    )
    assert upstream.survives(text)
    ours, theirs, rng = rt.compile(text), upstream.functions(text, tmp_path), random.Random(5)
    numbers = [0, 1, -1, 63, *(rng.randint(-(2**n), 2**n) for n in (4, 5, 6, 20, 40, 62, 62))]
    for name, reference in (BINARY | PREDICATES).items():
        for a, b in itertools.product(numbers, repeat=2):
            if b in range(64) if name.startswith("sh") else b != 0:
                expected = (reference(a, b) + 2**63) % 2**64 - 2**63
                assert ours[f"f_{name}"](a, b) == expected == theirs[f"f_{name}"](a, b), name


def test_casts_and_constants():
    f = compiled("""func.func @f(%x: i8, %y: ui8) -> (index, index, index, si16, index, i1) {
      %a = index.casts %x : i8 to index
      %b = index.castu %x : i8 to index
      %c = index.castu %y : ui8 to index
      %large = index.constant -65541
      %d = index.casts %large : index to si16
      %bits = index.sizeof
      %yes = index.bool.constant true
      return %a, %b, %c, %d, %bits, %yes : index, index, index, si16, index, i1
    }""")
    assert f(-3, 200) == (-3, 253, 200, -5, 64, True)


@pytest.mark.parametrize("type", ["i1", "si8", "index", "bf16", "f8E4M3FN", "complex<f64>"])
def test_poison_is_zero(type):
    assert (
        compiled(f"func.func @f() -> {type} {{ %p = ub.poison : {type} return %p : {type} }}")()
        == 0
    )


def test_a_poison_vector_is_filled_lane_by_lane():
    f = compiled("""func.func @f(%x: f32) -> f32 {
      %p = ub.poison : vector<2x3xf32>
      %v = vector.insert %x, %p[1, 2] : f32 into vector<2x3xf32>
      %r = vector.extract %v[1, 2] : f32 from vector<2x3xf32>
      return %r : f32
    }""")
    assert f(2.5) == 2.5


@pytest.mark.parametrize("type", ["memref<?xf32>", "memref<3xf32>", "memref<*xf32>"])
def test_a_poison_memref_has_no_memory(type):
    f = compiled(f"""func.func @f(%x: {type}, %pick: i1) -> {type} {{
      %p = ub.poison : {type}
      %r = arith.select %pick, %x, %p : {type}
      return %r : {type}
    }}""")
    x = np.ones(3, np.float32)
    assert np.shares_memory(f(x, True), x)
    with refused(rt.KernelError, "a result views"):
        f(x, False)


def test_reaching_the_unreachable_fails_the_call():
    f = compiled("""func.func @f(%go: i1) -> i1 {
      cf.cond_br %go, ^fine, ^never
    ^fine:
      return %go : i1
    ^never:
      ub.unreachable
    }""")
    with refused(rt.KernelError, ":6:", "ub.unreachable"):
        f(False)
    assert f(True)
