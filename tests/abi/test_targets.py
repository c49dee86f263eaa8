"""Sizes and offsets on every target, against upstream's types and LLVM's data layouts."""

import re

import pytest
import upstream
from kernels import refused

import rt_types as rt
from rt_types.abi import xla_signature
from rt_types.abi.targets import TARGETS, find_target
from rt_types.compiler.llvm import codegen

TYPES = [
    "i1", "i7", "ui9", "i24", "i33", "i64", "si65", "i128", "i200", "i256", "i300", "index", "f16", "bf16", "f64", "f8E5M2", "f4E2M1FN",
    "complex<f16>", "complex<f64>", "complex<i8>", "!llvm.ptr", "vector<f32>", "vector<3xi1>", "vector<17xi1>", "vector<2xi8>", "vector<3xi8>",
    "vector<2xf32>", "vector<3xf32>", "vector<4xf32>", "vector<5xf64>", "vector<2x3xf16>", "vector<4xindex>", "vector<3xi24>",
    "vector<4xf8E4M3FN>", "vector<2x!llvm.ptr>", "memref<f32>", "memref<?x?xvector<4xf32>>", "memref<*xi8>",
    "f80", "f128", "complex<f128>", "vector<2xf128>", "!llvm.struct<(i8, f64, ptr)>", "!llvm.array<3 x struct<(i16, i8)>>",
]  # fmt: skip


OTHER_SYSTEMS = {
    "aarch64-apple-ios": "aarch64-apple-ios12.0",
    "aarch64-apple-ios-sim": "aarch64-apple-ios12.0-simulator",
    "arm64-apple-ios17.0-simulator": "aarch64-apple-ios17.0-simulator",
    "x86_64-apple-ios": "x86_64-apple-ios12.0-simulator",
    "aarch64-linux-android21": "aarch64-unknown-linux-android21",
    "armv7a-none-linux-androideabi21": "armv7-unknown-linux-androideabi21",
    "i686-linux-android": "i686-unknown-linux-android",
    "x86_64-linux-android": "x86_64-unknown-linux-android",
    "x86_64-w64-mingw32": "x86_64-w64-windows-gnu",
    "x86_64-pc-windows-gnu": "x86_64-pc-windows-gnu",
    "aarch64-pc-windows-gnullvm": "aarch64-pc-windows-gnu",
    "i686-w64-mingw32": "i686-w64-windows-gnu",
    "thumbv6m": "thumbv6m-unknown-none-eabi",
    "armv7em-none-eabihf": "thumbv7em-unknown-none-eabihf",
    "thumbv8m.main-none-eabi": "thumbv8m.main-unknown-none-eabi",
    "thumbv7neon-unknown-linux-gnueabihf": "thumbv7-unknown-linux-gnueabihf",
}


@pytest.mark.parametrize(("triple", "llvms"), OTHER_SYSTEMS.items())
def test_another_system_has_the_layout_of_llvm(triple, llvms):
    target = find_target(triple)
    machine = codegen.machine_for(target, "generic")
    assert machine.triple == llvms
    assert target.has_threads == bool(re.search("ios|linux", llvms))
    assert bool(target.symbol_prefix) == bool(re.search("-m:[ox]-", str(machine.target_data)))
    types = {"!llvm.ptr": "ptr", "i64": "i64", "i128": "i128", "f64": "double", "f80": "x86_fp80", "f128": "fp128",
             "vector<2xf32>": "<2 x float>", "vector<4xf32>": "<4 x float>", "vector<8xf32>": "<8 x float>"}  # fmt: skip
    text = "\n".join(f"@{i} = external global {type}" for i, type in enumerate(types.values()))
    with codegen.linked(machine, text) as module:
        for type, variable in zip(types, module.global_variables, strict=True):
            abi, theirs = rt.result_abi(type, target=triple), variable.global_value_type
            assert abi.size_bytes == machine.target_data.get_abi_size(theirs), type
            assert abi.align_bytes == machine.target_data.get_abi_alignment(theirs), type


@pytest.mark.parametrize(
    ("one", "other"),
    [("arm64-apple-ios", "arm64-apple-darwin"), ("armv7-linux-gnueabi", "armv7"), ("thumbv7em-none-eabihf", "armv7")],
)  # fmt: skip
def test_code_of_one_architecture_may_not_mix(one, other):
    assert not find_target(one).runs_code_of(find_target(other))


