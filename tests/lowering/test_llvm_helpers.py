"""Helpers in the `llvm` dialect, as upstream's tools print them. `llc` says what they compute."""

import ctypes
import random
import re

import numpy as np
import pytest
import upstream
from kernels import compiled, counting, in_fresh_python, refused, same

import rt_types as rt
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module

# Each gives %r. The operands are %a and %b, %n from 1 to 16, the doubles %x > 0 and %y, and vectors.
INSTRUCTIONS = {
    "i32": [
        *(f"{op} i32 %a, %n" for op in "add sub mul sdiv udiv srem urem and or xor shl ashr lshr".split()),
        "add nsw nuw i32 %n, %n", "or disjoint i32 %n, 64", "udiv exact i32 %n, 1", "freeze i32 %a",
        "fptosi double %y to i32", "fptoui double %x to i32", "trunc nsw i64 5 to i32",
        *(f"call i32 @llvm.{op}.i32(i32 %a, i32 %b)" for op in "smin smax umin umax".split()),
        *(f"call i32 @llvm.{op}.sat.i32(i32 %a, i32 %b)" for op in "sadd uadd ssub usub".split()),
        *(f"call i32 @llvm.{op}.sat.i32(i32 %a, i32 %n)" for op in ("sshl", "ushl")),
        *(f"call i32 @llvm.{op}.i32(i32 %a, i1 false)" for op in ("abs", "ctlz", "cttz")),
        *(f"call i32 @llvm.{op}.i32(i32 %a)" for op in ("ctpop", "bswap", "bitreverse")),
        *(f"call i32 @llvm.{op}.i32(i32 %a, i32 %b, i32 %n)" for op in ("fshl", "fshr")),
        *(f"call i32 @llvm.{op}.i32.i32(i32 %a, i32 %b)" for op in ("scmp", "ucmp")),
        *(f"call i32 @llvm.vector.reduce.{op}.v2i32(<2 x i32> %v)" for op in "add mul and or xor smin smax umin umax".split()),
        "extractelement <2 x i32> %v, i1 %odd", "call i32 @llvm.expect.i32(i32 %a, i32 1)",
    ],
    "i64": [
        "sext i32 %a to i64", "zext i32 %a to i64", "zext nneg i32 %n to i64",
        *(f"call i64 @llvm.{op}.i64.f64(double %y)" for op in "lround llround lrint llrint".split()),
    ],
    "i1": [
        *(f"icmp {p} i32 %a, %b" for p in "eq ne slt sle sgt sge ult ule ugt uge".split()),
        *(f"fcmp {p} double %x, {y}" for p in "false oeq ogt olt one ord ueq ule une uno true".split() for y in ("%y", "0x7FF8000000000000")),
        "icmp ult ptr %out, null", "call i1 @llvm.is.fpclass.f64(double %y, i32 8)",
    ],
    "double": [
        *(f"{op} double %x, %y" for op in "fadd fsub fmul fdiv frem".split()),
        "fadd nnan ninf double %x, %y", "fneg double %y", "select i1 %odd, double %x, double %y",
        "sitofp i32 %a to double", "uitofp i32 %a to double",
        *(f"call double @llvm.{op}.f64(double %y)" for op in "fabs ceil floor trunc round roundeven rint nearbyint sin cos tan atan tanh".split()),
        *(f"call double @llvm.{op}.f64(double %x)" for op in "sqrt exp exp2 exp10 log log2 log10 sinh cosh".split()),
        *(f"call double @llvm.{op}.f64(double %x, double %y)" for op in "pow atan2 copysign minnum maxnum minimum maximum".split()),
        *(f"call double @llvm.{op}.f64(double %x, double %y, double 0.1)" for op in ("fma", "fmuladd")),
        *(f"call double @llvm.{op}.f64.i32(double %y, i32 %n)" for op in ("powi", "ldexp")),
        *(f"call double @llvm.vector.reduce.{op}.v2f64(double %x, <2 x double> %w)" for op in ("fadd", "fmul")),
        "call double @llvm.vector.reduce.fmax.v2f64(<2 x double> %w)",
    ],
    "float": ["fptrunc double %y to float", "bitcast i32 %n to float"],
    "{i32, i1}": [f"call {{i32, i1}} @llvm.{s}{op}.with.overflow.i32(i32 %a, i32 %b)" for s in "su" for op in ("add", "sub", "mul")],
    "{double, i32}": ["call {double, i32} @llvm.frexp.f64.i32(double %y)"],
    "{double, double}": ["call {double, double} @llvm.sincos.f64(double %y)"],
    "<2 x i32>": [
        "shufflevector <2 x i32> %v, <2 x i32> <i32 7, i32 8>, <2 x i32> <i32 3, i32 0>",
        "select <2 x i1> <i1 true, i1 false>, <2 x i32> %v, <2 x i32> zeroinitializer",
        "bitcast double %y to <2 x i32>", "fptosi <2 x double> %w to <2 x i32>",
    ],
}  # fmt: skip
OPERANDS = """
  %odd = trunc i32 %b to i1
  %half = insertelement <2 x i32> poison, i32 %a, i64 0
  %v = insertelement <2 x i32> %half, i32 %b, i64 1
  %w = insertelement <2 x double> <double 1.5, double 0.0>, double %y, i64 1
"""

