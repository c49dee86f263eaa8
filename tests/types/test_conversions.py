import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from xdsl.ir import Data, Dialect, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import Parser

import rt_types as rt
from rt_types.abi import queries

TABLE = {"!db.cursor": "!llvm.ptr", "!db.column<f64>": "tuple<memref<?xf64>, i64>", "!db.table": ("!db.cursor", "!db.column<f64>")}  # fmt: skip
DB = [lambda type: None, lambda type: TABLE.get(rt.format_type(type))]
MAP = ["--map", "!db.cursor = !llvm.ptr", "--map", "!db.column< f64 >=tuple<memref<?xf64>, i64>"]


@pytest.mark.parametrize("convention", ["unrolled", "c-interface", "xla"])
def test_a_converted_signature_has_the_abi_of_its_members(convention):
    found = rt.function_abi("(i8, !db.table, tuple<>) -> (i8, tuple<i8, !db.column<f64>>)", convention=convention, conversions=DB)  # fmt: skip
    flat = rt.function_abi("(i8, !llvm.ptr, memref<?xf64>, i64) -> (i8, i8, memref<?xf64>, i64)", convention=convention)  # fmt: skip
    assert [(s.type, s.size_bytes) for s in found.slots] == [
        (s.type, s.size_bytes) for s in flat.slots
    ]
    assert (found.arguments[1].members, found.results[1].members) == (flat.arguments[1:], flat.results[1:])  # fmt: skip
    assert found.result_size_bytes == flat.result_size_bytes
    absolute = [[r.offset_bytes + f.offset_bytes for r in abi.results for f in r.fields] for abi in (found, flat)]  # fmt: skip
    assert absolute[0] == absolute[1]
    table = found.arguments[1]
    assert rt.format_type(table.type) == "!db.table"
    assert rt.format_type(table.abi_type) == "tuple<!llvm.ptr, tuple<memref<?xf64>, i64>>"


def test_only_types_without_an_abi_are_converted():
    anything = [lambda type: "!llvm.ptr"]
    abi = rt.function_abi("(!a.b, i8, memref<2xi8>, tensor<2xi8>, !async.value<!a.b>) -> ()", conversions=anything)  # fmt: skip
    assert [rt.format_type(a.abi_type) for a in abi.arguments] == ["!llvm.ptr", "i8", "memref<2xi8>", "!llvm.ptr", "!async.value<!llvm.ptr>"]  # fmt: skip
    assert rt.result_abi("tuple<f64, i8>").size_bytes == 16


@pytest.mark.parametrize("type", ["memref<?x!quant.uniform<i8:f32, 0.5>>", "memref<?xvector<[4]xf32>>", "memref<?xf32, #spirv.storage_class<Uniform>>"])  # fmt: skip
def test_any_memref_has_its_slots(type, command):
    assert rt.argument_abi(type).slots == rt.argument_abi("memref<?xf32>").slots
    header = command("header", "-", input=f"func.func private @f({type})")
    assert header.exit_code == 0 and "void _mlir_ciface_f(" in header.output


def test_torchs_types_are_the_same_in_the_api_and_in_a_file(command):
    types = ["!torch.vtensor<[2, ?],si64>", "!torch.vtensor<*,f32>", "!torch.vtensor<[],bf16>", "!torch.int", "!torch.float", "!torch.bool"]  # fmt: skip
    wanted = ["memref<2x?xi64>", "memref<*xf32>", "memref<bf16>", "i64", "f64", "i1"]
    assert [rt.format_type(rt.argument_abi(type).abi_type) for type in types] == wanted
    report = json.loads(command("abi", "-", "--json", input=f"func.func private @f({', '.join(types)})").output)  # fmt: skip
    assert [(a["type"], a["abi_type"]) for a in report["functions"][0]["arguments"]] == list(zip(types, wanted, strict=True))  # fmt: skip
    same = rt.compile("func.func @f(%x: !torch.vtensor<[?],f32>, %n: !torch.int) -> (!torch.vtensor<[?],f32>, !torch.int) { return %x, %n : !torch.vtensor<[?],f32>, !torch.int }").f  # fmt: skip
    x, n = same(np.float32([1, 2]), 3)
    assert (x.tolist(), n) == ([1, 2], 3)


def count_up(type):
    return f"!a.b<{int(type.value.data or 0) + 1}>"


@pytest.mark.parametrize(
    ("conversion", "words"),
    [
        (lambda type: None, "--map '!a.b=TYPE'"),
        (lambda type: 1 / 0, "raised ZeroDivisionError"),
        (lambda type: type, "never end: !a.b to !a.b"),
        (lambda type: ("i8", type), "never end"),
        (count_up, "never end: !a.b to !a.b<1> to !a.b<2>"),
        (
            lambda type: "i8" if type.value.data == "30" else [count_up(type)] * 2,
            "the limit is 4096",
        ),
        (lambda type: 42, "gave 42"),
        (lambda type: "memref<", "gave 'memref<'"),
        (lambda type: None if "c" in str(type) else "!a.c", "becomes !a.c, which has no ABI"),
    ],
)
def test_a_bad_conversion_is_a_clear_error(conversion, words):
    source = "func.func @f(%x: !a.b) { return }"
    for ask, place in (lambda: rt.function_abi("(i8, !a.b) -> ()", conversions=[conversion]), "argument 1"), (lambda: rt.compile(source, conversions=[conversion]), "<string>:1:1"):  # fmt: skip
        with pytest.raises(rt.AbiError) as raised:
            ask()
        assert words in str(raised.value) and place in str(raised.value)


