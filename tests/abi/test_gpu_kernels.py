"""The parameters of GPU kernels, beside upstream's PTX and AMDGPU metadata."""

import itertools
import json
import os
import random
import re

import pytest
import upstream

import rt_types as rt

COUNT = int(os.environ.get("RT_TYPES_RANDOM_KERNELS", 25))
VALUES = [
    "i1", "i8", "i16", "i32", "i64", "i128", "index", "f16", "bf16", "f32", "f64", "f8E4M3FN", "complex<f32>", "complex<f64>",
    "vector<2xi8>", "vector<3xi8>", "vector<3xf16>", "vector<3xf32>", "vector<4xf32>", "vector<8xf64>", "vector<2x3xf32>", "vector<1xi16>", "vector<8xi1>", "vector<2xindex>",
    "!llvm.ptr", "!llvm.ptr<1>", "!llvm.ptr<3>", "!llvm.ptr<4>", "!llvm.ptr<6>", "!llvm.array<3 x i16>", "!llvm.struct<(i8, f64, ptr<3>)>", "!llvm.struct<packed (i8, i32)>",
]  # fmt: skip
SPACES = ["", "", ", 1", ", 3", ", 4", ", 5", ", 6", ", #gpu.address_space<global>", ", #gpu.address_space<workgroup>", ", #gpu.address_space<private>"]  # fmt: skip
PIPELINES = {
    "nvptx64": "nvvm-attach-target,gpu.module(convert-gpu-to-nvvm{%s})",
    "amdgcn": "rocdl-attach-target{chip=gfx90a},gpu.module(convert-gpu-to-rocdl{chipset=gfx90a %s})",
}


def random_type(draw, is_bare):
    if draw.random() < 0.6:
        return draw.choice(VALUES)
    shape = "".join(
        draw.choice(["4x", "2x" if is_bare else "?x"]) for _ in range(draw.randint(0, 3))
    )
    shape = "*x" if not is_bare and draw.random() < 0.1 else shape
    return f"memref<{shape}{draw.choice(['f32', 'i8', 'vector<4xf32>'])}{draw.choice(SPACES)}>"


def module_of(signatures):
    kernels = (
        f"gpu.func @k{k}({', '.join(f'%a{i}: {type}' for i, type in enumerate(types))}) kernel {{ gpu.return }}"
        for k, types in enumerate(signatures)
    )
    return "module attributes {gpu.container_module} { gpu.module @kernels {\n" + "\n".join(kernels) + "\n} }"  # fmt: skip


def lowered(source, target, is_bare=False, index_bits=64, then=""):
    options = f"index-bitwidth={index_bits} use-bare-ptr-memref-call-conv={int(is_bare)}"
    passes = f"builtin.module({PIPELINES[target] % options},reconcile-unrealized-casts{then})"
    return upstream.run("mlir-opt", f"--pass-pipeline={passes}", text=source)


def upstreams_parameters(source, target, *options):
    """The offset and the size of each parameter, by kernel."""
    text = lowered(source, target, *options, then=",gpu-module-to-binary{format=isa}")
    text, found = text.replace("\\0A", "\n").replace("\\09", " "), {}
    if target == "amdgcn":
        for block in text.partition("amdhsa.kernels:")[2].split("\n  - .")[1:]:
            listed = re.findall(
                r"\.offset: +(\d+)\n(?:.*\n)??.*\.size: +(\d+)\n.*kind: +(\w+)", block
            )
            name = re.search(r"\.name: +(k\w+)", block)[1]
            found[name] = [
                (int(at), int(size)) for at, size, kind in listed if "hidden" not in kind
            ]
        return found
    for name, parameters in re.findall(r"\.entry (\w+)\(([^)]*)\)", text):
        found[name], end = [], 0
        for line in filter(str.strip, parameters.split(",")):
            if array := re.search(r"\.param \.align (\d+) \.b8 \w+\[(\d+)\]", line):
                align, size = map(int, array.groups())
            else:
                align = size = int(re.search(r"\.param \.[a-z](\d+)", line)[1]) // 8
            found[name].append((end + -end % align, size))
            end = sum(found[name][-1])
    return found