@pytest.mark.parametrize("index_bits", [32, 64])
@pytest.mark.parametrize("target", [*(target.triple for target in TARGETS), "i686-w64-mingw32"])
def test_frames_are_llvms(target, index_bits):
    source = "\n".join(
        f"func.func private @f{i}() -> (i8, {type}, i8)" for i, type in enumerate(TYPES)
    )
    frames = re.findall(r"declare (.*) @f\d+\(\)", upstream.llvm_ir(source, index_bits=index_bits))
    questions = [
        f"getelementptr ({frame}, ptr null, {at})"
        for frame in frames
        for at in ("i32 0, i32 1", "i32 0, i32 2", "i32 1")
    ]
    ir = "\n".join(
        f"define i32 @q{i}() {{ ret i32 ptrtoint (ptr {question} to i32) }}"
        for i, question in enumerate(questions)
    )
    answers = iter(
        map(
            int,
            re.findall(
                r"ret i32 (\d+)",
                upstream.run("opt", "-S", "-passes=instcombine", f"-mtriple={target}", text=ir),
            ),
        )
    )
    for type in TYPES:
        abi = rt.function_abi(f"() -> (i8, {type}, i8)", target=target, index_bits=index_bits)
        assert [*(r.offset_bytes for r in abi.results[1:]), abi.result_size_bytes] == [
            next(answers) for _ in range(3)
        ], type


@pytest.mark.parametrize("type", TYPES)
def test_parameters_are_upstreams(type):
    ir = upstream.llvm_ir(
        f"func.func @f(%a: {type}) -> {type} {{ return %a : {type} }}", wrappers=True
    )
    for convention, symbol in ("unrolled", "f"), ("c-interface", "_mlir_ciface_f"):
        (parameters,) = re.findall(rf"define .* @{symbol}\((.*)\)", ir)
        assert rt.function_abi(
            f"({type}) -> {type}", convention=convention
        ).num_slots == parameters.count("%")


@pytest.mark.parametrize(
    "type",
    ["memref<f32>", "memref<2x3xf32, strided<[8, 2], offset: 4>>", "memref<2xf32, strided<[?]>>", "memref<2xf32, strided<[1], offset: ?>>",
     "memref<?xf32>", "memref<*xf32>", "memref<0x3xf32>", "memref<3x0xf32>", "memref<3x0xf32, strided<[0, 1]>>", "memref<2x3xf32, affine_map<(i, j) -> (i + j * 2)>>"],
)  # fmt: skip
def test_bare_pointers_are_allowed_where_upstream_allows_them(type):
    lowered = upstream.run(
        "mlir-opt",
        "--convert-func-to-llvm=use-bare-ptr-memref-call-conv=1",
        text=f"func.func private @f({type})",
    )
    if "llvm.func" in lowered:
        assert rt.argument_abi(type, convention="bare-ptr").num_slots == 1
    else:
        with refused(rt.AbiError, "static"):
            rt.argument_abi(type, convention="bare-ptr")


@pytest.mark.parametrize(
    "triple",
    [
        "x86_64-unknown-linux-gnu",
        "x86-64",
        "arm64-apple-darwin23.1",
        "i686-pc-linux-gnu",
        "wasm32-wasi",
    ],
)
def test_the_usual_spellings_of_a_target(triple):
    assert rt.result_abi("!async.token", target=triple).size_bytes == (8 if "64" in triple else 4)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"target": "sparc"}, "riscv64-linux-gnu"), ({"target": "x86_64-linux-gnux32"}, "known"), ({"target": "i686-pc-windows-msvc"}, "known"),
     ({"index_bits": 16}, "32 or 64"), ({"convention": "c"}, "c-interface")],
)  # fmt: skip
def test_an_unknown_option_lists_the_known(options, words):
    with refused(rt.AbiError, words):
        rt.argument_abi("f32", **options)


def test_a_static_size_has_to_fit_the_index():
    with refused(rt.AbiError, "4294967296", "index_bits=64"):
        rt.argument_abi("memref<4294967296xi8>", index_bits=32)


def test_the_xla_frame():
    abi = rt.function_abi(
        "(memref<?x4xf32>, f32) -> (i32, memref<?xf32>, !async.token)", convention="xla"
    )
    assert (abi.num_slots, abi.slots[0].name) == (1 + 7 + 1, "context")
    assert ([r.offset_bytes for r in abi.results], abi.result_size_bytes) == ([0, 8, 48], 56)
    for type in "memref<*xf32>", "tensor<f32>", "none":
        with refused(rt.AbiError, type):
            rt.argument_abi(type, convention="xla")
    with refused(rt.AbiError, "multiple of 8"):
        rt.result_abi("memref<f32>", convention="xla", target="i686", index_bits=32)


def test_the_xla_conversions():
    signature = "(tensor<?xf32>, i32) -> tensor<2xi8>"
    assert (
        str(xla_signature(signature)) == "(!rt.kernel_context, memref<?xf32>, i32) -> memref<2xi8>"
    )
    assert (
        str(xla_signature(signature, results_to_outs=True))
        == "(!rt.kernel_context, memref<?xf32>, i32, memref<2xi8>) -> ()"
    )
    assert rt.function_abi(xla_signature(signature), convention="xla").num_slots == 1 + 5 + 1
    with refused(rt.AbiError, "result 0"):
        xla_signature("() -> tensor<*xf32>", results_to_outs=True)
