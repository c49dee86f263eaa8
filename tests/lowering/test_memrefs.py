import re

import numpy as np
import pytest
from kernels import ANY, compiled, counting, in_fresh_python, refused, same

import rt_types as rt


def one_op(op, source, result, extra=""):
    return compiled(
        f"func.func @f(%x: {source}{extra}) -> {result} {{ %r = memref.{op}  return %r : {result} }}"
    )


def views(x):
    return [x, x.T, x[::-1, 1::2], x[:1], x[:, :0], np.broadcast_to(x[0], x.shape)]


def test_subview_with_all_dynamic():
    extra = ", %i: index, %j: index, %m: index, %n: index, %s: index, %t: index"
    f = one_op(f"subview %x[%i, %j] [%m, %n] [%s, %t] : {ANY} to {ANY}", ANY, ANY, extra)
    x = counting(9, 7).T[::-1]
    same(f(x, 1, 8, 3, 4, 2, -2), x[1::2, 8:0:-2])


@pytest.mark.parametrize(
    ("sizes", "result", "index"),
    [
        ("1, 3, 1", "memref<3xf32, strided<[4], offset: 21>>", np.s_[1, 1:, 1]),
        ("1, 1, 1", "memref<f32, strided<[], offset: 21>>", np.s_[1, 1, 1]),
        ("1, 1, 3", "memref<1x3xf32, strided<[4, 1], offset: 21>>", np.s_[1, 1:2, 1:]),
        ("1, 1, 3", "memref<1x3xf32, strided<[16, 1], offset: 21>>", np.s_[1:2, 1, 1:]),
    ],
)
def test_subview_drops_axes(sizes, result, index):
    f, x = (
        one_op(
            f"subview %x[1, 1, 1] [{sizes}] [1, 1, 1] : memref<4x4x4xf32> to {result}",
            "memref<4x4x4xf32>",
            result,
        ),
        counting(4, 4, 4),
    )
    same(f(x), x[index])


def test_collapse_follows_the_axis_that_is_longer_than_one():
    flat = "memref<?xf32, strided<[?], offset: ?>>"
    f, x = one_op(f"collapse_shape %x [[0, 1]] : {ANY} into {flat}", ANY, flat), counting(4, 6)
    for view in x, x[:, ::2], x[:, 2:3], x[1:2, ::-1], x[:0], x[::-1, ::-1]:
        same(f(view), view.ravel())
    with refused(rt.KernelError, "collapse_shape", "stride of 24 on axis 0, not 1"):
        f(x.T)


def test_expand_checks_its_sizes():
    flat = "memref<?xf32, strided<[?], offset: ?>>"
    f = one_op(
        f"expand_shape %x [[0, 1]] output_shape [%m, %n] : {flat} into {ANY}",
        flat,
        ANY,
        ", %m: index, %n: index",
    )
    x = counting(24)[::-2]
    same(f(x, 3, 4), x.reshape(3, 4))
    with refused(rt.KernelError, "12 elements into 15"):
        f(x, 3, 5)
    with refused(rt.KernelError, "12 elements into -1"):
        f(x, 2**62 + 3, 4)  # It would wrap around to 12.


def test_to_and_from_rank_zero():
    f = compiled("""
    func.func @f(%x: memref<1x1xf32>) -> memref<1xf32> {
      %scalar = memref.collapse_shape %x [] : memref<1x1xf32> into memref<f32>
      %r = memref.expand_shape %scalar [] output_shape [1] : memref<f32> into memref<1xf32>
      return %r : memref<1xf32>
    }""")
    same(f(np.float32([[7]])), [7])


@pytest.mark.parametrize("source", ["memref<?x?xf32>", "memref<*xf32>"])
@pytest.mark.parametrize(
    ("shape", "result"), [("3xi32", "memref<?x2x?xf32>"), ("?xi32", "memref<*xf32>")]
)
def test_reshape(source, shape, result):
    f = one_op(
        f"reshape %x(%s) : ({source}, memref<{shape}>) -> {result}",
        source,
        result,
        f", %s: memref<{shape}>",
    )
    x = counting(4, 6)
    same(f(x, np.int32([3, 2, 4])), x.reshape(3, 2, 4))
    with refused(rt.KernelError, "24 elements into 30"):
        f(x, np.int32([3, 2, 5]))
    if "*" in source:
        with refused(rt.KernelError, "stride"):
            f(x.T, np.int32([3, 2, 4]))


