"""The ops and forms that other producers than JAX write, beside StableHLO's interpreter."""

import jax
import numpy as np
import pytest
from beside_jax import agree, random
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from scipy import special, stats

import rt_types as rt
from rt_types.lowering.frontend.stablehlo.context import new_context

X, M, V, I = "tensor<2x3x3xf32>", "tensor<3x3xf32>", "tensor<3xf32>", "tensor<i32>"  # noqa: E741
NORM = "{epsilon = 0.5 : f32, feature_index = 1 : i64}"
VALUES = {
    "x": random("f4", 2, 3, 3) + 4 * np.eye(3, dtype="f4"),
    "y": random("f4", 2, 3, 3, seed=1),
    "v": abs(random("f4", 3)),
}


def program(body, *results):
    """Its results are `%r`, or `%r#0` and so on."""
    names = ", ".join(f"%r#{n}" for n in range(len(results)))
    return f"""func.func @main(%x: {X}, %y: {X}, %v: {V}) -> ({", ".join(results)}) {{
        {body}
        return {names} : {", ".join(results)}
    }}"""


def interpreted(text):
    with new_context():
        arguments = list(map(ir.DenseElementsAttr.get, VALUES.values()))
        return list(map(np.array, stablehlo.eval_module(ir.Module.parse(text), arguments)))


def run(text):
    return rt.compile(text, checked=True).main(*VALUES.values())


