"""`affine`, `scf`, `complex`, `index` and `ub` are read, refused and printed as upstream does."""

import pytest
import upstream
from kernels import refused

import rt_types as rt
from rt_types.dialects.syntax.source import read_module

HEADER = """func.func @f(%m: memref<?x?xf32>, %s: memref<f32>, %n: index, %k: index, %x: f32,
  %z: complex<f32>, %w: i32, %go: i1, %t: tensor<?xf32>, %u: tensor<1xf32>) {"""

UNARY = "abs angle conj cos exp expm1 im log log1p neg re rsqrt sign sin sqrt tan tanh".split()
BINARY = "add atan2 div mul pow sub".split()

ACCEPTED = {
    "affine": """
      %r = affine.for %i = max affine_map<()[s] -> (0, s)>()[%k] to %n step 2 iter_args(%a = %x) -> f32 {
        %v = affine.load %m[%i + symbol(%n), %i - %k * 2] {note} : memref<?x?xf32>
        affine.store %v, %m[%i, %i] : memref<?x?xf32>
        affine.store %v, %m[-%i floordiv 2 - (%k - 1), 3 * (%k mod symbol(%n))] : memref<?x?xf32>
        affine.store %v, %m[(%i + -1) ceildiv (symbol(%n) * 2), -(%i mod 3)] : memref<?x?xf32>
        affine.store %v, %s[] : memref<f32>
        %lanes = affine.vector_load %m[%i, 0] : memref<?x?xf32>, vector<2x4xf32>
        affine.vector_store %lanes, %m[%i, 0] {note} : memref<?x?xf32>, vector<2x4xf32>
        affine.prefetch %m[%i, %i + 5], read, locality<3>, data : memref<?x?xf32>
        affine.prefetch %m[0, 0], write, locality<0>, instr {note} : memref<?x?xf32>
        %q = affine.if affine_set<(d)[s] : (d >= s, d == 0, d <= 4)>(%i)[%n] -> f32 {
          affine.yield %v : f32
        } else {
          affine.yield %a : f32
        } {note}
        affine.if affine_set<() : ()>() {} else {}
        affine.for %j = affine_map<(d) -> (d)>(%i) to min affine_map<(d) -> (d + 2, 9)>(%i) {}
        affine.for %j = -3 to affine_map<(d) -> (4)>(%i) { affine.yield {note} }
        affine.yield %q : f32
      } {note}
      %p:2 = affine.parallel (%i, %j) = (max(0, %k), %k) to (min(symbol(%n), 7), %k + %n)
          step (2, 3) reduce ("addf", "andi") -> (f32, i32) { affine.yield %x, %w : f32, i32 }
      affine.parallel () = () to () {} {note}
      %a = affine.apply affine_map<(d)[s] -> (d * s)>(%n)[%k] {note}
      %b = affine.min affine_map<()[s] -> (4, s)>()[%k]
      %c = affine.max affine_map<(d) -> (d, 0)>(%n)[]
      %d = affine.linearize_index disjoint [%n, %k] by (%n, 4) {note} : index
      %e = affine.linearize_index [%n] by () : index
      %g:3 = affine.delinearize_index %n into (%k, 4) {note} : index, index, index
    """,
    "scf": """
      %r:2 = scf.parallel (%i, %j) = (%n, %n) to (%k, %k) step (%n, %k) init (%x, %w) -> (f32, i32) {
        scf.reduce(%x, %w : f32, i32) {
        ^bb0(%a: f32, %b: f32):
          scf.reduce.return %a {note} : f32
        }, {
        ^bb0(%a: i32, %b: i32):
          scf.reduce.return %b : i32
        } {note}
      } {note}
      scf.parallel (%i) = (%n) to (%k) step (%n) {}
      scf.parallel (%i) = (%n) to (%k) step (%n) { scf.reduce }
      scf.forall (%i, %j) in (%n, 4) {} {mapping = [#gpu.thread<y>, #gpu.thread<x>], note}
      scf.forall (%i, %j) = (-1, %k) to (%n, 4) step (%k, 2) { scf.forall.in_parallel {} {note} }
      %o = scf.forall (%i) in (%n) shared_outs(%out = %t) -> tensor<?xf32> {
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %u into %out[%i] [1] [1] : tensor<1xf32> into tensor<?xf32>
        }
      }
      %f = scf.for unsigned %i = %w to %w step %w iter_args(%a = %x) -> f32 : i32 {
        scf.yield {note} %a : f32
      } {note}
      scf.for %i = %n to %k step %n { scf.yield {note} }
      scf.if %go {} {note}
      scf.if %go {} else {}
      scf.if %go { scf.yield {note} } else { scf.yield {note} }
      %c:2 = scf.if %go -> (f32, i32) { scf.yield %x, %w : f32, i32 } else { scf.yield %x, %w : f32, i32 }
      %l = scf.while (%a = %x) : (f32) -> i32 {
        scf.condition(%go) {note} %w : i32
      } do {
      ^bb0(%b: i32):
        scf.yield %x : f32
      } attributes {note}
      scf.while : () -> () { scf.condition(%go) } do { scf.yield }
      %e = scf.execute_region -> f32 no_inline { cf.br ^next ^next: scf.yield %x : f32 } {note}
      %v:2 = scf.index_switch %n {note} -> f32, i32
        case -2 { scf.yield %x, %w : f32, i32 }
        default { scf.yield %x, %w : f32, i32 }
      scf.index_switch %n default {}
      scf.index_switch %n case 1 { scf.yield } case 2 { scf.yield {note} } default {}
    """,
    "complex": """
      %a = complex.constant [1.0 : f32, -0.0 : f32] {note} : complex<f32>
      %b = complex.constant [0x7FF0000000000000 : f64, 0.1] : complex<f64>
      %c = complex.constant [1 : i32, 2 : i32] : complex<i32>
      %d = complex.powi %z, %w fastmath<fast> {note} : complex<f32>, i32
      %e = complex.powi %z, %w : complex<f32>, i32
      %g = complex.bitcast %z : complex<f32> to i64
      %h = complex.eq %z, %z : complex<f32>
      %i = complex.neq %z, %z {note} : complex<f32>
      %j = complex.create %x, %x : complex<f32>
    """
    + "\n".join(
        f"%{name}{len(flags)} = complex.{name} {operands} {flags} : complex<f32>"
        for names, operands in [(UNARY, "%z"), (BINARY, "%z, %z")]
        for name in names
        for flags in ("", "fastmath<nnan,contract> {note}")
    ),
    "index": """
      %a = index.constant {note} -3
      %b = index.bool.constant false
      %c = index.cmp ult(%n, %k) {note}
      %d = index.casts %n {note} : index to si32
      %e = index.castu %w : i32 to index
      %g = index.sizeof
      %h = index.add %n, %k {note}
    """,
    "ub": """
      %a = ub.poison {note} : f32
      %b = ub.poison <#ub.poison> : vector<4xi64>
      ub.unreachable
    ^next:
    """,
}