def test_a_false_cast_is_an_error():
    f = one_op("cast %x : memref<*xf32> to memref<?x3xf32>", "memref<*xf32>", "memref<?x3xf32>")
    same(f(counting(2, 3)), counting(2, 3))
    for x, words in (
        (counting(3), "rank 2, not 1"),
        (counting(2, 4), "size 3 on axis 1, not 4"),
        (counting(3, 2).T, "stride"),
    ):
        with refused(rt.KernelError, "<string>:1:", words):
            f(x)


def test_measuring():
    f = compiled(f"""
    func.func @f(%x: {ANY}, %u: memref<*xf32>, %axis: index) -> (index, index, index, index, index, index) {{
      %size = memref.dim %x, %axis : {ANY}
      %other = memref.dim %u, %axis : memref<*xf32>
      %rank = memref.rank %u : memref<*xf32>
      %m:6 = memref.extract_strided_metadata %x : {ANY} -> memref<f32>, index, index, index, index, index
      %address = memref.extract_aligned_pointer_as_index %u : memref<*xf32> -> index
      return %size, %other, %rank, %m#4, %m#5, %address : index, index, index, index, index, index
    }}""")
    x, u = counting(4, 6).T[::-2], counting(7, 8, 9)
    assert f(x, u, 1) == (4, 8, 3, -2, 6, u.ctypes.data)
    with refused(rt.KernelError, "axis 2 at rank 2"):
        f(x, u, 2)


def test_reinterpret_and_view():
    result = "memref<2x2xf32, strided<[1, 3], offset: 1>>"
    f = one_op(
        f"reinterpret_cast %x to offset: [1], sizes: [2, 2], strides: [1, 3] : memref<*xf32> to {result}",
        "memref<*xf32>",
        result,
    )
    same(f(counting(6)), [[2, 5], [3, 6]])
    f = one_op(
        "view %x[%at][%n] : memref<?xi8> to memref<?x2xf32>",
        "memref<?xi8>",
        "memref<?x2xf32>",
        ", %at: index, %n: index",
    )
    same(f(counting(6).view(np.int8), 8, 2), [[3, 4], [5, 6]])
    with refused(rt.KernelError, "multiple of 4"):
        f(counting(6).view(np.int8), 2, 1)


@pytest.mark.parametrize(
    ("element", "dtype"),
    [("i8", "i1"), ("f16", "f2"), ("f32", "f4"), ("i64", "i8"), ("complex<f64>", "c16")],
)
@pytest.mark.parametrize("form", ["?x?x{}, strided<[?, ?], offset: ?>", "*x{}"])
def test_copy(element, dtype, form):
    type = f"memref<{form.format(element)}>"
    f = compiled(
        f"func.func @f(%a: {type}, %b: {type}) {{ memref.copy %a, %b : {type} to {type}  return }}"
    )
    for source in views(counting(5, 6, dtype=dtype)):
        whole = np.zeros((source.shape[0], 2 * source.shape[1]), dtype)
        f(source, whole[::-1, ::2])
        same(whole[::-1, ::2], source)
        assert not whole[:, 1::2].any()
    square = counting(5, 5, dtype=dtype)
    f(square.T, square)  # As if all was read first.
    same(square, counting(5, 5, dtype=dtype).T)
    with refused(rt.KernelError, "size 5 to size 4 on axis 1"):
        f(square, square[:, :4].copy())


@pytest.mark.parametrize("rank", [0, 1, 5, 32])
def test_copy_at_any_rank(rank):
    type = f"memref<{'?x' * rank}f32>"
    f = compiled(
        f"func.func @f(%a: memref<*xf32>, %b: {type}) {{ memref.copy %a, %b : memref<*xf32> to {type}  return }}"
    )
    x = counting(*([2, 3, 2] + [1] * 30)[:rank]).T
    f(x, out := np.zeros(x.shape, np.float32))
    same(out, x)
    with refused(rt.KernelError, f"rank 2 to rank {rank}"):
        f(counting(2, 2), out)