@pytest.mark.parametrize("conversions", [TABLE, DB[1], "!a.b=i8", [None], 3])
def test_conversions_are_a_list_of_functions(conversions):
    with pytest.raises(rt.ArgumentError, match="list of functions"):
        rt.argument_abi("!a.b", conversions=conversions)


def test_a_tuple_cannot_be_an_element():
    with pytest.raises(rt.AbiError, match="cannot hold"):
        rt.argument_abi("memref<2x!db.table>", conversions=DB)


SOURCE = """
!column = !db.column<f64>
func.func private @skip(!column, i64) -> !column attributes {rt.custom_call = "skip"}
func.func private @pick(%c: i1, %a: !column, %b: !column) -> !column {
  cf.cond_br %c, ^end(%a : !column), ^other
^end(%chosen: !column):
  return %chosen : !column
^other:
  %same = arith.select %c, %a, %b : !column
  cf.br ^end(%same : !column)
}
func.func @read(%first: i1, %a: !column, %b: !column, %cursor: !db.cursor) -> (!db.cursor, tuple<f64, !column>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %one = arith.constant 1 : i64
  %start = func.call @pick(%first, %a, %b) : (i1, !column, !column) -> !column
  %end = scf.for %i = %c0 to %c2 step %c1 iter_args(%c = %start) -> !column {
    %next = func.call @skip(%c, %one) : (!column, i64) -> !column
    scf.yield %next : !column
  }
  %values, %at = builtin.unrealized_conversion_cast %end : !column to memref<?xf64>, i64
  %i = arith.index_cast %at : i64 to index
  %value = memref.load %values[%i] : memref<?xf64>
  %both = builtin.unrealized_conversion_cast %value, %end : f64, !column to tuple<f64, !column>
  return %cursor, %both : !db.cursor, tuple<f64, !column>
}"""


def skip(column, count):
    return column[0], column[1] + count


def test_tuples_flow_through_a_kernel_and_its_handlers():
    module = rt.compile(SOURCE, conversions=DB, custom_calls={"skip": skip})
    a, b = (np.arange(5.0), 0), (np.arange(5.0) * 10, 1)
    cursor, (value, (values, at)) = module.read(False, a, cursor=4096, b=b)
    assert (cursor, value, values.tolist(), at) == (4096, 30, b[0].tolist(), 3)
    assert module.read(True, a, b, 0)[1][0] == 2
    assert "%a: !db.column<f64>" in module.read.__doc__
    assert module.abi("read") == rt.function_abi("(i1, !db.column<f64>, !db.column<f64>, !db.cursor) -> (!db.cursor, tuple<f64, !db.column<f64>>)", conversions=DB)  # fmt: skip
    assert "llvm.func" in module.lowered_mlir()
    for wrong, words in (a[0], "argument 'a': expected a tuple of 2 for !db.column<f64>"), ((a[0], 0.5), r"argument 'a\[1\]'"):  # fmt: skip
        with pytest.raises(rt.ArgumentError, match=words):
            module.read(True, wrong, b, 0)


PLAIN = """func.func @last(%c: !db.column<f64>) -> tuple<f64, i64> {
  %values, %n = builtin.unrealized_conversion_cast %c : !db.column<f64> to memref<?xf64>, i64
  %i = arith.index_cast %n : i64 to index
  %value = memref.load %values[%i] : memref<?xf64>
  %both = builtin.unrealized_conversion_cast %value, %n : f64, i64 to tuple<f64, i64>
  return %both : tuple<f64, i64>
}"""


def test_the_commands_and_load(command, tmp_path):
    assert "!db.column<f64> is passed as" in command("abi", "-", *MAP, input=PLAIN).output
    assert "rt_memref_1d_f64 *c_0, int64_t c_1" in command("header", "-", *MAP, input=PLAIN).output
    assert "f64 = 7.0" in command("run", "-", "[5, 7]", "1", *MAP, input=PLAIN).output
    assert "i64) -> (f64, i64)" in command("opt", *MAP, input=PLAIN).output
    assert command("explain", "-", *MAP, input=PLAIN).exit_code == 0
    assert "expected '='" in command("abi", "!a.b", "--map", "!a.b").output.lower()
    command("build", "-", "-o", "f.so", *MAP, input=PLAIN)
    assert rt.load(tmp_path / "f.so", PLAIN, conversions=DB).last((np.array([5.0, 7.0]), 1)) == (
        7,
        1,
    )