CASES = {
    "map": (f"""%r = "stablehlo.map"(%x, %y) ({{
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
            %c = stablehlo.subtract %a, %b : tensor<f32>
            stablehlo.return %c : tensor<f32>
        }}) {{dimensions = array<i64: 0, 1, 2>}} : ({X}, {X}) -> {X}""", X),
    "tuples, tokens and if": (f"""%k = stablehlo.after_all : !stablehlo.token
        %t = stablehlo.tuple %x, %k, %y : tuple<{X}, !stablehlo.token, {X}>
        %p = stablehlo.constant dense<false> : tensor<i1>
        %r = "stablehlo.if"(%p) ({{ stablehlo.return %x : {X} }}, {{
            %a = stablehlo.get_tuple_element %t[2] : (tuple<{X}, !stablehlo.token, {X}>) -> {X}
            stablehlo.return %a : {X}
        }}) : (tensor<i1>) -> {X}""", X),
    "a case that is out of range": (f"""%i = stablehlo.constant dense<-1> : {I}
        %r = "stablehlo.case"(%i) ({{ stablehlo.return %x : {X} }}, {{ stablehlo.return %y : {X} }}) : ({I}) -> {X}""", X),
    "a reversed window": (f"""%r = stablehlo.convolution(%x, %y) dim_numbers = [b, f, 0]x[o, i, 0]->[0, b, f],
        window = {{pad = [[1, 2]], reverse = [true]}} {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}} : ({X}, {X}) -> tensor<4x2x2xf32>""", "tensor<4x2x2xf32>"),
    "arithmetic on booleans": (f"""%p = stablehlo.compare GT, %x, %y : ({X}, {X}) -> tensor<2x3x3xi1>
        %s = stablehlo.add %p, %p : tensor<2x3x3xi1>
        %m = stablehlo.multiply %s, %p : tensor<2x3x3xi1>
        %r = stablehlo.convert %m : (tensor<2x3x3xi1>) -> {X}""", X),
    "integer powers": ("""%a = stablehlo.constant dense<[-2, -1, -1, 1, 0, 3, 2]> : tensor<7xi32>
        %b = stablehlo.constant dense<[-1, -3, -2, -5, 0, 21, 40]> : tensor<7xi32>
        %r = stablehlo.power %a, %b : tensor<7xi32>""", "tensor<7xi32>"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_ops_agree_with_the_interpreter(name):
    text = program(*CASES[name])
    agree(run(text), interpreted(text))


@pytest.mark.parametrize("flags", range(8))
def test_a_triangular_solve_inverts_the_product(flags):
    left, lower, transposed = (bool(flags >> n & 1) for n in range(3))
    unit, mode = left == lower, "TRANSPOSE" if transposed else "NO_TRANSPOSE"
    options = f"left_side = {left}, lower = {lower}, unit_diagonal = {unit}".lower()
    body = f"""%r = "stablehlo.triangular_solve"(%x, %y) {{{options}, transpose_a = #stablehlo<transpose {mode}>}} : ({X}, {X}) -> {X}"""
    solved, a = run(program(body, X)), (np.tril if lower else np.triu)(VALUES["x"])
    a = np.where(np.eye(3) * unit, np.float32(1), a.mT if transposed else a)
    agree(a @ solved if left else solved @ a, VALUES["y"])


def test_cholesky_and_einsum():
    body = f"""%s = stablehlo.einsum %x, %x, config = "bij,bkj->bik" : ({X}, {X}) -> {X}
        %r = stablehlo.cholesky %s, lower = true : {X}"""
    agree(run(program(body, X)), np.linalg.cholesky(VALUES["x"] @ VALUES["x"].mT))


def test_batch_norms():
    def normalized(x, scale, offset):
        mean, variance = x.mean((0, 2)), x.var((0, 2))
        return (x - mean[:, None]) * (scale / (variance + 0.5) ** 0.5)[:, None] + offset[:, None]

    (x, y, v), moments = VALUES.values(), f"{V}, {V}"
    training = f'%t:3 = "stablehlo.batch_norm_training"(%x, %v, %v) {NORM} : ({X}, {moments}) -> ({X}, {moments})\n'
    inference = f'%r = "stablehlo.batch_norm_inference"(%x, %v, %v, %t#1, %t#2) {NORM} : ({X}, {moments}, {moments}) -> {X}'
    gradient = f'%r:3 = "stablehlo.batch_norm_grad"(%x, %v, %t#1, %t#2, %y) {NORM} : ({X}, {V}, {moments}, {X}) -> ({X}, {moments})'
    wanted, pull = jax.vjp(normalized, x, v, v)
    agree(run(program(training.replace("%t", "%r"), X, V, V))[0], wanted)
    agree(run(program(training + inference, X)), wanted)
    agree(run(program(training + gradient, X, V, V)), pull(y))


@pytest.mark.parametrize(
    ("kind", "type", "law"),
    [("UNIFORM", "f32", stats.uniform(-2, 7)), ("NORMAL", "f32", stats.norm(-2, 5)), ("UNIFORM", "i8", stats.randint(-2, 5))],
)  # fmt: skip
def test_rng_has_its_distribution_and_a_hidden_state(kind, type, law):
    point, result = "." * (type == "f32"), f"tensor<100x100x{type}>"
    body = f"""%a = stablehlo.constant dense<-2{point}> : tensor<{type}>
        %b = stablehlo.constant dense<5{point}> : tensor<{type}>
        %s = stablehlo.constant dense<100> : tensor<2xi64>
        %r = stablehlo.rng %a, %b, %s, distribution = {kind} : (tensor<{type}>, tensor<{type}>, tensor<2xi64>) -> {result}"""
    main = rt.compile(program(body, result)).main
    first, second = (main(*VALUES.values()).ravel() for _ in range(2))
    assert max(abs((first <= x).mean() - law.cdf(x)) for x in range(-9, 10)) < 0.02
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.04


def test_a_reduction_that_widens():
    body = f"""%z = stablehlo.constant dense<0.0> : tensor<f32>
        %r = "stablehlo.reduce"(%x, %z) ({{
        ^bb0(%a: tensor<f64>, %b: tensor<f64>):
            %c = stablehlo.add %a, %b : tensor<f64>
            stablehlo.return %c : tensor<f64>
        }}) {{dimensions = array<i64: 2, 0>}} : ({X}, tensor<f32>) -> tensor<3xf64>"""
    agree(run(program(body, "tensor<3xf64>")), VALUES["x"].sum((0, 2), "f8"))


@pytest.mark.parametrize(
    "op", ["chlo.erf %x : T -> T", "stablehlo.custom_call @mhlo.erf(%x) : (T) -> T"]
)
def test_chlo_at_a_dynamic_size(op):
    text = f"func.func @main(%x: T) -> T {{ %y = {op}\n return %y : T }}"
    agree(
        rt.compile(text.replace("T", "tensor<?xf32>")).main(VALUES["v"]), special.erf(VALUES["v"])
    )
