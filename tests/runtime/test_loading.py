import weakref

import ml_dtypes
import numpy as np
import pytest
import upstream
from kernels import ANY, counting, doubling, elementwise, identity, in_fresh_python, refused, same

import rt_types as rt

# @clone is also a function of libc, which the loader would prefer.
OWNERS = """
memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]>
memref.global "private" @state : memref<2xf32> = dense<0.0>
func.func @table_of() -> memref<2xf32> { %g = memref.get_global @table : memref<2xf32>  return %g : memref<2xf32> }
func.func @state_of() -> memref<2xf32> { %g = memref.get_global @state : memref<2xf32>  return %g : memref<2xf32> }
func.func @same(%x: memref<?xf32>) -> memref<?xf32> { return %x : memref<?xf32> }
func.func @clone(%x: memref<?xf32>) -> (memref<*xf32>, memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %y = memref.alloc(%n) {alignment = 64} : memref<?xf32>
  memref.copy %x, %y : memref<?xf32> to memref<?xf32>
  %u = memref.cast %y : memref<?xf32> to memref<*xf32>
  return %u, %y : memref<*xf32>, memref<?xf32>
}"""


@pytest.mark.parametrize("wrappers", [False, True])
def test_results_find_their_owners(tmp_path, wrappers):
    path = upstream.build(OWNERS, tmp_path / "k.so", wrappers=wrappers)
    library, x = rt.load(path, OWNERS), counting(3).copy()
    assert (library.table_of().flags.writeable, library.state_of().flags.writeable) == (False, True)
    owner, view = weakref.ref(x), library.same(x)
    del x
    assert owner() is view.base
    assert "True" == in_fresh_python(f"""
        import resource, numpy as np, rt_types as rt
        clone, x = rt.load({str(path)!r}, {OWNERS!r}).clone, np.ones(1 << 18, np.float32)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for i in range(300):
            assert clone(x)[i % 2][-1] == 1
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 40_000)
    """)  # noqa: SIM300


def test_an_argument_is_written_unless_marked_or_proved(tmp_path):
    type = "memref<?x?xf32>"
    path, frozen = upstream.build(doubling(type), tmp_path / "k.so"), counting(2, 2)
    frozen.flags.writeable = False
    for signatures in doubling(type), f"func.func private @f({type} {{rt.readonly}}, {type})":
        rt.load(path, signatures).f(frozen, (out := np.zeros((2, 2), np.float32)).T)
        same(out.T, 2 * frozen)
    for signatures in (
        f"func.func private @f(%src: {type}, %dst: {type})",
        doubling(type).replace("arith.addf", "their.add"),
    ):
        with refused(rt.ArgumentError, "'src'", "read-only"):
            rt.load(path, signatures).f(frozen, out)


@pytest.mark.parametrize("index_bits", [32, 64])
def test_the_helpers_are_supplied(tmp_path, index_bits):
    source = (
        f"func.func @copy(%a: {ANY}, %b: {ANY}) {{ memref.copy %a, %b : {ANY} to {ANY}  return }}"
    )
    source += elementwise("%r0 = arith.mulf %a, %a : bf16", ["bf16"], ["bf16"])
    path = upstream.build(source, tmp_path / "k.so", index_bits=index_bits)
    assert {"memrefCopy", "__truncsfbf2"} & set(upstream.run("llvm-nm", "-u", path).split())
    library, x = (
        rt.load(path, source, index_bits=index_bits),
        np.array([1.5, 3.1], ml_dtypes.bfloat16),
    )
    library.copy(counting(3, 2).T, out := np.zeros((2, 3), np.float32))
    same(out, counting(3, 2).T)
    library.f(x, squares := np.zeros_like(x))
    same(squares.astype(float), (x * x).astype(float))


def test_bare_pointers(tmp_path):
    type = "memref<2x2xf32, strided<[4, 1], offset: 5>>"
    source = doubling(type) + identity(type).replace("@f", "@same")
    library = rt.load(
        upstream.build(source, tmp_path / "k.so", bare=True), source, convention="bare-ptr"
    )
    x, out = counting(4, 4)[1:3, 1:3], np.zeros((2, 2), np.float32)
    library.f(x, out)
    same(out, 2 * x)
    assert library.same(x).__array_interface__ == x.__array_interface__


