"""Files as people have them: wrapped, located, encoded, mutated, and at the limits."""

import codecs
import random
import re
from pathlib import Path

import numpy as np
import pytest
import upstream
from kernels import compiled, counting, identity, in_fresh_python, refused, same

import rt_types as rt
from rt_types.dialects.func import argument_names
from rt_types.dialects.syntax import source
from rt_types.dialects.syntax.blobs import MAX_SOURCE_BYTES
from rt_types.dialects.syntax.nesting import MAX_REGION_NESTING
from rt_types.dialects.syntax.printer import print_module

SNIPPETS = {
    text.split()[1]: text
    for text in (Path(__file__).parents[1] / "vectors/syntax.mlir").read_text().split("// -----\n")
}

WRAPPED = """
#weights = loc("model.py":1:1)
module @outer { module attributes {some.name = "größe"} {
  memref.global "private" constant @w : memref<2xf32> = dense_resource<w_1> loc(#weights)
  func.func @f() -> memref<2xf32> {
    %w = memref.get_global @w : memref<2xf32> loc(fused<"note">[#weights, "model.py":2:1 to 3:4])
    return %w : memref<2xf32> loc(#later)
  }
} }
#later = loc(unknown)
{-# dialect_resources: { builtin: { w_1: "0x040000000000803F00000040" } }, external_resources: { mlir_reproducer: { disable_threading: true } } #-}
"""

LITERALS = """
func.func @f(%x: f32, %x_1: f32, %x_1_2: f32, %x_2: f32) {
  %0 = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  %1 = arith.constant dense<[0x7FC00001, 0xFF800000, 1.0e-45, 16777216.0, 0.1]> : tensor<5xf32>
  %2 = arith.constant dense<[[(1.0, 2.0)], [(3.0, 1.0e300)]]> : tensor<2x1xcomplex<f64>>
  %3 = arith.constant dense<[true, false]> : vector<2xi1>
  %4 = arith.constant dense<[-1, 8388607]> : tensor<2xi24>
  %5 = arith.constant dense<> : tensor<0x2xi8>
  %6 = arith.constant 6.1e-05 : f16
  %7 = arith.constant 0.30000000000000004 : f64
  %8 = arith.constant dense<MANY> : tensor<120xi16>
  %9 = arith.constant dense<BITS> : tensor<120xi1>
  %10 = math.fma %x_1, %x_1_2, %x_2 {text = "\\FF\\00", utf = "é"} : f32
  cf.br ^bb1_1
^bb1_1:
  cf.br ^a_1
^a_1:
  return
}""".replace("MANY", str(list(range(120)))).replace(
    "BITS", str([n % 3 == 0 for n in range(120)]).lower()
)


def test_every_sample_means_the_same_when_printed():
    printed = [print_module(source.read_module(text)) for text in SNIPPETS.values()]
    ours, theirs = (
        upstream.run(
            "mlir-opt",
            "--split-input-file",
            "--mlir-print-op-generic",
            text="// -----\n".join(texts),
        )
        for texts in (printed, SNIPPETS.values())
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "text",
    [
        WRAPPED.replace(
            ", external_resources: { mlir_reproducer: { disable_threading: true } }", ""
        ),
        LITERALS,
    ],
    ids=["wrapped", "literals"],
)
def test_it_survives(text):
    assert upstream.survives(text)


def test_each_module_has_its_own_resources():
    same(compiled(WRAPPED)(), [1, 2])
    same(compiled(WRAPPED.replace("803F", "80BF"))(), [-1, 2])
    for wrong, words in (
        (WRAPPED.replace("w_1:", "w_2:"), "no blob for dense_resource<w_1>"),
        (WRAPPED.replace("00000040", ""), "8 bytes, not 4"),
    ):
        with refused(rt.CompileError, ":4:3", words):
            rt.compile(wrong)


@pytest.mark.parametrize(
    "save",
    [lambda t: t.replace("\n", "\r\n").encode(), lambda t: t.replace("\n", "\r").encode(), lambda t: t.encode("utf-8-sig"), lambda t: t.encode("utf-16"),
     lambda t: codecs.BOM_UTF16_BE + t.encode("utf-16-be"), lambda t: t.encode("utf-16-le")],
)  # fmt: skip
def test_however_a_file_was_saved(command, save):
    text = "// A comment.\n" + WRAPPED
    Path("clean.mlir").write_text(text, "utf-8")
    Path("mon noyau é.mlir").write_bytes(save(text))
    for name in "opt", "run":
        expected = command(name, "clean.mlir")
        assert expected.exit_code == 0
        assert (
            command(name, "mon noyau é.mlir").output
            == command(name, "-", input=save(text)).output
            == expected.output
        )


