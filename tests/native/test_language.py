"""The translator of native code on its own. Python, which can run the same source, is the oracle."""

import ctypes
import itertools
import subprocess
import sys
from collections.abc import Callable
from typing import Annotated, cast

import numpy as np
import pytest

from rt_types.abi.native_types import struct_storage
from rt_types.abi.targets import TARGETS, find_target
from rt_types.compiler.llvm import codegen
from rt_types.native.dsl import (
    NULL,
    Array,
    Config,
    Globals,
    Inline,
    Ptr,
    Struct,
    TranslationError,
    Vector,
    VoidPtr,
    atomic_compare_exchange,
    atomic_load,
    atomic_update,
    bitcast,
    comptime,
    config,
    extern,
    f32,
    i8,
    i16,
    i32,
    index,
    is_linked,
    lane_bits,
    load,
    macro,
    overflows,
    rarely,
    ref,
    select,
    shuffle,
    size_of,
    stack,
    stack_array,
    store,
    symbol_of,
    table,
    translate,
    type_of,
    u8,
    u32,
    u64,
    usize,
    vector,
    vector_of,
    weak,
)
from rt_types.runtime.jit.code import Code

HOST = Config(find_target())
WORD = ctypes.c_int64


def native(function, *parameters, result=WORD):
    name = symbol_of(function)
    image = codegen.object_file(str(translate([function], HOST)), exports=[name], cpu="generic")
    code = Code([image], [name], {})
    entry = ctypes.CFUNCTYPE(result, *parameters)(code.addresses[name])
    entry.code = code
    return entry


def control_flow(n: int, k: int) -> int:
    total = 0
    for i in range(n):
        if i == k or not i % 3:
            continue
        if 2 < i <= k and total > 6:
            break
        total += i if i & 1 else -i * 2
    for i in range(n, 0, -2):
        total ^= i << 2
    while True:
        k -= 1
        if k < 0:
            break
        total, n = n, total
    for step in 1, 5:
        total += step * (n or 7) + (k and n)
    return max(total, -40, abs(n) >> 1) + ~n + (n > 2) + (n > 3)


def fibonacci(n: int, unused: int) -> int:
    return n if n < 2 else fibonacci(n - 1, 0) + fibonacci(n - 2, 0)


@pytest.mark.parametrize("function", [control_flow, fibonacci])
def test_a_function_gives_what_python_does(function):
    compiled = native(function, WORD, WORD)
    for arguments in itertools.product(range(12), repeat=2):
        assert compiled(*arguments) == function(*arguments)


