"""A kernel gives the same values as an operation of JAX or PyTorch as when it is called directly."""

import gc
import os
import subprocess
import sys
from random import Random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import upstream
from beside_jax import random
from layout_model import random_layout
from tensor_programs import Program

import rt_types as rt
from rt_types.abi import ffi
from rt_types.abi.native_types import struct_storage
from rt_types.abi.targets import find_target
from rt_types.lowering.calls import ffi as handlers

DOUBLE = """func.func @f(%x: tensor<?x?xf32> LAYOUT) -> (tensor<?x?xf32> LAYOUT) {
  %y = arith.addf %x, %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}"""
SCALE = """func.func @f(%a: f32, %x: memref<?xf32>) -> index {
  %zero = arith.constant 0.0 : f32
  %ok = arith.cmpf ogt, %a, %zero : f32
  cf.assert %ok, "the factor is not 100% positive"
  linalg.map ins(%x : memref<?xf32>) outs(%x : memref<?xf32>) (%v: f32, %old: f32) {
    %w = arith.mulf %a, %v : f32
    linalg.yield %w : f32
  }
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  return %n : index
}"""
X = random("f4", 3, 5)


def double(layout="{1,0}"):
    return rt.compile(DOUBLE.replace("LAYOUT", f'{{rt.layout = "{layout}"}}')).f


def like_first(x, *_):
    return x.shape


def as_tuple(results):
    return () if results is None else results if isinstance(results, tuple) else (results,)


def same(found, wanted):
    for a, b in zip(as_tuple(found), as_tuple(wanted), strict=True):
        np.testing.assert_array_equal(np.asarray(a), np.asarray(b))


def in_jax(function, *arguments, shapes=like_first):
    return jax.jit(rt.as_jax(function, shapes))(*arguments)


def in_torch(function, *arguments, shapes=like_first):
    """PyTorch checks the schema, the aliases and the fake kernel's strides."""
    op = rt.as_torch(function, shapes)
    arguments = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in arguments]
    torch.library.opcheck(op, arguments, test_utils=("test_schema", "test_faketensor"))
    return op(*arguments)


each_bridge = pytest.mark.parametrize("bridge", [in_jax, in_torch])


def test_the_structs_are_those_of_the_header(tmp_path):
    structs = {
        ffi.ApiVersion: "Api_Version", ffi.Metadata: "Metadata", ffi.MetadataExtension: "Metadata_Extension", ffi.Api: "Api",
        ffi.ErrorCreateArgs: "Error_Create_Args", ffi.Buffer: "Buffer", ffi.Buffers: "Args", ffi.CallFrame: "CallFrame",
    }  # fmt: skip
    spelled = {"error_create": "XLA_FFI_Error_Create", "buffers": "args", "type": "extension_base.type", "next": "extension_base.next"}  # fmt: skip
    facts = ["XLA_FFI_Extension_Metadata == METADATA", "XLA_FFI_Error_Code_INVALID_ARGUMENT == INVALID", "XLA_FFI_API_MAJOR == MAJOR", "offsetof(XLA_FFI_Rets, rets) == offsetof(XLA_FFI_Args, args)"]  # fmt: skip
    for struct, name in structs.items():
        storage = struct_storage(struct, find_target())
        for field, member in storage.members:
            path = "extension_base.struct_size" if (name, field) == ("Metadata_Extension", "struct_size") else spelled.get(field, field)  # fmt: skip
            facts += [f"offsetof(XLA_FFI_{name}, {path}) == {storage.offsets_bytes[field]}", f"sizeof(XLA_FFI_{name}::{path}) == {member.size_bytes}"]  # fmt: skip
    lines = ['#include "xla/ffi/api/c_api.h"', *(f"static_assert({fact});" for fact in facts)]
    (tmp_path / "check.cpp").write_text("\n".join(lines))
    numbers = f"-DMETADATA={ffi.METADATA_EXTENSION}", f"-DINVALID={ffi.INVALID_ARGUMENT}", f"-DMAJOR={ffi.MAJOR_VERSION}"  # fmt: skip
    upstream.run("g++", "-fsyntax-only", "-std=c++17", *numbers, "-I", jax.ffi.include_dir(), tmp_path / "check.cpp")  # fmt: skip