PROGRAM = r"""
%record = type { i8, double, [3 x i16] }
$twice = comdat any
@format = private unnamed_addr constant [12 x i8] c"\C3\A9\FF%ld %.1f\00"
@table = internal constant [2 x [2 x i32]] [[2 x i32] [i32 1, i32 2], [2 x i32] [i32 3, i32 -4]]
@first = internal global %record { i8 1, double 2.5, [3 x i16] [i16 1, i16 2, i16 -3] }
@partly = global <{ i8, i32, [90 x i32] }> <{ i8 5, i32 6, [90 x i32] zeroinitializer }>
@count = dso_local global i64 3
@unused = thread_local global ptr @count
declare i32 @snprintf(ptr noundef, i64, ptr, ...) nounwind
declare i64 @strlen(ptr) memory(argmem: read)
declare double @cbrt(double)
declare void @never_called_or_defined()

define linkonce_odr i64 @twice(i64 %n) comdat { %r = shl i64 %n, 1  ret i64 %r }

define internal fastcc i16 @bump(ptr byval(%record) %copy) {
  %at = getelementptr inbounds nuw %record, ptr %copy, i32 0, i32 2, i32 2
  %old = load volatile i16, ptr %at, !tbaa !0
  %new = add i16 %old, 10
  store i16 %new, ptr %at
  ret i16 %new
}

define i64 @helper(i64 %n) {
entry:
  %text = alloca [2000000 x i8]
  call void @llvm.lifetime.start.p0(ptr %text)
  call void @llvm.memset.p0.i64(ptr %text, i8 65, i64 99, i1 false)
  %root = call double @cbrt(double 1.0e6)
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %text, i64 64, ptr @format, i64 %n, double %root)
  %length = call i64 @strlen(ptr %text)
  %bumped = call fastcc i16 @bump(ptr byval(%record) @first)
  %wide = sext i16 %bumped to i64
  switch i64 %n, label %loop [i64 -1, label %done  i64 0, label %done]
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %sum = phi i64 [%wide, %entry], [%more, %loop]
  %stack = call ptr @llvm.stacksave()
  %row = alloca i32, i64 %n
  %side = and i64 %i, 1
  %from = getelementptr [2 x [2 x i32]], ptr @table, i64 0, i64 %side, i64 1
  call void @llvm.memcpy.p0.p0.i64(ptr %row, ptr %from, i64 4, i1 false)
  %entry32 = load i32, ptr %row
  call void @llvm.stackrestore(ptr %stack)
  %entry64 = sext i32 %entry32 to i64
  %more = add nsw i64 %sum, %entry64
  %next = add i64 %i, 1
  %again = icmp slt i64 %next, %n
  br i1 %again, label %loop, label %done, !prof !{!"branch_weights", i32 9, i32 1}, !llvm.loop !3
done:
  %found = phi i64 [100, %entry], [100, %entry], [%more, %loop]
  %at = getelementptr <{ i8, i32, [90 x i32] }>, ptr @partly, i64 0, i32 1
  %six = load i32, ptr %at, align 1
  %factor = zext i32 %six to i64
  %old = load i64, ptr @count
  %new = call i64 @twice(i64 %old)
  store i64 %new, ptr @count
  %scaled = mul i64 %found, %factor
  %both = add i64 %scaled, %length
  %r = add i64 %both, %old
  ret i64 %r
}
!0 = !{!1, !1, i64 0}
!1 = !{!"short", !2, i64 0}
!2 = !{!"root"}
!3 = distinct !{!3, !{!"llvm.loop.mustprogress"}}
!llvm.module.flags = !{!4}
!4 = !{i32 1, !"wchar_size", i32 4}
"""