def test_allocation():
    f = compiled("""
    func.func @f(%m: index, %n: index, %stride: index) -> (memref<?x?xi16>, memref<?x2xi16, strided<[?, 3], offset: 4>>) {
      %a = memref.alloc(%m, %n) {alignment = 4096} : memref<?x?xi16>
      %b = memref.alloc(%m)[%stride] : memref<?x2xi16, strided<[?, 3], offset: 4>>
      return %a, %b : memref<?x?xi16>, memref<?x2xi16, strided<[?, 3], offset: 4>>
    }""")
    a, b = f(3, 5, 10)
    assert (a.shape, a.ctypes.data % 4096, b.shape, b.strides) == ((3, 5), 0, (3, 2), (20, 6))
    assert f(0, 5, 10)[0].shape == (0, 5)
    for sizes, words in (
        ((-1, 0), "size of -1"),
        ((2**32, 2**32), "overflows"),
        ((2**30, 2**30), f"{2**61} bytes"),
    ):
        with refused(rt.KernelError, "alloc", words):
            f(*sizes, 1)


def test_realloc_keeps_the_elements_and_spares_an_argument():
    f, x = (
        one_op(
            "realloc %x(%n) : memref<?xf32> to memref<?xf32>",
            "memref<?xf32>",
            "memref<?xf32>",
            ", %n: index",
        ),
        counting(5),
    )
    same(f(x, 1000)[:5], counting(5))
    same(f(x, 2), [1, 2])
    same(x, counting(5))


def test_an_alloca_never_overflows_the_stack():
    """Neither when it is large, nor when a loop repeats it, and it does not pile up on the heap."""
    printed = in_fresh_python("""
        import resource, rt_types as rt
        f = rt.compile('''
        func.func @f(%n: index, %times: index) -> i8 {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %one = arith.constant 1 : i8
          %zero = arith.constant 0 : i8
          %r = scf.for %i = %c0 to %times step %c1 iter_args(%sum = %zero) -> i8 {
            %small = memref.alloca() : memref<4000xi8>
            %large = memref.alloca(%n) : memref<?xi8>
            %u = memref.cast %large : memref<?xi8> to memref<*xi8>
            %size = memref.dim %u, %c0 : memref<*xi8>
            %last = arith.subi %size, %c1 : index
            memref.store %one, %large[%last] : memref<?xi8>
            %v = memref.load %large[%last] : memref<?xi8>
            %next = arith.addi %sum, %v : i8
            scf.yield %next : i8
          }
          return %r : i8
        }''').f
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f(1 << 28, 3), f(4000, 256 * 1000 + 5), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 50_000)
    """)
    assert printed == "3 5 True"


def test_an_alloca_that_is_carried_around_a_loop_is_fresh_each_time():
    f = compiled("""
    func.func @f(%n: index) -> index {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %first = memref.alloca() : memref<index>
      %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%older = %first, %old = %first) -> (memref<index>, memref<index>) {
        %new = memref.alloca() : memref<index>
        memref.store %i, %new[] : memref<index>
        scf.yield %old, %new : memref<index>, memref<index>
      }
      %v = memref.load %r#0[] : memref<index>
      return %v : index
    }""")
    assert f(10) == 8