LAYOUTS = [
    "", ", strided<[?, ?], offset: ?>", ", strided<[1, ?]>", ", strided<[16, 2], offset: 3>", ", strided<[-8, 1], offset: 64>",
    ", #rt.layout<{0,1}>", ", #rt.layout<{0,1:T(2,4)}>", ", affine_map<(i, j) -> (j, i)>",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(len(LAYOUTS)))
def test_random_kernels_on_memrefs_in_random_layouts(seed):
    generator = np.random.default_rng(seed)
    dtype, element, op = [("f4", "f32", "arith.subf"), ("i1", "i8", "arith.muli"), ("c8", "complex<f32>", "complex.mul")][seed % 3]  # fmt: skip
    sizes = generator.choice(["?x?", "3x?", "3x5"])
    x, y, z = (f"memref<{sizes}x{element}{LAYOUTS[(seed + n) % len(LAYOUTS)]}>" for n in (0, 3, 6))
    fresh = z if "strided" not in z else f"memref<{sizes}x{element}>"
    function = rt.compile(f"""func.func @f(%x: {x}, %y: {y}) -> ({fresh}, {x}, {fresh}) {{
        %c0 = arith.constant 3 : index
        %c1 = arith.constant 5 : index
        %z = memref.alloc({", ".join(f"%c{n}" for n in (0, 1) if sizes[2 * n] == "?")}) : {fresh}
        linalg.generic {{indexing_maps = [{", ".join(["affine_map<(i, j) -> (i, j)>"] * 3)}], iterator_types = ["parallel", "parallel"]}}
            ins(%x : {x}) outs(%y, %z : {y}, {fresh}) {{
        ^bb0(%a: {element}, %b: {element}, %c: {element}):
            %d = {op} %a, %b : {element}
            linalg.yield %d, %b : {element}, {element}
        }}
        return %z, %x, %z : {fresh}, {x}, {fresh}
    }}""").f  # fmt: skip
    a, b = random(dtype, 2, 3, 5)
    wanted = *function(a, written := b.copy()), written
    same(in_jax(function, a, b), wanted)
    tensors = torch.tensor(a), torch.tensor(b.T.copy()).T
    op = rt.as_torch(function, like_first)
    torch.library.opcheck(op, tensors, test_utils=("test_schema", "test_faketensor"))
    same((*(results := op(*tensors)), tensors[1]), wanted)
    assert len({tensor.data_ptr() for tensor in (*results, *tensors)}) == 5


class WithoutHandlers(Program):
    custom_call = Program.elementwise


@pytest.mark.parametrize("seed", range(int(os.environ.get("RT_TYPES_PROGRAMS", 3))))
def test_a_random_program_on_tensors(seed):
    program = WithoutHandlers(seed, length=6)
    function, inputs = rt.compile(program.text, checked=seed % 2 == 1).f, program.inputs()
    wanted = tuple(x.astype(inputs[0].dtype) for x in program.expected(inputs))
    for bridge in [in_jax] if program.element == "i4" else [in_jax, in_torch]:
        same(bridge(function, *inputs, shapes=lambda *_: [x.shape for x in wanted]), wanted)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RT_TYPES_PROGRAMS", 3))))
def test_a_copy_between_random_layouts(seed):
    generator = Random(seed)
    sizes = [generator.randint(1, 5) for _ in range(4 - seed % 4)]
    shape = "".join(f"{generator.choice(['?', size])}x" for size in sizes)
    x, y = (f"memref<{shape}i16, #rt.layout<{random_layout(generator, len(sizes))}>>" for _ in "xy")  # fmt: skip
    function = rt.compile(f"""func.func @f(%x: {x}, %y: {y}) -> {y} {{
        memref.copy %x, %y : {x} to {y}
        return %y : {y}
    }}""").f
    a = random("i2", *sizes)
    same(in_jax(function, a, 0 * a), (a, a))
    written = torch.tensor(0 * a)
    same((rt.as_torch(function, like_first)(torch.tensor(a), written), written), (a, a))


@each_bridge
@pytest.mark.parametrize("layout", ["{1,0}", "{0,1}", "{1,0:T(2,2)}"])
def test_tensors_in_a_layout(bridge, layout):
    for x in X, X[:0], np.full((1, 1), 1e-42, "f4"):  # XLA's threads flush subnormals.
        same(bridge(double(layout), x), x + x)