def reported(command, source, *flags):
    result = command("abi", "-", "--json", *flags, input=source)
    assert result.exit_code == 0, re.findall('"error".*|Error.*', result.output)
    return {f["name"]: f for f in json.loads(result.output)["functions"]}


def places(function):
    return [(s["offset_bytes"], s["size_bytes"]) for a in function["arguments"] for s in a["slots"]]


@pytest.mark.parametrize(("target", "is_bare", "index_bits"), list(itertools.product(PIPELINES, [False, True], [32, 64])))  # fmt: skip
def test_random_kernels_have_upstreams_offsets(command, target, is_bare, index_bits):
    draw, convention = (
        random.Random(f"{target}{is_bare}{index_bits}"),
        ["unrolled", "bare-ptr"][is_bare],
    )
    signatures = [
        [random_type(draw, is_bare) for _ in range(draw.randint(1, 7))] for _ in range(COUNT)
    ]
    source = module_of(signatures)
    wanted = upstreams_parameters(source, target, is_bare, index_bits)
    before = reported(command, source, "--target", target, "--convention", convention, "--index-bits", index_bits)  # fmt: skip
    after = lowered(
        source, target, is_bare, index_bits
    )  # It states its target, and needs no flags.
    forms = [before, reported(command, after), reported(command, upstream.generic(after))]
    for k, types in enumerate(signatures):
        abi = rt.function_abi(f"({', '.join(types)}) -> ()", convention=convention, target=target, index_bits=index_bits)  # fmt: skip
        assert [(slot.offset_bytes, slot.size_bytes) for slot in abi.slots] == wanted[f"k{k}"], (
            types
        )
        assert [places(form[f"kernels::k{k}"]) for form in forms] == [wanted[f"k{k}"]] * 3, types


@pytest.mark.parametrize(("target", "mark"), [("nvptx64", "byval"), ("amdgcn", "byref")])
def test_a_struct_that_a_pointer_stands_for(command, target, mark):
    dialect, space = ("nvvm", "") if target == "nvptx64" else ("rocdl", "<4>")
    source = f"""gpu.module @kernels {{
      llvm.func @k0(%a: i8, %map: !llvm.ptr{space} {{llvm.{mark} = !llvm.array<100 x i8>, llvm.align = 64}},
                    %s: !llvm.ptr{space} {{llvm.{mark} = !llvm.struct<(i8, f64)>}}) attributes {{gpu.kernel, {dialect}.kernel}} {{ llvm.return }}
    }}"""
    found = reported(command, source)["kernels::k0"]
    assert found["target"].startswith(target)
    assert (
        places(found)
        == upstreams_parameters(source, target)["k0"]
        == [(0, 1), (64, 100), (168, 16)]
    )


@pytest.mark.parametrize("space", ["7", "8", "#amdgpu.address_space<fat_raw_buffer>"])
def test_amds_buffer_pointers(space):
    types = ["i8", f"memref<4xf32, {space}>", "i8"]
    abi = rt.function_abi(f"({', '.join(types)}) -> ()", target="amdgcn")
    wanted = upstreams_parameters(module_of([types]), "amdgcn")["k0"]
    assert [(slot.offset_bytes, slot.size_bytes) for slot in abi.slots] == wanted