@pytest.mark.parametrize(
    ("data", "words"), [(b"ML\xefR\x0d", "bytecode"), (b"\n\n// \xe9", "<stdin>:3: byte 0xe9")]
)
def test_what_is_not_text(command, data, words):
    assert words in command("opt", input=data).stderr


def test_an_unknown_pass_lists_ours(command):
    assert "rt-lower-memrefs" in command("opt", "-p", "nope", input="").stderr


def test_the_runner_library():
    text = """
    func.func private @printMemrefF32(memref<*xf32>) attributes {llvm.emit_c_interface}
    func.func private @printMemrefI32(memref<*xi32>)
    memref.global "private" constant @g : memref<2xi32> = dense<[7, 8]>
    func.func @f(%x: memref<*xf32>) {
      %g = memref.get_global @g : memref<2xi32>
      %u = memref.cast %g : memref<2xi32> to memref<*xi32>
      call @printMemrefF32(%x) : (memref<*xf32>) -> ()
      call @printMemrefI32(%u) : (memref<*xi32>) -> ()
      return
    }"""
    printed = in_fresh_python(f"""
        import numpy as np, rt_types as rt
        rt.compile({text!r}, shared_libs=[{str(upstream.library("mlir_runner_utils"))!r}]).f(np.float32([[1, 2], [3, 4]]).T)
    """)
    assert re.findall(
        r"data =(.*?)(?:Unranked|$)",
        "".join(printed.replace("data =", "data\1").split()).replace("\1", " ="),
    ) == ["[[1,3],[2,4]]", "[7,8]"]


def test_rank_and_nesting_at_their_limits():
    shape = (2,) + (1,) * (62 if np.__version__ > "2" else 30) + (3,)
    same(compiled(identity(f"memref<{'?x' * len(shape)}f32>"))(counting(*shape)), counting(*shape))

    def nested(depth):
        return (
            "func.func @f(%c: i1) {"
            + "scf.if %c {" * depth
            + 'cf.assert %c, ""'
            + "}" * depth
            + "return }"
        )

    assert compiled(nested(MAX_REGION_NESTING - 2))(True) is None
    with refused(rt.ParseError, f"at most {MAX_REGION_NESTING} deep"):
        rt.compile(nested(100_000))


def test_a_source_past_the_limit():
    with refused(rt.ParseError, "64 MiB"):
        rt.compile(" " * (MAX_SOURCE_BYTES + 1))


def test_a_splat_is_never_expanded():
    text = "memref.global @g : memref<1000000x1000000xf32> = dense<1.5>"
    assert "dense<1.500000e+00>" in print_module(source.read_module(text))
    with refused(rt.CompileError, "limit"):
        rt.compile(text)


def mutated(rng, text, others):
    tokens = re.findall(r"\s+|[\w.$]+|.", text)
    for _ in range(rng.choice([1, 1, 2])):
        at = rng.choice([i for i, token in enumerate(tokens) if token.strip()])
        similar = [
            token
            for token in (*tokens, *others)
            if token[:1].isdigit() == tokens[at][:1].isdigit()
            and token[:1].isalpha() == tokens[at][:1].isalpha()
        ]
        tokens[at] = rng.choice(
            [
                "",
                tokens[at] * 2,
                rng.choice(similar),
                rng.choice(similar),
                rng.choice(["-1", "0", "?", "99999999999999999999", '"', "é"]),
            ]
        )
    return "".join(tokens)


@pytest.mark.parametrize("seed", range(2))
def test_mutated_text_raises_only_our_errors(seed):
    rng, texts, outcomes = random.Random(seed), [*SNIPPETS.values(), WRAPPED, LITERALS], set()
    words = sorted({word for text in texts for word in re.findall(r"[\w.$]+", text)})
    for _ in range(400):
        try:
            outcomes.add(
                type(
                    rt.compile(
                        mutated(rng, rng.choice(texts).partition("\n")[2], words), checked=True
                    )
                )
            )
        except rt.Error as error:
            outcomes.add(type(error))
    assert outcomes >= {rt.Module, rt.ParseError}