def test_xla_assigns_its_layouts_around_the_call():
    op = rt.as_jax(double("{0,1}"), like_first)
    compiled = jax.jit(lambda x: op(op(x.T))).lower(X).compile()
    assert compiled.as_text().count(" copy(") == 1  # That of the last result.
    same(compiled(X), 4 * X.T)


@pytest.mark.parametrize(
    "layout", ["", ", #rt.layout<{0,1:E(4)}>", ", #rt.layout<{1,0:T(2,2)E(4)}>"]
)
def test_int4_arrives_packed(layout):
    type = f"memref<3x5xi4{layout}>"
    function = rt.compile(f"""func.func @f(%x: {type}, %a: i4) -> ({type}, i4) {{
        %c1 = arith.constant 1 : index
        %y = memref.alloc() : {type}
        memref.copy %x, %y : {type} to {type}
        memref.store %a, %y[%c1, %c1] : {type}
        %b = memref.load %x[%c1, %c1] : {type}
        return %y, %b : {type}, i4
    }}""").f
    x = (np.arange(15).reshape(3, 5) - 8).astype(jnp.int4)
    same(in_jax(function, x, -3, shapes=None), function(x, -3))


RESULTS = """func.func @f(%x: tensor<?x?xf32>, %p: i1) -> (tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1.0 : f32
  %a = arith.addf %x, %x : tensor<?x?xf32>
  %b = arith.mulf %x, %x : tensor<?x?xf32>
  %first, %second = scf.if %p -> (tensor<?x?xf32>, tensor<?x?xf32>) {
    scf.yield %a, %b : tensor<?x?xf32>, tensor<?x?xf32>
  } else {
    scf.yield %b, %a : tensor<?x?xf32>, tensor<?x?xf32>
  }
  %third = tensor.insert %one into %first[%c0, %c0] : tensor<?x?xf32>
  return %third, %second, %first : tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>
}"""


@each_bridge
def test_results_that_end_up_in_each_others_buffers(bridge):
    function = rt.compile(RESULTS).f
    for flag in True, False:
        same(bridge(function, X, flag), function(X, flag))


def test_a_result_is_computed_in_the_buffer_of_xla():
    function = rt.compile("""func.func @f(%n: index) -> (memref<?xi32>, index) {
        %y = memref.alloc(%n) : memref<?xi32>
        %address = memref.extract_aligned_pointer_as_index %y : memref<?xi32> -> index
        return %y, %address : memref<?xi32>, index
    }""").f
    with jax.enable_x64():
        result, address = rt.as_jax(function, lambda n: (n,))(1000)
        assert result.unsafe_buffer_pointer() == address
    with pytest.raises(jax.errors.JaxRuntimeError, match="does not fit 32 bits"):
        jax.block_until_ready(rt.as_jax(function, lambda n: (n,))(1000))


def layers(x):
    for _ in range(6):
        x = jnp.tanh(jax.nn.softmax(x @ x)) + x
    return x


def branches(x):
    return jax.lax.cond(x[0, 0] > 0, lambda: (x @ x).reshape(-1), lambda: x.reshape(-1) + 1)


@pytest.mark.parametrize("model", [layers, branches])
def test_the_result_of_a_model_is_not_copied(model, monkeypatch):
    monkeypatch.setattr(handlers, "copy_unless", lambda b, there, *_: b.check(there, "a copy"))
    x = random("f4", 40, 40)
    function = rt.compile(jax.jit(model).lower(x), cache=False).main
    for given in x, -x:
        same(rt.as_jax(function)(given), function(given))


def test_a_result_that_passes_many_branches():
    """Each has two ways to the one before it."""
    steps = (
        f"%x{n + 1} = scf.if %p -> (memref<2xf32>) {{ scf.yield %x{n} : memref<2xf32> }} else {{ scf.yield %x{n} : memref<2xf32> }}"
        for n in range(50)
    )  # fmt: skip
    function = rt.compile(f"func.func @f(%x0: memref<2xf32>, %p: i1) -> memref<2xf32> {{ {' '.join(steps)} return %x50 : memref<2xf32> }}").f  # fmt: skip
    same(rt.as_jax(function)(X[0, :2], True), X[0, :2])