ADDRESS = """
  %index = memref.extract_aligned_pointer_as_index %m : memref<?xf32> -> index
  %number = arith.index_cast %index : index to i64
  %p = llvm.inttoptr %number : i64 to !llvm.ptr
"""


def beside(module, kernel, *flags):
    """`module`, with `kernel` in it, as mlir-opt prints that."""
    head, _, tail = module.rpartition("}")
    return upstream.run("mlir-opt", *flags, text=f"{head}{kernel}}}{tail}")


def imported(ir, inputs, output, *flags):
    """A kernel that calls the @helper of some LLVM IR."""
    names = ", ".join(f"%a{i}" for i in range(len(inputs)))
    typed = ", ".join(f"%a{i}: {type}" for i, type in enumerate(inputs))
    kernel = f"""func.func @f({typed}) -> {output} {{
      %r = llvm.call @helper({names}) : ({", ".join(inputs)}) -> {output}
      return %r : {output}
    }}"""
    return beside(upstream.run("mlir-translate", "--import-llvm", text=ir), kernel, *flags)


def built_by_llc(ir, folder):
    upstream.run("llc", "-filetype=obj", "-relocation-model=pic", "-o", folder / "a.o", text=ir)
    upstream.run("gcc", "-shared", "-o", folder / "a.so", folder / "a.o", "-lm")
    helper = ctypes.CDLL(str(folder / "a.so")).helper
    helper.restype = ctypes.c_int64
    return helper


@pytest.mark.parametrize("flags", [(), ("--mlir-print-op-generic",)])
def test_each_instruction_computes_what_llc_does(flags, tmp_path):
    listed = [(type, text) for type, texts in INSTRUCTIONS.items() for text in texts]
    body = "".join(
        f"%r{i} = {text}\n%p{i} = getelementptr i128, ptr %out, i64 {i}\n"
        f"store {type} %r{i}, ptr %p{i}, align 1\n"
        for i, (type, text) in enumerate(listed)
    )
    ir = f"""define i32 @helper(ptr %out, i32 %a, i32 %b, i32 %n, double %x, double %y) {{
      {OPERANDS} {body} ret i32 0 }}"""
    ours = compiled(imported(ir, ["!llvm.ptr", "i32", "i32", "i32", "f64", "f64"], "i32", *flags))
    theirs, rng = built_by_llc(ir, tmp_path), random.Random(1)
    pattern = r"llvm\.(sin|cos|sincos|tan|atan2?|tanh|exp2?|log(2|10)?|pow)\."
    is_elementary = np.array([bool(re.search(pattern, text)) for _, text in listed])
    theirs.argtypes = [ctypes.c_void_p, *[ctypes.c_int32] * 3, *[ctypes.c_double] * 2]
    for _ in range(50):
        a, b = (rng.choice([rng.randrange(-(2**31), 2**31), 1, -1]) for _ in range(2))
        operands = a, b, rng.randint(1, 16), rng.uniform(0, 9), rng.randrange(-19, 20, 2) / 2
        actual, expected = np.zeros((2, len(listed), 16), np.uint8)
        ours(actual.ctypes.data, *operands)
        theirs(expected.ctypes.data, *operands)
        # The last bits of an elementary function are not libm's.
        is_near = (abs(actual.view("i8") - expected.view("i8")) <= 3).all(1) & is_elementary
        assert [listed[i] for i in np.flatnonzero((actual != expected).any(1) & ~is_near)] == []