@pytest.mark.parametrize(
    "passes",
    [
        "--mlir-print-op-generic --mlir-print-debuginfo",
        "--convert-linalg-to-affine-loops --affine-loop-tile=tile-size=4 --mlir-print-debuginfo",
        "--convert-linalg-to-parallel-loops --scf-parallel-loop-tiling=parallel-loop-tile-sizes=2,2 --mlir-print-debuginfo",
        "--convert-linalg-to-loops --expand-strided-metadata --generate-runtime-verification --convert-scf-to-cf",
    ],
)
def test_what_mlir_opt_makes_of_a_kernel_still_runs(passes):
    part = "memref<5x3xf32, strided<[7, 2], offset: 8>>"
    text = f"""
    func.func @f(%a: memref<6x7xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {{
      %part = memref.subview %a[1, 1] [5, 3] [1, 2] : memref<6x7xf32> to {part}
      linalg.matmul ins(%part, %b : {part}, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
      return
    }}"""
    a, b, c = counting(6, 7), counting(3, 9), np.zeros((5, 9), np.float32)
    compiled(upstream.run("mlir-opt", *passes.split(), text=text), checked=True)(a, b, c)
    same(c, a[1:, 1::2] @ b)


def test_what_is_no_part_of_the_program_is_passed_over():
    f = compiled("""
    #file = #llvm.di_file<"a.c" in "/">
    func.func @f(%x: memref<?xf32, #gpu.address_space<global>>) -> index {
      %r = memref.rank %x : memref<?xf32, #gpu.address_space<global>> loc(fused<#file>["a.c":1:1])
      return %r : index
    }
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%root: !transform.any_op) { transform.yield }
    }""")
    assert f(counting(2)) == 1


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (
            "func.func @f(%x: f32) { %0 = vector.splat %x : vector<4xf32>  return }",
            "vector.broadcast",
        ),
        ("func.func @f() { llvm.fence seq_cst  return }", "rt.load"),
        ("func.func @f(%x: !their.type) { return }", "lower its dialect"),
    ],
)
def test_a_refusal_has_a_remedy_that_can_be_followed(text, remedy):
    with refused(rt.Error, "<string>:1:", remedy):
        rt.compile(text)


def test_any_number_of_locations_may_come_later_and_nest():
    body = "".join(f"%v{i + 1} = arith.negf %v{i} : f32 loc(#at{i})\n" for i in range(101))
    places = "".join(f"#at{i + 1} = loc(callsite(#at{i} at #at{i}))\n" for i in range(100))
    text = f"func.func @f(%v0: f32) -> f32 {{ {body} return %v101 : f32 }}\n#at0 = loc(unknown)\n{places}"
    assert compiled(text)(2) == -2


@pytest.mark.parametrize(
    ("form", "count", "words"),
    [("!async.value<{0}>", 5000, "32 deep"), ("tuple<{0}, {0}>", 25, "longer than the file")],
)
def test_aliases_count_toward_the_limits(form, count, words):
    aliases = "".join(f"!t{i + 1} = {form.format(f'!t{i}')}\n" for i in range(count))
    with refused(rt.ParseError, words):
        rt.compile(f"!t0 = f32\n{aliases}func.func @f(%a: !t{count}) {{ return }}")


@pytest.mark.parametrize("dialect", ["func", "async"])
def test_a_function_keeps_the_names_of_its_arguments(dialect):
    text = f"{dialect}.func private @f(%a_1: f32, %a_2: f32) -> !async.token"
    (function,) = source.read_module(text).ops
    assert argument_names(function) == ["a_1", "a_2"]


def test_an_async_function_takes_keywords_as_they_are_written():
    f = rt.compile("""async.func @f(%a_1: f32, %a_2: f32) -> !async.value<f32> {
      %d = arith.subf %a_1, %a_2 : f32
      async.return %d : f32
    }""").f
    assert f(a_2=1.0, a_1=3.0).result() == 2.0


def test_an_array_of_floats_may_give_their_bits():
    """That is how upstream prints these."""
    given = "func.func private @f() attributes {k = array<f32: 0xFF800000, -1.5, 0x4B7FFFFF>}"
    for text in given, print_module(source.read_module(given)):
        (function,) = source.read_module(text).ops
        assert function.attributes["k"].get_values() == (-np.inf, -1.5, 2**24 - 1)
    with refused(rt.ParseError, "'0x1FF800000' is not a value of f32"):
        source.read_module(given.replace("0xFF", "0x1FF"))
