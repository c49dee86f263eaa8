"""Each sample holds every op of a dialect in each of its forms. Upstream says what they mean."""

import random
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import upstream

import rt_types as rt
from rt_types.dialects.registry import new_context
from rt_types.dialects.syntax.printer import print_module
from rt_types.dialects.syntax.source import read_module

SAMPLES = Path(__file__).parent / "samples"
DIALECTS = ["async", "bufferization", "cf", "func", "tensor", "vector"]
SHAPES = ["{}", "vector<2x4x{}>", "vector<{}>", "vector<[4]x{}>", 'tensor<?x4x{}, "encoded">']

# For each way of writing the rest of an op, the ops that are written so. `$f` is the type of `%f`.
ELEMENTWISE = {
    "%i, %i overflow<nsw, nuw> {note} : $i": "arith.addi subi muli shli",
    "%i, %i exact {note} : $i": "arith.divsi divui shrsi shrui",
    "%x, %x {note} : $x": "arith.ceildivsi ceildivui floordivsi remsi remui andi ori xori maxsi maxui minsi minui mulsi_extended mului_extended",
    "%x, %x {note} : $x, $c": "arith.addui_extended",
    "%f, %f fastmath<nnan,afn> {note} : $f": "arith.addf subf mulf divf remf maximumf minimumf maxnumf minnumf",
    "%f fastmath<fast> : $f": "arith.negf",
    "ult, %x, %x {note} : $x": "arith.cmpi",
    "une, %f, %f fastmath<nnan> {note} : $f": "arith.cmpf",
    "%c, %f, %f {note} : $c, $f": "arith.select",
    "%f fastmath<contract> {note} : $f to $d": "arith.extf",
    "%d upward fastmath<contract> : $d to $f": "arith.truncf",
    "%f, %f : $f, $f to $d": "arith.scaling_extf",
    "%d, %f downward : $d, $f to $f": "arith.scaling_truncf",
    "%i overflow<nsw> {note} : $i to $c": "arith.trunci",
    "%c {note} : $c to $i": "arith.extsi extui",
    "%i {note} : $i to $f": "arith.sitofp uitofp bitcast",
    "%f {note} : $f to $i": "arith.fptosi fptoui",
    "%x {note} : $x to $i": "arith.index_cast index_castui",
    "%f fastmath<afn> {note} : $f": "math.absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 log1p log2 round roundeven rsqrt sin sincos sinh sqrt tan tanh trunc",
    "%f {fastmath = #arith.fastmath<afn>, note} : $f": "math.isnan isinf isfinite isnormal",
    "%f, %f fastmath<afn> {note} : $f": "math.atan2 copysign powf",
    "%i {note} : $i": "math.absi ctlz cttz ctpop",
    "%i, %i {note} : $i": "math.ipowi",
    "%f, %i fastmath<afn> : $f, $i": "math.fpowi",
    "%f, %f, %f fastmath<afn> : $f": "math.fma",
    "%f to [%f, %f] fastmath<afn> : $f": "math.clampf",
}
ELEMENTS = {"f": "f32", "d": "f64", "i": "i32", "x": "index", "c": "i1"}


def sample(dialect):
    return (SAMPLES / f"{dialect}.mlir").read_text()


def elementwise_sample(shape):
    lines = ["arith.constant {note} 1 : i32"]
    for rest, names in ELEMENTWISE.items():
        dialect, _, ops = names.partition(".")
        lines += [f"{dialect}.{op} {rest}" for op in ops.split()]
    arguments = ", ".join(f"%{name}: ${name}" for name in ELEMENTS)
    text = "\n".join([f"func.func @all({arguments}) {{", *lines, "return }"])
    return re.sub(r"\$(\w)", lambda match: shape.format(ELEMENTS[match[1]]), text)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_sample_means_the_same_after_printing(dialect):
    assert upstream.survives(sample(dialect))


@pytest.mark.parametrize("shape", SHAPES)
def test_arith_and_math_mean_the_same_after_printing(shape):
    assert upstream.survives(elementwise_sample(shape))


@pytest.mark.parametrize("dialect", [*DIALECTS, "arith", "math"])
def test_a_sample_has_every_op(dialect):
    text = sample(dialect) if dialect in DIALECTS else elementwise_sample("{}")
    context = new_context()
    context.load_registered_dialect(dialect)
    defined = {op.name for op in context.get_dialect(dialect).operations}
    defined -= {"async.start", "async.wait"}  # Only the passes make these.
    assert defined <= {op.name for op in read_module(text).walk()}


def test_xdsl_opt_reads_and_prints_async_with_its_own_parser():
    command = [sys.executable, "-m", "xdsl.tools.xdsl_opt", SAMPLES / "async.mlir"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert upstream.generic(printed) == upstream.generic(sample("async"))


def mutant(text, rng):
    """`text` with one token dropped, or replaced by another of its kind."""
    kind = rng.choice([r"%\w+", r"(?<![\w%])\d+", r"(?<![\w%])[a-z_.]+\d*", r"[^\w\s]"])
    tokens = list(re.finditer(kind, text))
    old, *others = rng.choices(tokens, k=4)
    new = rng.choice(["", *(token[0] for token in others)])
    return text[: old.start()] + new + text[old.end() :]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_mutant_is_refused_with_our_error_or_can_be_read_again(dialect):
    rng, text = random.Random(4), sample(dialect)
    accepted = {print_module(read_module(text))}
    for attempt in range(300):
        with suppress(rt.ParseError):
            accepted.add(print_module(read_module(mutant(text, rng))))
        if attempt >= 30 and len(accepted) > 3:
            break
    assert len(accepted) > 3, "too few mutants were accepted to test the round trip"
    for printed in accepted:
        assert print_module(read_module(printed)) == printed