@pytest.mark.parametrize("flags", [(), ("--mlir-print-op-generic",), ("--mlir-print-debuginfo",)])
def test_a_translation_unit_with_globals_libc_and_loops(flags, tmp_path):
    text = imported(PROGRAM, ["i64"], "i64", *flags)
    module, theirs = rt.compile(text), built_by_llc(PROGRAM, tmp_path)
    assert list(module) == ["f"]
    for n in 0, -1, 1, 4, 2001:
        assert module.f(n) == theirs(ctypes.c_int64(n))
    assert compiled(print_module(read_module(text)))(4) == compiled(text)(4)
    assert upstream.accepts(module.lowered_mlir())


def test_a_helper_that_upstream_has_converted():
    converted = upstream.run(
        "mlir-opt",
        "--convert-scf-to-cf",
        "--convert-to-llvm",
        "--reconcile-unrealized-casts",
        text="""module {
        memref.global "private" constant @weights : memref<2x2xf32> = dense<[[1.0, 2.0], [3.0, 4.0]]>
        func.func @helper(%n: index) -> f32 {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %zero = arith.constant 0.0 : f32
          %weights = memref.get_global @weights : memref<2x2xf32>
          %copy = memref.alloc() : memref<2x2xf32>
          memref.copy %weights, %copy : memref<2x2xf32> to memref<2x2xf32>
          %sum = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> f32 {
            %weight = memref.load %copy[%i, %c1] : memref<2x2xf32>
            %more = arith.addf %sum, %weight : f32
            scf.yield %more : f32
          }
          memref.dealloc %copy : memref<2x2xf32>
          return %sum : f32
        } }""",
    )
    kernel = "func.func @f(%n: i64) -> f32 { %r = llvm.call @helper(%n) : (i64) -> f32  return %r : f32 }"
    f = compiled(beside(converted, kernel))
    assert [f(n) for n in range(3)] == [0, 2, 6]


def test_printf_and_stdout_as_cgeist_prints_them():
    text = r"""
    llvm.mlir.global external @stdout() {addr_space = 0 : i32} : !llvm.ptr
    llvm.mlir.global internal constant @str0("%d %.1f\0A\00") {addr_space = 0 : i32}
    llvm.func @printf(!llvm.ptr, ...) -> i32
    llvm.func @fprintf(!llvm.ptr, !llvm.ptr, ...) -> i32
    func.func @f(%n: i32, %x: f64) -> i32 {
      %0 = llvm.mlir.addressof @str0 : !llvm.ptr
      %1 = llvm.getelementptr %0[0, 0] : (!llvm.ptr) -> !llvm.ptr, !llvm.array<9 x i8>
      %2 = llvm.call @printf(%1, %n, %x) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr, i32, f64) -> i32
      %3 = llvm.mlir.addressof @stdout : !llvm.ptr
      %4 = llvm.load %3 : !llvm.ptr -> !llvm.ptr
      %5 = llvm.call @fprintf(%4, %1, %2, %x) : (!llvm.ptr, !llvm.ptr, i32, f64) -> i32
      return %5 : i32
    }"""
    printed = in_fresh_python(f"import rt_types; rt_types.compile({text!r}).f(12, 0.5)")
    assert printed.split() == ["12", "0.5", "7", "0.5"]


