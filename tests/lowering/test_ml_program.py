"""The globals of `ml_program`."""

import pickle

import numpy as np
import pytest
import upstream
from kernels import compiled, in_fresh_python, refused, same
from xdsl.context import Context
from xdsl.dialects import builtin, func, ml_program
from xdsl.parser import Parser

import rt_types as rt

T = "tensor<2xi32>"


def accumulator(head, type=T):
    """Adds its argument to the global, and gives the global's value before and after."""
    return f"""ml_program.global {head} : {type}
    func.func @f(%x: {type}) -> ({type}, {type}) {{
      %old = ml_program.global_load @g : {type}
      %sum = arith.addi %old, %x : {type}
      ml_program.global_store @g = %sum : {type}
      %new = ml_program.global_load @g : {type}
      return %old, %new : {type}, {type}
    }}"""


def reader(head, type=T, load="global_load"):
    return f"""ml_program.global {head} : {type}
    func.func @f() -> {type} {{
      %v = ml_program.{load} @g : {type}
      return %v : {type}
    }}"""


STATEFUL = accumulator(f"private mutable @g(dense<[1, 2]> : {T})")
X = np.int32([10, 20])


@pytest.mark.parametrize(
    ("source", "x", "first"),
    [
        (STATEFUL, X, np.int32([1, 2])),
        (accumulator(f"public mutable @g(dense<7> : {T})"), X, np.int32([7, 7])),
        (accumulator("private mutable @g"), X, np.int32([0, 0])),
        (accumulator("nested mutable @g(-3 : i16)", "i16"), 5, -3),
        (accumulator(f"private mutable @g(dense<[1, 2]> : {T})", "tensor<2xi32, #rt.layout<{0:T(4)}>>"), X, np.int32([1, 2])),
    ],
)  # fmt: skip
def test_a_loaded_value_does_not_change_at_a_later_store(source, x, first):
    f = compiled(source)
    results = [f(x) for _ in range(3)]
    for calls, (old, new) in enumerate(results):
        same(np.asarray(old), first + calls * x)
        same(np.asarray(new), first + (calls + 1) * x)


def test_a_store_may_rearrange_the_loaded_value():
    square = "tensor<2x2xi32>"
    f = compiled(f"""
    ml_program.global private mutable @g(dense<[[1, 2], [3, 4]]> : {square}) : {square}
    func.func private @flip() {{
      %old = ml_program.global_load @g : {square}
      %new = linalg.transpose ins(%old : {square}) outs(%old : {square}) permutation = [1, 0]
      ml_program.global_store @g = %new : {square}
      return
    }}
    func.func @f() -> {square} {{
      %old = ml_program.global_load @g : {square}
      %twice = arith.addi %old, %old : {square}
      func.call @flip() : () -> ()
      %new = ml_program.global_load @g : {square}
      %r = arith.subi %twice, %new : {square}
      return %r : {square}
    }}""")
    same([f(), f()], [[[1, 1], [4, 4]], [[1, 4], [1, 4]]])


RESOURCE = '{-# dialect_resources: { builtin: { w: "0x040000000100000002000000" } } #-}'


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (reader(f"private @g(dense<[1, 2]> : {T})", load="global_load_const"), [1, 2]),
        (reader(f"public @g(dense<[1, 2]> : {T})", "tensor<?xi32>"), [1, 2]),
        (reader(f"private mutable @g(dense_resource<w> : {T})") + RESOURCE, [1, 2]),
        (reader("private @g(2.5 : f32)", "f32", "global_load_const"), 2.5),
        (f"ml_program.global public mutable @unused : tensor<?xf32>\n{reader('private @g(1)', 'i64')}", 1),
    ],
)  # fmt: skip
def test_a_global_without_stores_is_no_state(source, expected):
    first, second = rt.compile(source), rt.compile(source)
    same(first.f(), expected)
    assert first.__dask_tokenize__() == second.__dask_tokenize__()


def test_each_compilation_has_state_of_its_own():
    first, second = rt.compile(STATEFUL), rt.compile(STATEFUL)
    first.f(X)
    same(second.f(X)[0], [1, 2])
    assert first.__dask_tokenize__() != second.__dask_tokenize__()
    same(pickle.loads(pickle.dumps(first)).f(X)[0], [11, 22])


def test_a_module_of_xdsls_own_classes_compiles_and_pickles():
    context = Context()
    for dialect in builtin.Builtin, func.Func, ml_program.MLProgram:
        context.load_dialect(dialect)
    text = reader(f"private @g(dense<[1, 2]> : {T})", load="global_load_const")
    module = rt.compile(Parser(context, text.replace("return", "func.return")).parse_module())
    same(module.f(), [1, 2])
    assert (
        in_fresh_python(f"import pickle; print(pickle.loads({pickle.dumps(module)}).f())")
        == "[1 2]"
    )


def test_a_library_keeps_its_state(command, tmp_path):
    text = upstream.generic(
        f"ml_program.global private @e(#ml_program.extern : {T}) : {T}\n{STATEFUL}"
    )
    upstream.tool("gcc")
    assert command("build", "-", "-o", "f.so", input=text).exit_code == 0
    assert "_mlir_ciface_f" in command("header", "-", input=text).output
    f = rt.load(tmp_path / "f.so", text).f
    same([f(X)[0], f(X)[0]], [[1, 2], [11, 22]])


def test_an_extern_global_is_found_in_a_library(tmp_path):
    upstream.run("gcc", "-shared", "-o", tmp_path / "g.so", "-xc", "-", text="int g[] = {5, 6};")
    source = reader(f"private @g(#ml_program.extern : {T})", load="global_load_const")
    same(compiled(source, shared_libs=[tmp_path / "g.so"])(), [5, 6])
    with refused(rt.CompileError, ":1:", "g"):
        rt.compile(source)


def test_the_syntax_is_upstreams():
    assert upstream.survives(f"""{STATEFUL}
    ml_program.global public @"a b"(#ml_program.extern : {T}) : {T} {{note}}
    ml_program.global nested mutable @c(#ml_program.extern<{T}>) : i32
    func.func @h() {{ %v = ml_program.global_load_const @"a b" : {T} {{note}}  return }}""")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (accumulator(f"private @g(dense<1> : {T})"), "is immutable"),
        (reader("private mutable @g", load="global_load_const"), "is mutable"),
        (reader("private @g"), "needs a value"),
        (reader("private mutable @other"), "no ml_program.global @g"),
        (reader("private mutable @g").replace(T, "i32", 1), "has the type i32"),
    ],
)
def test_what_upstream_refuses_is_a_parse_error(source, words):
    with refused(rt.ParseError, "<string>:", words):
        rt.compile(source)
    assert not upstream.accepts(source)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (accumulator(f"private mutable @g(dense<1> : {T})", "tensor<?xi32>"), "static shape"),
        (reader("private @g(dense<1> : tensor<3xi32>)"), "tensor<3xi32>"),
        (accumulator("private mutable @g(1 : i128)", "i128"), "64 bits"),
        (reader('private @g("text")'), "dense<...>"),
    ],
)
def test_a_global_that_cannot_be_stored_is_refused(source, words):
    with refused(rt.CompileError, "<string>:1:", words):
        rt.compile(source)