@each_bridge
def test_a_tuple_stands_for_its_members(bridge):
    type = "tuple<i32, tuple<tensor<3x5xf32>, i1>>"
    function = rt.compile(f"func.func @f(%t: {type}) -> {type} {{ return %t : {type} }}").f
    same(bridge(function, 2, X, True, shapes=None), (2, X, True))


@each_bridge
def test_unranked_tensors(bridge):
    function = rt.compile("func.func @f(%x: tensor<*xf32>) -> tensor<*xf32> { return %x : tensor<*xf32> }").f  # fmt: skip
    for x in X, X[0]:
        same(bridge(function, x), x)


@each_bridge
def test_variables_are_those_of_the_module(bridge):
    module = rt.compile("""memref.global "private" @total : memref<2000xi32> = dense<5>
    func.func @f(%a: i32) -> i32 {
        %c0 = arith.constant 0 : index
        %total = memref.get_global @total : memref<2000xi32>
        %old = memref.atomic_rmw addi %a, %total[%c0] : (i32, memref<2000xi32>) -> i32
        return %old : i32
    }""")
    assert module.f(2) == 5
    assert bridge(module.f, 0, shapes=None) == 7
    assert (rt.as_jax if bridge is in_jax else rt.as_torch)(module.f)(3) == 7
    assert module.f(0) == 10


def test_a_call_that_counts_runs_though_nothing_uses_it():
    function = rt.compile("""memref.global "private" @count : memref<i32> = dense<0>
    func.func @f(%a: i32) -> i32 {
        %count = memref.get_global @count : memref<i32>
        %old = memref.atomic_rmw addi %a, %count[] : (i32, memref<i32>) -> i32
        return %old : i32
    }""").f
    first, second = rt.as_jax(function), rt.as_torch(function)
    jax.jit(lambda x: (first(1), x + 1)[1])(X).block_until_ready()
    torch.compile(lambda x: (second(2), x + 1)[1], fullgraph=True, backend="aot_eager")(torch.ones(1))  # fmt: skip
    assert function(0) == 3


@each_bridge
@pytest.mark.parametrize("convention", ["c-interface", "status"])
def test_a_loaded_function(bridge, convention, tmp_path):
    text = DOUBLE.replace("LAYOUT", '{rt.layout = "{0,1}"}')
    rt.build(text.replace("@f", "@g") + text, tmp_path / "double.so", convention)
    same(bridge(rt.load(tmp_path / "double.so").f, X), X + X)


@each_bridge
def test_tasks_and_threads_inside(bridge):
    function = rt.compile("""func.func @f(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
        %token, %value = async.execute -> !async.value<tensor<?x?xf32>> {
            %y = math.exp %x : tensor<?x?xf32>
            async.yield %y : tensor<?x?xf32>
        }
        %y = async.await %value : !async.value<tensor<?x?xf32>>
        return %y : tensor<?x?xf32>
    }""").f
    x = random("f4", 700, 700)
    same(bridge(function, x), function(x))


def test_a_call_waits_for_a_task_that_nothing_awaits():
    function = rt.compile("""func.func private @usleep(i32) -> i32
    func.func @f(%x: memref<i32>) {
        %token = async.execute {
            %time = arith.constant 50000 : i32
            %status = func.call @usleep(%time) : (i32) -> i32
            memref.store %time, %x[] : memref<i32>
            async.yield
        }
        return
    }""").f
    assert rt.as_jax(function)(jnp.int32(0)) == 50000


def test_under_our_own_jit():
    op, scale = rt.as_jax(double("{0,1:T(2,2)}"), like_first), rt.as_jax(rt.compile(SCALE).f)
    function = rt.jit(lambda x: (x, *jax.jit(scale)(3.0, x), op(x[None] + 1)))
    same(function(X[0]), (X[0], 5, 3 * X[0], 2 * (X[:1] + 1)))