def numbers(x: int, out: Ptr[int]) -> None:
    out[0], out[1], out[2] = i8(x), u8(x), i16(x) >> 3
    out[3], out[4] = u32(x) >> 3, int(u64(x) // 10)
    out[5], out[6] = u32(x) < 5, overflows("mul", i32(x), 2)
    out[7] = bitcast(u32, -f32(x) / 4)


@pytest.mark.parametrize("x", [0, 3, -1, 200, -70000, 2**30, 2**40 + 1])
def test_sized_numbers_behave_as_numpys(x):
    out, wide = np.zeros(8, np.int64), np.int64(x)
    native(numbers, WORD, ctypes.c_void_p, result=None)(x, out.ctypes.data)
    i1, u1, i2, i4, u4, u8 = (int(wide.astype(t)) for t in ("i1", "u1", "i2", "i4", "u4", "u8"))
    quarter = (-np.float32(x) / np.float32(4)).view("u4")
    wraps = not -(2**31) <= 2 * i4 < 2**31
    assert out.tolist() == [i1, u1, i2 >> 3, u4 >> 3, u8 // 10, u4 < 5, wraps, quarter]


class Point(Struct):
    flag: bool
    x: float


class Shape(Struct):
    tag: u8
    corner: Inline[Point]
    sides: Annotated[Ptr[i16], Array(3)]
    size: index
    following: "Shape"


class CPoint(ctypes.Structure):
    _fields_ = (("flag", ctypes.c_bool), ("x", ctypes.c_double))


class CShape(ctypes.Structure):
    _fields_ = (
        *(("tag", ctypes.c_uint8), ("corner", CPoint), ("sides", ctypes.c_int16 * 3)),
        *(("size", WORD), ("following", ctypes.c_void_p)),
    )


def structs(shapes: Ptr[Inline[Shape]]) -> int:
    point = stack(Point)
    point.flag, point.x = True, 1.5
    second = shapes[1]
    second.corner, second.following = point, shapes[0]
    second.sides[2] -= 7
    ref(second.size)[0] = 9
    return 0 if shapes[0].following else size_of(Shape)


def test_structs_are_laid_out_as_in_c():
    shapes = (CShape * 2)()
    assert native(structs, ctypes.c_void_p)(shapes) == ctypes.sizeof(CShape)
    second = shapes[1]
    assert (second.corner.flag, second.corner.x, second.size) == (True, 1.5, 9)
    assert (second.sides[:], second.following) == ([0, 0, -7], ctypes.addressof(shapes))
    offsets = struct_storage(Shape, find_target("i686", index_bits=32)).offsets_bytes
    assert list(offsets.values()) == [0, 4, 16, 24, 28]


class state(Globals):
    calls: i32
    hook: Callable[[int], int]


@extern
def snprintf(buffer: Ptr[u8], size: usize, format: str, *values: object) -> i32: ...
@weak
def rt_nobody_defines_this() -> None: ...


def twice(x: int) -> int:
    return 2 * x


def outside_world(buffer: Ptr[u8], count: int) -> int:
    before = atomic_update(ref(state.calls), "add", 1, "acq_rel")
    scratch = stack_array(int, count)
    scratch[count - 1] = state.hook(21) if state.hook else table(i16, [4, -5])[count - 1]
    atomic_compare_exchange(ref(state.hook), NULL, twice, "acq_rel")
    snprintf(buffer, 32, "%d %lld %.1f é", i8(-3), scratch[count - 1], f32(0.5))
    return before + atomic_load(ref(state.calls), "acquire") + is_linked(rt_nobody_defines_this)


def test_globals_pointers_and_outside_functions():
    compiled, buffer = native(outside_world, ctypes.c_char_p, WORD), ctypes.create_string_buffer(32)
    assert (compiled(buffer, 2), buffer.value.decode()) == (1, "-3 -5 0.5 é")
    assert (compiled(buffer, 2), buffer.value.decode()) == (3, "-3 42 0.5 é")


@comptime
def zipped(lanes):
    return [i + lanes * side for i in range(lanes) for side in (0, 1)]


@macro
def interleaved(rows: list[Vector]) -> Vector:
    if len(rows) == 1:
        return rows[0]
    even, odd = interleaved(rows[::2]), interleaved(rows[1::2])
    return shuffle(even, odd, zipped(even.lanes))


def vectors(source: Ptr[u8], target: VoidPtr, least: u8) -> int:
    whole = interleaved([load(vector(u8, 4), source + 4 * row) for row in range(4)])
    whole = select(whole < least, vector_of(u8, range(16)), whole)
    store(target, vector(i16, 16)(whole) << 4, nontemporal=True)
    return whole[15]


def test_macros_and_vectors():
    source, target = np.arange(100, 116, dtype="u1"), np.zeros(16, "i2")
    compiled = native(vectors, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint8)
    assert compiled(source.ctypes.data, target.ctypes.data, 105) == 115
    whole = source.reshape(4, 4).T.ravel()
    assert target.tolist() == (np.where(whole < 105, np.arange(16), whole) << 4).tolist()


@macro
def halved_if_negative(x):
    sign = bitcast(type_of(x, u32 if lane_bits(x) == 32 else u64), x) >> lane_bits(x) - 1
    return select(sign == 1, abs(x) / 2, x) if rarely(sign == 1) else x


def any_shape(data: VoidPtr, number: float) -> float:
    store(data, halved_if_negative(load(vector(f32, 4), data)))
    return halved_if_negative(number)


@pytest.mark.parametrize(("given", "expected"), [(3, 3), (-3, 1.5)])
def test_a_macro_takes_numbers_and_vectors_alike(given, expected):
    compiled = native(any_shape, ctypes.c_void_p, ctypes.c_double, result=ctypes.c_double)
    data = np.array([1, 2, given, 4], "f4")
    assert compiled(data.ctypes.data, given) == expected
    assert data.tolist() == [1, 2, expected, 4]


def configured(pointer: VoidPtr) -> int:
    if config.target.pointer_bytes == 4:
        return twice(cast(int, pointer))
    return fibonacci(3, 0)


@pytest.mark.parametrize(
    "target", [t for t in TARGETS if not t.is_gpu], ids=lambda t: t.architecture
)
def test_only_what_the_configuration_reaches_is_translated(target):
    text = translate([configured], Config(target))
    reached = "rt.twice" if target.pointer_bytes == 4 else "rt.fibonacci"
    assert set(text.definitions) == {"rt.configured", reached}
    everything = translate([control_flow, numbers, structs, outside_world, vectors], Config(target))
    with codegen.linked(codegen.machine_for(target, "generic"), str(everything)) as module:
        assert module.get_function("rt.structs")


def narrows(x: int) -> i32:
    return x  # expected i32, got int


def mixes_signs(x: int, y: u64) -> bool:
    return x < y  # int and u64 have no common type


def overflows_a_literal(x: u8) -> u8:
    return x + 256  # 256 does not fit u8


def mixes_pointers(point: Point) -> Shape:
    return point  # expected Shape, got Point


def lacks_a_field(point: Point) -> float:
    return point.y  # Point has no field 'y'


def miscounts() -> int:
    return twice(1, 2)  # expected 1 arguments, got 2


def falls_off(x: int) -> int:  # may end without returning  # noqa: RET503
    if x:
        return 1


def lacks_a_type(x) -> None:  # lacks_a_type has no annotation for 'x'
    pass


def catches() -> None:
    raise ValueError  # native code has no Raise statement


def changes_a_list(x: int) -> int:
    items = [1]
    if x:
        items = [2]  # 'items' changes in a run-time branch
    return items[0]


MISTAKES = [narrows, mixes_signs, overflows_a_literal, mixes_pointers, lacks_a_field, miscounts]


@pytest.mark.parametrize("function", [*MISTAKES, falls_off, lacks_a_type, catches, changes_a_list])
def test_a_mistake_is_reported_at_its_line(function):
    with pytest.raises(TranslationError) as caught:
        translate([function], HOST)
    file, line, message = str(caught.value).split(":", 2)
    with open(file, encoding="utf-8") as source:
        comment = source.readlines()[int(line) - 1].split("# ")[1].strip()
    assert file == __file__ and comment and comment in message


def test_the_language_needs_neither_xdsl_nor_llvm():
    check = "import sys, rt_types.native.dsl; print({'xdsl', 'llvmlite'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