@pytest.mark.parametrize(
    ("type", "literal", "expected"),
    [
        ("2x2xi16", "[[1, -2], [3, 65535]]", [[1, -2], [3, -1]]),
        ("3xi1", "[true, false, true]", [True, False, True]),
        ("10xi1", '"0x0502"', np.bool_([1, 0, 1, 0, 0, 0, 0, 0, 0, 1])),
        ("2xui8", "[255, 0]", [255, 0]),
        ("2xi4", "[-8, 7]", [-8, 7]),
        ("index", "-5", -5),
        ("3xf32", "[0x7F800000, -1.5e3, 1.0e40]", [np.inf, -1500, np.inf]),
        ("2xf32", '"0x0000803F00000040"', [1, 2]),
        ("2xbf16", "1.5", [1.5, 1.5]),
        ("2xcomplex<f32>", "[(1.0, 2.0), (3.0, -4.0)]", [1 + 2j, 3 - 4j]),
        ("5000xcomplex<f64>", "(1.0, -2.0)", [1 - 2j] * 5000),
        ("1000x1000xi32", "7", np.full((1000, 1000), 7, np.int32)),
        ("0x3xf64", "", np.zeros((0, 3))),
    ],
)
def test_globals(type, literal, expected):
    result = compiled(f"""
    memref.global "private" constant @malloc : memref<{type}> = dense<{literal}> {{alignment = 128}}
    func.func @f() -> memref<{type}> {{
      %g = memref.get_global @malloc : memref<{type}>
      return %g : memref<{type}>
    }}""")()
    same(result, expected)
    assert (result.flags.writeable, result.ctypes.data % 128) == (False, 0)


def test_a_write_to_a_constant_is_refused():
    with refused(rt.CompileError, ":5:", "constant @c"):
        rt.compile("""
        memref.global constant @c : memref<f32> = dense<1.0>
        func.func @f(%x: f32) {
          %c = memref.get_global @c : memref<f32>
          memref.store %x, %c[] : memref<f32>
          return
        }""")


def test_calls_in_a_loop_leave_nothing_behind():
    printed = in_fresh_python("""
        import resource, numpy as np, rt_types as rt
        f = rt.compile('''
        func.func private @unranked(%x: memref<?xi8>, %c: i1, %i: index) -> memref<*xi8> {
          %own = memref.alloca(%i) : memref<?xi8>
          %either = scf.if %c -> memref<?xi8> { scf.yield %own : memref<?xi8> } else { scf.yield %x : memref<?xi8> }
          memref.copy %x, %either : memref<?xi8> to memref<?xi8>
          %u = memref.cast %x : memref<?xi8> to memref<*xi8>
          return %u : memref<*xi8>
        }
        func.func @f(%x: memref<?xi8>, %c: i1, %size: index, %times: index) -> index {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %r = scf.for %i = %c0 to %times step %c1 iter_args(%sum = %c0) -> index {
            %u = func.call @unranked(%x, %c, %size) : (memref<?xi8>, i1, index) -> memref<*xi8>
            %n = memref.dim %u, %c0 : memref<*xi8>
            %next = arith.addi %sum, %n : index
            scf.yield %next : index
          }
          return %r : index
        }''').f
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f(np.ones(50, np.int8), True, 50, 10**6), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 20_000)
    """)
    assert printed == "50000000 True"


@pytest.mark.parametrize(
    ("shape", "result"), [("2xi64", "memref<?x?xf32>"), ("?xi64", "memref<*xf32>")]
)
def test_a_reshape_cannot_wrap_around_to_the_true_count(shape, result):
    f = one_op(
        f"reshape %x(%s) : (memref<?xf32>, memref<{shape}>) -> {result}",
        "memref<?xf32>",
        result,
        f", %s: memref<{shape}>",
    )
    with refused(rt.KernelError, "4 elements into -1"):
        f(counting(4), np.int64([2**62 + 1, 4]))


@pytest.mark.parametrize(
    ("other", "op"),
    [
        ("memref<?xf64>", "memref.copy %m, %other : memref<?xf64> to memref<?xf64>"),
        ("index", "%r = memref.realloc %m(%other) : memref<?xf64> to memref<?xf64>"),
    ],
)
def test_bytes_are_counted_in_64_bits_under_a_narrow_index(command, other, op):
    """2**28 elements fit a 32-bit index, and their 2**31 bytes do not."""
    source = f"func.func @f(%m: memref<?xf64>, %other: {other}) {{ {op} return }}"
    lowered = command("opt", "-p", "rt-lower{index_bits=32}", input=source).output
    assert set(re.findall(r"arith\.muli .* : (\w+)", lowered)) == {"i64"}