def test_symbolic_shapes():
    type = "memref<?x?xf32, strided<[16, 1]>>"
    op = rt.as_jax(rt.compile(f"func.func @f(%x: {type}) -> {type} {{ return %x : {type} }}").f, like_first)  # fmt: skip
    a, b = jax.export.symbolic_shape("a, b")
    assert jax.eval_shape(op, jax.ShapeDtypeStruct((a, 5), "f4")).shape == (a, 5)
    with pytest.raises(rt.ArgumentError, match="several indices one element"):
        jax.eval_shape(op, jax.ShapeDtypeStruct((a, b), "f4"))


def test_under_the_transformations_of_jax():
    op, scale = rt.as_jax(double("{0,1}"), like_first), rt.as_jax(rt.compile(SCALE).f)
    batch, x = random("f4", 4, 3, 5), jnp.ones(3)
    same(jax.vmap(op, 1)(batch), 2 * batch.swapaxes(0, 1))
    same(jax.lax.scan(lambda total, x: (op(total) + x, None), batch[0], batch[:1])[0], 3 * batch[0])
    same(jax.vmap(scale, (0, None))(jnp.float32([2, 3]), x), ([3, 3], [[2] * 3, [3] * 3]))
    same((*scale(x=x, a=2), x), (3, [2] * 3, [1] * 3))
    twice = jax.custom_vjp(op)
    twice.defvjp(lambda x: (op(x), None), lambda _, g: (op(g),))
    same(jax.jit(jax.grad(lambda x: twice(x).sum()))(X), np.full_like(X, 2))


def test_failures_are_errors_of_the_framework():
    function = rt.compile(SCALE).f
    with pytest.raises(jax.errors.JaxRuntimeError, match="the factor is not 100% positive"):
        jax.block_until_ready(in_jax(function, -1.0, X[0], shapes=None))
    with pytest.raises(rt.KernelError, match="the factor is not 100% positive"):
        rt.as_torch(function)(-1.0, torch.ones(3))
    with pytest.raises(
        jax.errors.JaxRuntimeError, match="size 3 on axis 0, but result_shapes gave 5"
    ):
        jax.block_until_ready(in_jax(double(), X, shapes=lambda x: x.shape[::-1]))


@pytest.mark.parametrize(
    ("x", "shapes", "message"),
    [
        (X[0], like_first, "argument 'x': expected rank 2"),
        (X.astype("i4"), like_first, "argument 'x': expected elements of f32"),
        (
            X,
            lambda x: x.shape[:1],
            r"result 0 of @f is a tensor<\?x\?xf32>, and result_shapes gave",
        ),
        (X, lambda x: 3, "@f has 1 result, and result_shapes gave 3"),
        (X, lambda x: (x.sum(), 5), "depends on no array's contents"),
    ],
)
def test_wrong_types_are_errors_while_tracing(x, shapes, message):
    function = double()
    with pytest.raises(rt.ArgumentError, match=message):
        jax.eval_shape(rt.as_jax(function, shapes), x)
    with pytest.raises(rt.ArgumentError, match=message):
        rt.as_torch(function, shapes)(torch.tensor(x).to("meta"))


def test_an_index_of_32_bits():
    op = rt.as_jax(rt.compile("""module attributes {dlti.dl_spec = #dlti.dl_spec<#dlti.dl_entry<index, 32>>} {
        func.func @f(%x: memref<?x?xi8>, %axis: index) -> index {
            %size = memref.dim %x, %axis : memref<?x?xi8>
            return %size : index
        }
    }""").f)  # fmt: skip
    assert op(np.zeros((0, 2**31 - 1), "i1"), 1) == 2**31 - 1
    with pytest.raises(jax.errors.JaxRuntimeError, match="operand 0 is too large for an index"):
        jax.block_until_ready(op(np.zeros((0, 2**32 + 3), "i1"), 1))


def test_what_jax_cannot_pass_is_refused():
    module = rt.compile("""func.func @wide(%x: memref<?xf64>) { return }
        func.func @tight(%x: memref<?x?xf32, strided<[2, 1]>>) { return }
        func.func @long(%x: i64) { return }
        func.func @narrow(%x: i8) { return }""")
    for name, value, message in [
        ("wide", X[0], "jax_enable_x64"),
        ("tight", X, "several indices one element"),
        ("long", 2**31, "does not fit int32.*\nnote: .*jax_enable_x64"),
        ("long", np.array(2**40), "does not fit int32"),
        ("long", jnp.uint32(2**31), "expected a scalar of int32"),
        ("narrow", jax.random.key(0), "expected an array of numbers"),
        ("narrow", 300, "300"),
        ("narrow", jnp.int32(3), "expected a scalar of int8"),
    ]:
        with pytest.raises(rt.ArgumentError, match=message):
            rt.as_jax(module[name])(value)


