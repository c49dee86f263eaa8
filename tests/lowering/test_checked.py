"""`checked=True`: what is in bounds runs as before, and everything else is a `KernelError`."""

import itertools

import numpy as np
import pytest
from kernels import ANY, compiled, counting, identity, refused, same

import rt_types as rt

ROW = "memref<?xf32, strided<[?], offset: ?>>"
EDGES = [-(2**63), -(2**62), -3, -1, 0, 1, 2, 4, 5, 2**32, 2**62, 2**63 - 1]


def outcome(f, *arguments):
    try:
        return f(*arguments).tolist()
    except rt.KernelError:
        return None


def model(x, start, size, step):
    """The elements of a 1-D view, by Python's integers, which do not overflow."""
    ends = [start, start + (size - 1) * step] if size else []
    if size < 0 or not all(0 <= end < len(x) for end in ends):
        return None
    return [x[start + i * step] for i in range(size)]


def test_an_index_out_of_bounds_gives_the_place_and_both_sides():
    f = compiled(f"""
    func.func @f(%x: {ANY}, %i: index, %j: index) -> f32 {{
      %v = memref.load %x[%i, %j] : {ANY}
      memref.store %v, %x[%j, %i] : {ANY}
      return %v : f32
    }}""", checked=True)  # fmt: skip
    assert f(counting(2, 3), 1, 0) == 4
    for index, words in (
        ((2, 0), ":3:7: index 2 is out of bounds on axis 0, of size 2"),
        ((0, -1), "index -1"),
        ((0, 2), ":4:7:"),
    ):
        with refused(rt.KernelError, words):
            f(counting(2, 3), *index)


@pytest.mark.parametrize(
    "body",
    [
        f"%r = memref.subview %x[%a] [%n] [%s] : {ROW} to {ROW}",
        f"%r = memref.reinterpret_cast %x to offset: [%a], sizes: [%n], strides: [%s] : {ROW} to {ROW}",
        f"%u = memref.cast %x : {ROW} to memref<*xf32>  %v = func.call @same(%u) : (memref<*xf32>) -> memref<*xf32>"
        f"  %r = memref.reinterpret_cast %v to offset: [%a], sizes: [%n], strides: [%s] : memref<*xf32> to {ROW}",
        f"%base, %m:3 = memref.extract_strided_metadata %x : {ROW} -> memref<f32>, index, index, index"
        f"  %r = memref.reinterpret_cast %base to offset: [%a], sizes: [%n], strides: [%s] : memref<f32> to {ROW}",
    ],
)
def test_a_view_is_allowed_exactly_where_it_is_in_bounds(body):
    source = f"func.func @f(%x: {ROW}, %a: index, %n: index, %s: index) -> {ROW} {{ {body}  return %r : {ROW} }}"
    f = compiled(source + identity("memref<*xf32>").replace("@f", "@same"), checked=True)
    for x, start, size, step in itertools.product([counting(5), counting(0)], EDGES, EDGES, EDGES):
        if step or size < 100:
            assert outcome(f, x, start, size, step) == model(x, start, size, step), (
                start,
                size,
                step,
            )


def test_a_view_of_bytes():
    f = compiled("""
    func.func @f(%x: memref<?xi8>, %at: index, %n: index) -> memref<?xi8> {
      %r = memref.view %x[%at][%n] : memref<?xi8> to memref<?xi8>
      return %r : memref<?xi8>
    }""", checked=True)  # fmt: skip
    x = counting(5, dtype=np.int8)
    for at, n in itertools.product(EDGES, EDGES):
        assert outcome(f, x, at, n) == (x[at : at + n].tolist() if 0 <= at <= at + n <= 5 else None)


def test_a_false_promise_of_alignment():
    f = compiled(
        "func.func @f(%x: memref<?xi8>) { %r = memref.assume_alignment %x, 4 : memref<?xi8>  return }",
        checked=True,
    )
    x = np.zeros(2, np.int32).view(np.int8)
    f(x)
    with refused(rt.KernelError, "multiple of 4", "3 past"):
        f(x[3:])


@pytest.mark.parametrize(
    "op", ["divsi", "remsi", "ceildivsi", "floordivsi", "divui", "remui", "ceildivui"]
)
def test_a_division_that_would_trap(op):
    source = (
        f"func.func @f(%a: i32, %b: i32) -> i32 {{ %r = arith.{op} %a, %b : i32  return %r : i32 }}"
    )
    f, unchecked = compiled(source, checked=True), compiled(source)
    for a, b in itertools.product([-(2**31), 1 - 2**31, -1, 0, 7], repeat=2):
        if b == 0 or (a, b, op[-2]) == (-(2**31), -1, "s"):
            with refused(rt.KernelError, op, "overflows" if b else "by zero"):
                f(a, b)
        else:
            assert f(a, b) == unchecked(a, b)


def test_the_command_checks_by_default(command):
    source = "func.func @f(%x: memref<?xi8>, %i: index) -> i8 { %v = memref.load %x[%i] : memref<?xi8>  return %v : i8 }"
    assert "index 2 is out of bounds" in command("run", "-", "[1, 2]", "2", input=source).stderr
    assert (
        command("run", "-", "[1, 2]", "1", "--unchecked", input=source).output
        == "result 0: i8 = 2\n"
    )


def test_freeing_an_argument_leaves_the_array_whole():
    f, x = (
        compiled("func.func @f(%x: memref<?xf32>) { memref.dealloc %x : memref<?xf32>  return }"),
        counting(1000).copy(),
    )
    f(x)
    f(x)
    same(x, counting(1000))


def test_a_division_of_vectors():
    type = "vector<2x2xi8>"
    f = compiled(
        f"func.func @f(%a: {type}, %b: {type}) -> {type} {{ %r = arith.divsi %a, %b : {type}  return %r : {type} }}",
        checked=True,
    )
    a = np.int8([[-128, 9], [8, 7]])
    same(f(a, np.int8([[2, -1], [3, 7]])), [[-64, -9], [2, 1]])
    for b, words in ([[1, 1], [1, 0]], "by zero"), ([[-1, 1], [1, 1]], "overflows"):
        with refused(rt.KernelError, words):
            f(a, np.int8(b))


def test_a_base_buffer_may_lie_outside_the_array():
    type = "memref<4xf32, strided<[1], offset: 2>>"
    f = compiled(f"""
    func.func @f(%m: {type}, %z: f32) {{
      %base, %rest:3 = memref.extract_strided_metadata %m : {type} -> memref<f32>, index, index, index
      memref.store %z, %base[] : memref<f32>
      return
    }}""", checked=True)  # fmt: skip
    with refused(rt.KernelError, "offset 0", "positions 2 to 5"):
        f(np.zeros(8, np.float32)[4:], 9)