def test_a_pickle_and_the_cache_hold_the_answers_and_not_the_functions():
    script = """import pickle, sys, numpy as np, rt_types as rt
assert pickle.load(sys.stdin.buffer)((np.array([5.0, 7.0]), 1)) == (7, 1)
source = "func.func @f(%x: !a.b) -> !a.b { return %x : !a.b }"
assert [rt.compile(source, conversions=[lambda _: to]).f(255) for to in ("i8", "i16", "i8")] == [-1, 255, -1]"""
    function = rt.compile(PLAIN, conversions=DB).last
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(function), check=True)


@irdl_attr_definition
class Meters(Data[int], TypeAttribute):
    name = "units.meters"

    @classmethod
    def parse_parameter(cls, parser):
        with parser.in_angle_brackets():
            return parser.parse_integer()

    def print_parameter(self, printer):
        printer.print_string(f"<{self.data}>")


UNITS = Dialect("units", [], [Meters])


def test_a_dialect_of_ones_own():
    assert rt.parse_type("memref<2x!units.meters<32>>", dialects=[UNITS]).element_type == Meters(32)
    with pytest.raises(rt.ParseError):
        rt.parse_type("!units.meters<a>", dialects=[UNITS])
    context = rt.dialects.new_context()
    context.load_dialect(UNITS)
    source = """func.func @f(%x: memref<!units.meters<32>>) -> !units.meters<32> {
      %v = memref.load %x[] : memref<!units.meters<32>>
      return %v : !units.meters<32>
    }"""
    module = rt.compile(
        Parser(context, source).parse_module(), conversions=[lambda m: f"f{m.data}"]
    )
    assert module.f(np.array(2.5, np.float32)) == 2.5


def test_remembered_answers_are_bounded_and_keep_their_options():
    for size in range(3000):
        assert rt.format_type(rt.argument_abi(f"memref<{size}xf32>").type) == f"memref<{size}xf32>"
    assert len(queries._answers) < 2500
    type = rt.parse_type("index")
    assert [rt.result_abi(type, index_bits=bits).size_bytes for bits in (64, 32, 64)] == [8, 4, 8]
    with pytest.raises(rt.AbiError):
        rt.result_abi(type, index_bits=64.0)


PAIR = [lambda type: ("i32", "f64")]


@pytest.mark.parametrize(
    "source",
    [
        """func.func @f(%k: i32, %a: !a.p, %b: !a.p) -> !a.p {
          cf.switch %k : i32, [default: ^x(%a : !a.p), 0: ^y(%a, %k : !a.p, i32), 1: ^x(%b : !a.p)]
        ^x(%r: !a.p): return %r : !a.p
        ^y(%s: !a.p, %n: i32): return %s : !a.p }""",
        """func.func private @same(%a: !a.p) -> !a.p { return %a : !a.p }
        func.func private @apply(%g: (!a.p) -> !a.p, %a: !a.p) -> !a.p {
          %r = func.call_indirect %g(%a) : (!a.p) -> !a.p
          return %r : !a.p }
        func.func @f(%k: i32, %a: !a.p, %b: !a.p) -> !a.p {
          %g = func.constant @same : (!a.p) -> !a.p
          %r = call @apply(%g, %b) : ((!a.p) -> !a.p, !a.p) -> !a.p
          return %r : !a.p }""",
        """func.func @f(%context: !rt.kernel_context, %k: i32, %a: !a.p, %b: !a.p) {
          %x, %y = builtin.unrealized_conversion_cast %b : !a.p to i32, f64
          rt.set_output %context, 0, %x : i32
          rt.set_output %context, 1, %y : f64
          return }""",
    ],
    ids=["switch", "function value", "outputs"],
)
def test_other_ways_for_a_tuple(source):
    module = rt.compile(source, conversions=PAIR)
    assert module.f(1, (1, 2.0), (3, 4.0)) == (3, 4.0)
    assert module.abi("f").result_size_bytes == 16


def test_an_async_function_takes_a_tuple():
    source = """async.func @f(%a: !a.p) -> !async.value<f64> {
      %x, %y = builtin.unrealized_conversion_cast %a : !a.p to i32, f64
      async.return %y : f64 }"""
    assert rt.compile(source, conversions=PAIR).f((1, 2.0)).result() == 2


def test_a_member_of_a_struct_is_converted():
    source = "func.func private @f(%a: !llvm.struct<(!a.b, f32)>) { return }"
    rt.compile(source, conversions=[lambda type: "i32"])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("func.func @f(%a: !async.value<!a.p>) { return }", "several values"),
        ("func.func @f() { %p = ub.poison : !a.p \n return }", "use its members"),
        ("func.func @f(%c: !rt.kernel_context, %a: tuple<i8>) { rt.set_output %c, 0, %a : tuple<i8> \n return }", "use its members"),
        ("func.func @f(%a: tuple<!rt.kernel_context>) { return }", "never a member"),
    ],
)  # fmt: skip
def test_where_no_tuple_can_be(source, words):
    with pytest.raises(rt.Error, match=words):
        rt.compile(source, conversions=PAIR)


def test_an_answer_about_another_dialect_pickles():
    abi = rt.function_abi("(!a.p, memref<2x!a<b>, #a.c<>>) -> ()", conversions=[lambda type: "i8"])
    assert pickle.loads(pickle.dumps(abi)) == abi