MIXED = """
module @outer attributes {gpu.container_module} {
  func.func @main(%x: memref<?xf32>) { return }
  llvm.func @printf(!llvm.ptr, ...) -> i32
  llvm.mlir.global internal constant @text("llvm.func @no()") {addr_space = 0 : i32}
  llvm.func internal fastcc @fast(%a: i32) { llvm.return }
  gpu.module @a [#rocdl.target<chip = "gfx90a">] {
    gpu.func @k(%x: memref<4xf32, 3>) workgroup(%w: memref<32xf32, 3>) private(%p: memref<1xf32, 5>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} { gpu.return }
    gpu.func @helper(%x: f32) -> f32 { gpu.return %x : f32 }
  }
  module @b { module @c { func.func private @main(i32) } }
  tt.func public @triton(%p: !tt.ptr<f32> {tt.divisibility = 16 : i32}) attributes {noinline = false} { tt.return }
  spirv.module @shaders Logical GLSL450 { spirv.func @shade() "None" { spirv.Return } }
  "my.container"() ({ "my.func"() <{sym_name = "generic"}> ({}) : () -> () }) {sym_name = "box"} : () -> ()
  hw.module @circuit(%a: i1) {}
}"""


def test_no_function_is_left_out(command):
    result = command("abi", "-", "--json", "--convention", "c-interface", input=MIXED)
    found = {f["name"]: f for f in json.loads(result.output)["functions"]}
    errors = {name: f["error"] for name, f in found.items() if "error" in f}
    assert list(found) == ["main", "printf", "fast", "a::k", "a::helper", "b::c::main", "triton", "shaders::shade", "box::generic", "circuit"]  # fmt: skip
    assert list(errors) == ["fast", "triton", "shaders::shade", "box::generic", "circuit"]
    assert "tt.func" in errors["triton"] and "fastcc" in errors["fast"] and result.exit_code == 1
    assert (found["printf"]["is_variadic"], found["printf"]["symbol"]) == (True, "printf")
    assert found["b::c::main"]["symbol"] == "_mlir_ciface_main"
    assert places(found["a::k"]) == [(0, 4), (4, 4), (8, 8), (16, 8), (24, 8)]
    assert "offset_bytes" not in found["a::helper"]["arguments"][0]["slots"][0]
    shown = command("abi", "-", input=MIXED).output
    assert "@a::@k (memref<4xf32, 3>) -> ()" in shown and "parameter buffer of 32 bytes" in shown


def test_a_header_declares_only_what_a_cpu_library_has(command):
    header = command("header", "-", input=MIXED)
    assert header.exit_code == 0 and "@main" in header.output and "@k" not in header.output


def test_no_code_is_built_for_a_gpu(command):
    result = command(
        "build", "-", "-o", "k.o", "--target", "amdgcn", input="func.func @f() { return }"
    )
    assert result.exit_code == 1 and "amdgcn" in result.output


@pytest.mark.parametrize("printed", [str, upstream.generic])
def test_calling_conventions_and_functions_without_a_prefix(command, printed):
    source = """llvm.func amdgpu_kernelcc @k(%p: !llvm.ptr<3>, %i: i32) { llvm.return }
    shape.function_library @library {
      func @same(%a: !shape.shape) -> !shape.shape { return %a : !shape.shape }
    } mapping { test.op = @same }"""
    report = json.loads(command("abi", "-", "--json", input=printed(source)).output)
    kernel, other = report["functions"]
    assert places(kernel) == [(0, 4), (4, 4)]
    assert other["name"] == "library::same" and "error" in other


@pytest.mark.parametrize("stated", ['ttg.target = "hip:gfx942"', 'llvm.target_triple = "amdgcn-amd-amdhsa"'])  # fmt: skip
def test_any_module_around_a_kernel_may_name_its_gpu(command, stated):
    source = f"""module attributes {{{stated}}} {{ gpu.module @m {{
      llvm.func @k(%p: !llvm.ptr<3>, %i: i32) attributes {{gpu.kernel}} {{ llvm.return }} }} }}"""
    (kernel,) = json.loads(command("abi", "-", "--json", input=source).output)["functions"]
    assert places(kernel) == [(0, 4), (4, 4)]


def test_a_spir_kernel_is_not_answered_as_one_for_nvidia(command):
    result = command("abi", "-", input="llvm.func spir_kernelcc @k(%i: i32) { llvm.return }")
    assert result.exit_code == 1 and "spirv64" in result.output
