"""The forms in which StableHLO comes, through each way in, and what is refused."""

import io
import json
import pickle
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from beside_jax import agree, random
from jax import export, lax

import rt_types as rt

ARGUMENTS = random("f4", 3), random("int32", 2), random("f4", 2, 3)


@jax.jit
def function(x, unused, w):
    return jnp.tanh(w @ x), (w > 0).astype("uint32") - 1


def bytecode(lowered):
    lowered.compiler_ir().operation.write_bytecode(stream := io.BytesIO())
    return stream.getvalue()


def whole():
    return jax.jit(function, keep_unused=True).lower(*ARGUMENTS)


FORMS = {
    "lowered": lambda: function.lower(*ARGUMENTS),
    "exported": lambda: export.export(function)(*ARGUMENTS),
    "for several platforms": lambda: export.export(function, platforms=["tpu", "cpu"])(*ARGUMENTS),
    "text": lambda: whole().as_text(debug_info=True),
    "generic text": lambda: whole().compiler_ir().operation.get_asm(print_generic_op_form=True),
    "bytecode": lambda: bytecode(whole()),
    "portable": lambda: export.export(jax.jit(function, keep_unused=True))(*ARGUMENTS).mlir_module_serialized,
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_each_form_takes_all_of_the_arguments(form):
    agree(rt.compile(FORMS[form]()).main(*ARGUMENTS), function(*ARGUMENTS))


def test_a_module_of_bytecode_pickles():
    module = rt.compile(function.lower(*ARGUMENTS))
    agree(pickle.loads(pickle.dumps(module)).main(*ARGUMENTS), function(*ARGUMENTS))


@pytest.mark.parametrize("name", ["model.mlir", "model.mlirbc"])
def test_the_commands_take_it(command, name, tmp_path):
    text = whole().as_text().replace("\n", "\r\n").encode("utf-8-sig")
    (tmp_path / name).write_bytes(bytecode(whole()) if name.endswith("bc") else text)
    assert "4294967295" in command("run", name, "[1, 2, 3]", "[0, 0]", "[[0, 0, 0], [1, 1, 1]]").output  # fmt: skip
    assert "Copies: none" in command("explain", name).output
    assert "tensor<2x3xui32>" in json.dumps(json.loads(command("abi", name, "--json").output))
    assert command("build", name, "-o", "model.so", "--convention", "status", "--prefix", "m_").exit_code == 0  # fmt: skip
    agree(rt.load(tmp_path / "model.so").main(*ARGUMENTS), function(*ARGUMENTS))


def test_an_error_points_into_the_python_source():
    def unknown(x):
        return jax.ffi.ffi_call("nobody_has_this", jax.typeof(x))(x)

    line = unknown.__code__.co_firstlineno + 1
    with pytest.raises(rt.CompileError, match=f"test_sources.py:{line}:.*nobody_has_this"):
        rt.compile(jax.jit(unknown).lower(1.0))


def test_a_collective_of_jax_is_refused():
    with pytest.raises(rt.CompileError, match="a collective needs other devices"):
        mesh = jax.sharding.AbstractMesh((2,), ("i",))
        summed = jax.shard_map(lambda x: lax.psum(x, "i"), mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P())  # fmt: skip
        rt.compile(jax.jit(summed).trace(np.ones(2)).lower(lowering_platforms=("cpu",)))


T, Q = "tensor<2xf32>", "tensor<2x!quant.uniform<i8:f32, 0.5>>"
REFUSED = {
    f'"stablehlo.collective_broadcast"(%x) {{replica_groups = dense<0> : tensor<1x1xi64>}} : ({T}) -> {T}': "collective_broadcast': a collective",
    f'"stablehlo.infeed"(%token) : (!stablehlo.token) -> !stablehlo.token': "infeed': there is no host",  # noqa: F541
    f"stablehlo.uniform_quantize %x : ({T}) -> {Q}": "quant.uniform.* is a quantized type",
    f'"stablehlo.invented"(%x) : ({T}) -> {T}': "stablehlo.invented",
    f'"tosa.abs"(%x) : ({T}) -> {T}': "tosa.abs",
    f"stablehlo.custom_call @mhlo.topk(%x) : ({T}) -> {T}": "not those that XLA's mhlo.topk has",
    f"stablehlo.custom_call @ApproxTopK(%x) : ({T}) -> {T}": "not those that XLA's ApproxTopK has",
    f"stablehlo.add %x, %nothing : {T}": "undeclared SSA value",
    f"stablehlo.reshape %x : ({T}) -> tensor<3xf32>": r"elements \(3\)",
}  # fmt: skip


@pytest.mark.parametrize("op", REFUSED)
def test_a_refusal_has_its_place_its_reason_and_a_remedy(op):
    use = f"stablehlo.custom_call @use(%y) {{has_side_effect = true}} : ({op.rpartition('-> ')[2] if '->' in op else T}) -> ()"
    text = f"func.func @main(%x: {T}, %token: !stablehlo.token) {{\n%y = {op}\n{use}\nreturn\n}}"
    with pytest.raises(rt.Error, match=rf"<string>:2:\d+: .*{REFUSED[op]}.*\nnote: "):
        rt.compile(text)


@pytest.mark.parametrize("op", [r'stablehlo.custom_call @"\FF"() {has_side_effect = true} : () -> ()', r'"stablehlo.\FF"() : () -> ()', r'"\FF.x"() : () -> ()'])  # fmt: skip
def test_a_name_that_is_not_utf8_is_an_error(op):
    with pytest.raises(rt.Error, match="<string>"):
        rt.compile(
            f"func.func @main() {{ %t = stablehlo.after_all : !stablehlo.token\n{op}\nreturn }}"
        )


def test_deep_nesting_is_refused_before_jaxlib_recurses():
    with pytest.raises(rt.ParseError, match="nest"):
        rt.compile(f"%x = stablehlo.constant dense<{'[' * 100_000}")


@pytest.mark.parametrize(
    "damage", [lambda x: x[: len(x) // 2], lambda x: x[:40] + bytes(len(x) - 40)]
)
def test_damaged_bytecode_is_an_error(damage):
    with pytest.raises(rt.ParseError, match=r"is not bytecode that jaxlib .* can read"):
        rt.compile(damage(bytecode(whole())))


def test_without_jaxlib_the_error_names_the_extra(monkeypatch):
    text = whole().as_text()
    monkeypatch.setitem(sys.modules, "jaxlib", None)
    with pytest.raises(rt.Error, match=r"rt-types\[jax\]"):
        rt.compile(text)