@pytest.mark.parametrize(
    "write",
    [
        "llvm.store %zero, %q : i32, !llvm.ptr",
        '"llvm.intr.memset"(%q, %byte, %four) <{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()',
    ],
)
def test_a_write_through_a_raw_pointer_counts_as_one(write):
    f = compiled(f"""
    llvm.func @clear(%q: !llvm.ptr) {{
      %zero = llvm.mlir.constant(0 : i32) : i32
      %byte = llvm.mlir.zero : i8
      %four = llvm.mlir.constant(4 : index) : i64
      {write}
      llvm.return
    }}
    func.func @f(%m: memref<?xf32>) {{ {ADDRESS} llvm.call @clear(%p) : (!llvm.ptr) -> ()  return }}""")
    x = counting(4)
    f(x[::2])  # It is copied in, and has to be copied out.
    same(x, [0, 2, 3, 4])
    x.flags.writeable = False
    with refused(rt.ArgumentError, "read-only"):
        f(x)


def test_a_memref_that_went_through_its_descriptor_still_views_its_argument():
    struct = "!llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>"
    f = compiled(f"""
    llvm.func @same(%d: {struct}) -> {struct} {{ llvm.return %d : {struct} }}
    func.func @f(%m: memref<?xf32>) -> memref<?xf32> {{
      %d = builtin.unrealized_conversion_cast %m : memref<?xf32> to {struct}
      %e = llvm.call @same(%d) : ({struct}) -> {struct}
      %r = builtin.unrealized_conversion_cast %e : {struct} to memref<?xf32>
      return %r : memref<?xf32>
    }}""")
    x = counting(3)
    assert np.shares_memory(f(x), x)


def test_a_trap_and_a_huge_alloca_fail_the_call():
    f = compiled("""
    llvm.func @helper(%n: i64) {
      %p = llvm.alloca %n x i64 : (i64) -> !llvm.ptr
      llvm.store volatile %n, %p : i64, !llvm.ptr
      llvm.intr.trap
      llvm.unreachable
    }
    func.func @f(%n: i64) { llvm.call @helper(%n) : (i64) -> ()  return }""")
    with refused(rt.KernelError, "<string>:5:", "trap"):
        f(1)
    with refused(rt.KernelError, "<string>:3:", "cannot allocate"):
        f(2**59)


CALL = "llvm.call @g(%p) : (!llvm.ptr) -> ()"
TAKE = "llvm.mlir.addressof @g : !llvm.ptr"


@pytest.mark.parametrize(
    ("symbols", "op", "words"),
    [
        ("llvm.func @g(!llvm.ptr)", CALL, "defined nowhere"),
        ("llvm.func @g(!llvm.ptr, ...)", CALL, "defined nowhere"),
        ("llvm.mlir.global external @g() : i32", TAKE, "defined nowhere"),
        ("", TAKE, "no llvm.func or llvm.mlir.global @g"),
        ("llvm.func fastcc @g(!llvm.ptr)", CALL, "fastcc"),
        ("llvm.func @g(!llvm.ptr {llvm.byval = i32})", CALL, "llvm.byval"),
        ("llvm.func @g(%p: !llvm.ptr, ...) { llvm.return }", CALL, "variadic"),
        ("llvm.func @g() { llvm.return }", TAKE, "no address"),
        ("llvm.mlir.global thread_local @g(0 : i32) : i32", TAKE, "thread-local"),
        ("llvm.mlir.global internal @g() : !llvm.array<9999999999 x i8>", TAKE, "limit"),
        ('llvm.mlir.global @g("abc") : !llvm.array<2 x i8>', TAKE, "no literal of"),
        (f"llvm.mlir.global @g() : !llvm.ptr {{ %0 = {TAKE}  llvm.return %0 : !llvm.ptr }}", TAKE, "no address"),
        ("", "llvm.call %p() : !llvm.ptr, () -> ()", "through a pointer"),
        ("", "llvm.load %p atomic acquire {alignment = 4} : !llvm.ptr -> i32", "atomic"),
        ("", "llvm.atomicrmw add %p, %n monotonic : !llvm.ptr, i32", "llvm.atomicrmw"),
        ("", 'llvm.inline_asm "nop", "" : () -> ()', "llvm.inline_asm"),
        ("", "llvm.bitcast %n : i32 to f64", "bits"),
        ("", "llvm.intr.fshl(%n, %n) : (i32, i32) -> i32", "(i32, i32, i32) -> i32"),
        ("", "llvm.mlir.constant(1.0 : f32) : i32", "no literal of i32"),
    ],
)  # fmt: skip
def test_what_is_not_supported_is_named_with_its_place(symbols, op, words):
    with refused(rt.CompileError, "<string>:1:", words, "note: "):
        rt.compile(f"{symbols} func.func @f(%p: !llvm.ptr, %n: i32) {{ {op}  return }}")