def test_a_narrow_index_refuses_what_it_cannot_hold(tmp_path):
    source = identity("memref<?xi8, strided<[?]>>") + identity("index").replace("@f", "@g")
    library = rt.load(
        upstream.build(source, tmp_path / "k.so", index_bits=32), source, index_bits=32
    )
    with refused(rt.ArgumentError, "32 bits"):
        library.f(np.broadcast_to(np.int8(0), 2**31))
    with refused(rt.ArgumentError, "does not fit index"):
        library.g(2**31)


def test_a_rebuilt_library_is_loaded_anew(tmp_path):
    for number in 1, 2:
        source = f"func.func @f() -> i32 {{ %r = arith.constant {number} : i32  return %r : i32 }}"
        assert rt.load(upstream.build(source, tmp_path / "k.so"), source).f() == number


def test_what_is_missing_is_named(tmp_path):
    source = "func.func private @absent()  func.func @g() { call @absent() : () -> ()  return }"
    path, needy = (
        upstream.build(OWNERS, tmp_path / "k.so"),
        upstream.build(source, tmp_path / "needy.so"),
    )
    (tmp_path / "short.so").write_bytes(path.read_bytes()[:3000])
    (tmp_path / "text.so").write_text(OWNERS)
    for library, signatures, words in [
        (tmp_path / "none.so", OWNERS, "none.so: No such file"),
        (tmp_path / "short.so", OWNERS, "cut short"),
        (tmp_path / "text.so", OWNERS, "text.so"),
        (needy, source, "undefined symbol: absent"),
        (path, "func.func private @other()", "no symbol _mlir_ciface_other or other"),
        (path, "func.func private @select(memref<f32>)", "no symbol"),
    ]:
        with refused(rt.CompileError, words):
            rt.load(library, signatures)
    with refused(rt.AbiError, "@same", "none"):
        rt.load(path, "func.func private @same(none)")


@pytest.mark.parametrize("wrappers", [False, True])
def test_a_kernel_calls_a_shared_library(tmp_path, wrappers):
    f = rt.compile("""
    func.func private @clone(memref<?xf32> {rt.readonly}) -> (memref<*xf32>, memref<?xf32>) attributes {llvm.emit_c_interface}
    func.func @f(%x: memref<?xf32>) -> memref<?xf32> {
      %a:2 = func.call @clone(%x) : (memref<?xf32>) -> (memref<*xf32>, memref<?xf32>)
      %b:2 = func.call @clone(%a#1) : (memref<?xf32>) -> (memref<*xf32>, memref<?xf32>)
      memref.dealloc %a#1 : memref<?xf32>
      return %b#1 : memref<?xf32>
    }""", shared_libs=[upstream.build(OWNERS, tmp_path / "k.so", wrappers=wrappers)]).f  # fmt: skip
    same(f(counting(5)), counting(5))


def test_a_function_that_would_free_numpys_memory_is_not_called(tmp_path):
    source = "func.func @f(%x: memref<?xf32>) { memref.dealloc %x : memref<?xf32>  return }"
    with refused(rt.ArgumentError, "may free its argument 'x'"):
        rt.load(upstream.build(source, tmp_path / "k.so"), source).f(counting(3))


def test_a_bare_pointer_to_an_aligned_allocation_would_be_wrong(tmp_path):
    source = "func.func @f() -> memref<4xf32> { %m = memref.alloc() {alignment = 4096} : memref<4xf32>  return %m : memref<4xf32> }"
    with refused(rt.ArgumentError, "wrong address"):
        rt.load(
            upstream.build(source, tmp_path / "k.so", bare=True), source, convention="bare-ptr"
        ).f()


@pytest.mark.parametrize("name", ["step", "toupper", "abs"])
def test_a_helper_that_is_named_like_one_of_libcs_is_the_librarys_own(tmp_path, name):
    source = f"""func.func private @{name}(%x: i32) -> i32 attributes {{no_inline}} {{
      %y = arith.muli %x, %x : i32
      return %y : i32 }}
    func.func @f(%x: i32) -> i32 {{
      %y = call @{name}(%x) : (i32) -> i32
      return %y : i32 }}"""
    assert upstream.functions(source, tmp_path).f(7) == 49