REFUSED = {
    "%v = affine.load %m[%n] : memref<?x?xf32>": "2 subscripts, not 1",
    "%v = affine.load %m[%n * %k, 0] : memref<?x?xf32>": "not affine",
    "%v = affine.load %m[%w, 0] : memref<?x?xf32>": "i32",
    "%v = affine.load %t[0] : tensor<?xf32>": "ranked memref",
    "%v = affine.vector_load %m[0, 0] : memref<?x?xf32>, vector<4xi32>": "holds f32, not i32",
    "%v = affine.vector_load %m[0, 0] : memref<?x?xf32>, f32": "vector",
    "affine.prefetch %m[0, 0], read, locality<4>, data : memref<?x?xf32>": "locality",
    "%v = affine.apply affine_map<(d) -> (d, d)>(%n)": "one result",
    "%v = affine.apply affine_map<(d)[s] -> (d)>(%n, %k)": "1 dimensions",
    "%v = affine.min affine_map<(d) -> ()>(%n)": "at least one result",
    '%v = "affine.apply"() <{map = affine_map<(d) -> (d)>}> : () -> index': "1 operands, not 0",
    "affine.for %i = 0 to 4 step -1 {}": "positive",
    "affine.for %i = 0 to affine_map<() -> (1, 2)>() {}": "'min'",
    "%v = affine.for %i = 0 to 4 iter_args(%a = %x) -> f32 {}": "passes ()",
    "affine.for %i = 0 to 4 { scf.yield }": "affine.yield",
    "scf.execute_region { affine.yield }": "cannot end",
    "%v = affine.if affine_set<() : ()>() -> f32 { affine.yield %x : f32 }": "else",
    "affine.if affine_map<() -> ()>() {}": "affine_set",
    "affine.parallel (%i, %j) = (0) to (4, 4) {}": "2 loops",
    'affine.parallel (%i) = (0) to (4) reduce ("addf") {}': "1 reductions",
    '%v = affine.parallel () = () to () reduce ("addi") -> f32 { affine.yield %x : f32 }': "addi",
    '%v = affine.parallel () = () to () reduce ("addf") -> f32 { affine.yield %w : i32 }': "i32",
    "%v = affine.linearize_index [%n] by (2, 3) : index": "basis of 2",
    "%v:2 = affine.delinearize_index %n into (0) : index, index": "positive",
    "scf.parallel () = () to () step () {}": "at least one",
    "scf.parallel (%i, %j) = (%n) to (%n) step (%n) {}": "induction",
    "%v = scf.parallel (%i) = (%n) to (%n) step (%n) init (%x) -> f32 {}": "reductions",
    "scf.forall (%i, %j) in (4) {}": "each loop",
    "scf.forall (%i) in (4) { scf.yield }": "in_parallel",
    "scf.forall (%i) in (4) { scf.forall.in_parallel { %c = index.sizeof } }": "cannot hold",
    "%v = complex.bitcast %z : complex<f32> to i32": "bitcast",
    "%v = index.casts %w : i32 to i64": "between index and an integer",
}


@pytest.mark.parametrize("dialect", ACCEPTED)
def test_every_op_survives(dialect):
    assert upstream.survives(f"{HEADER} {ACCEPTED[dialect]} return }}")


@pytest.mark.parametrize(("line", "reason"), REFUSED.items())
def test_what_upstream_refuses_is_refused_at_its_place(line, reason):
    text = f"{HEADER}\n{line}\nreturn }}"
    assert not upstream.accepts(text)
    with refused(rt.ParseError, ":3:", reason):
        read_module(text)