@pytest.mark.parametrize(
    ("name", "operands", "types"),
    [
        ("exp10", "(%a)", "(bf16) -> bf16"),
        ("frexp", "(%a)", "(f16) -> !llvm.struct<(f16, i32)>"),
        ("ldexp", "(%a, %n)", "(f16, i32) -> f16"),
        ("is.fpclass", "(%a) <{bit = 3 : i32}>", "(bf16) -> i1"),
        ("fshl", "(%a, %a, %a)", "(i100, i100, i100) -> i100"),
        ("smul.with.overflow", "(%a, %a)", "(i128, i128) -> !llvm.struct<(i128, i1)>"),
    ],
)
def test_an_intrinsic_is_refused_at_a_type_that_some_target_lacks(name, operands, types):
    op, type = f'"llvm.intr.{name}"{operands} : {types}', re.findall(r"\w+", types)[0]
    with refused(rt.CompileError, "<string>:1:", "f32, f64 or integers of up to 64 bits"):
        rt.compile(f"func.func @f(%a: {type}, %n: i32) {{ %r = {op}  return }}")


def test_an_alignment_of_zero_means_the_natural_one():
    """LLVM itself refuses `align 0`. An `alloca` stays one only inside a loop."""
    f = compiled("""llvm.mlir.global internal @g(5 : i32) {alignment = 0 : i64} : i32
    func.func @f(%n: i32) -> i32 {
      %g = llvm.mlir.addressof @g : !llvm.ptr
      affine.for %i = 0 to 2 {
        %p = llvm.alloca %n x i32 {alignment = 0 : i64} : (i32) -> !llvm.ptr
        llvm.store %n, %p {alignment = 0 : i64} : i32, !llvm.ptr
        %x = llvm.load %p {alignment = 0 : i64} : !llvm.ptr -> i32
        llvm.store %x, %g {alignment = 0 : i64} : i32, !llvm.ptr
      }
      %r = llvm.load %g {alignment = 0 : i64} : !llvm.ptr -> i32
      return %r : i32
    }""")
    assert f(3) == 3


@pytest.mark.parametrize(
    "symbol",
    [
        "",
        "llvm.func @g(i32)",
        "llvm.func @g(!llvm.ptr) -> i32",
        "llvm.func @g(i32, ...)",
        "func.func private @g(!llvm.ptr)",
        "llvm.func @g(%p: !llvm.ptr) { llvm.return %p : !llvm.ptr }",
    ],
)
def test_a_call_has_to_fit_its_callee(symbol):
    with refused(rt.ParseError, "<string>:1:"):
        rt.compile(f"{symbol} func.func @f(%p: !llvm.ptr) {{ {CALL}  return }}")


def test_a_module_of_helpers_alone_is_refused():
    with refused(rt.CompileError, "no func.func", "rt.load"):
        rt.compile("llvm.func @f() { llvm.return }")


def test_a_mutant_of_a_helper_compiles_or_is_refused_with_our_error():
    text, rng = imported(PROGRAM, ["i64"], "i64"), random.Random(2)
    tokens = list(re.finditer(r"%\w+|\bi\d+|\bf64|!llvm.ptr|\b\d+\b", text))
    for _ in range(20):
        old = rng.choice(tokens)
        new = rng.choice([t[0] for t in tokens if (t[0][0] == "%") == (old[0][0] == "%")])
        try:
            assert list(rt.compile(text[: old.start()] + new + text[old.end() :])) == ["f"]
        except rt.Error as error:
            assert "<string>:" in str(error)