@pytest.mark.parametrize("bridge", [rt.as_jax, rt.as_torch])
def test_what_cannot_be_an_operation(bridge):
    module = rt.compile("""func.func @later(%t: !async.token) { return }
        func.func @lanes(%v: vector<4xf32>) { return }
        func.func @raw(%p: !llvm.ptr) { return }""")
    for function, message in [
        (module.later, "its argument 't' is async"),
        (module.lanes, "vector<4xf32>, which is no array"),
        (module.raw, "llvm.ptr"),
        (double(), "needs a function as result_shapes, since a result has a dynamic size"),
        (np.sin, "expected a function of a module"),
    ]:
        with pytest.raises(rt.ArgumentError, match=message):
            bridge(function)


def test_a_python_handler_serves_only_pytorch():
    kept = np.ones(2, "f4")
    function = rt.compile("""func.func private @get() -> memref<2xf32> attributes {rt.custom_call = "get"}
        func.func @f() -> memref<2xf32> {
            %x = call @get() : () -> memref<2xf32>
            return %x : memref<2xf32>
        }""", custom_calls={"get": lambda: kept}).f  # fmt: skip
    with pytest.raises(rt.ArgumentError, match="it calls a handler in Python"):
        rt.as_jax(function)
    same((rt.as_torch(function)().add_(1), kept), ([2, 2], [1, 1]))


def test_an_executable_outlives_its_module():
    compiled = jax.jit(rt.as_jax(double("{0,1:T(4,4)}"), like_first)).lower(X).compile()
    jax.clear_caches()
    gc.collect()
    same(compiled(X), X + X)


REPLAY = """
import sys, jax, numpy as np, pathlib, rt_types as rt
jax.config.update("jax_compilation_cache_dir", "xla")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
saved, x = pathlib.Path("exported"), np.float32([[3]])
if saved.exists():
    replay = jax.export.deserialize(saved.read_bytes()).call
    try:
        print(replay(x))
    except jax.errors.JaxRuntimeError as error:
        print("unregistered" * ("rt_types.f" in str(error)))
for text in sys.argv[1:]:
    op = jax.jit(rt.as_jax(rt.compile(text).f, lambda x: x.shape))
    print(op(x).item())
if saved.exists():
    print(replay(x).item())
else:
    (target,) = {word.split("(")[0][1:] for word in op.lower(x).as_text().split() if word.startswith("@rt_types")}
    unchecked = [jax.export.DisabledSafetyCheck.custom_call(target)]
    saved.write_bytes(jax.export.export(op, disabled_checks=unchecked)(x).serialize())
"""


def test_another_process_finds_a_kernel_by_its_contents(tmp_path):
    def run(*texts):
        done = subprocess.run([sys.executable, "-c", REPLAY, *texts], cwd=tmp_path, capture_output=True, text=True, env=os.environ)  # fmt: skip
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    added = DOUBLE.replace("LAYOUT", "")
    assert run(added) == ["6.0"]
    assert run(added.replace("addf", "mulf"), added) == ["unregistered", "9.0", "6.0", "6.0"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_inductor_export_and_autograd():
    op, scale = rt.as_torch(double("{0,1}"), like_first), rt.as_torch(rt.compile(SCALE).f)
    op.register_autograd(lambda _, gradient: op(gradient))
    x = torch.tensor(X, requires_grad=True)
    torch.library.opcheck(op, (x,))

    class Model(torch.nn.Module):
        def forward(self, x):
            row = x[0].detach() + 1
            return op(x + 1).T + scale(2.0, row), row

    wanted = (2 * (X + 1)).T + 5, 2 * (X[0] + 1)
    result, row = torch.compile(Model(), fullgraph=True, dynamic=True)(x)
    result.sum().backward()
    same((result.detach(), row, x.grad), (*wanted, np.full_like(X, 2)))
    same(torch.export.export(Model(), (x.detach(),)).module()(x.detach()), wanted)
