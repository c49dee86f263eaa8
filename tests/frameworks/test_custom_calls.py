"""StableHLO's `custom_call`, and the layouts that it and a function ask for."""

import ctypes

import jax
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout

import rt_types as rt

X = np.arange(6, dtype="f4").reshape(2, 3)


def test_ffi_call_gives_attributes_and_layouts():
    def handler(x, n, *, factor, name, flag, table, nested):
        assert x.flags.f_contiguous and not x.flags.writeable and n.dtype == np.uint32
        assert (name, flag, table.tolist(), nested) == ("a", True, [1, 2], {"big": 2**32 - 1})
        return x * factor, n + 1

    def function(x, n):
        layouts = {"input_layouts": [(1, 0), ()], "output_layouts": [(1, 0), ()]}
        call = jax.ffi.ffi_call("mine", (x, n), input_output_aliases={0: 0}, **layouts)
        numbers = {"factor": np.float32(2), "table": np.int32([1, 2])}
        y, n = call(x, n, name="a", flag=True, nested={"big": np.uint32(2**32 - 1)}, **numbers)
        return y + x, n

    y, n = rt.jit(function, custom_calls={"mine": handler})(X, np.uint32(2**31))
    assert (y == 3 * X).all() and n == np.uint32(2**31 + 1)
    with pytest.raises(rt.CompileError, match=r"test_custom_calls.py:\d+.*no handler.*'mine'"):
        rt.jit(function)(X, np.uint32(0))


@pytest.mark.parametrize(("config", "expected"), [("a=1", "a=1"), (b"\xff\0", b"\xff\0")])
def test_a_legacy_configuration_is_a_string(config, expected):
    seen = []
    call = jax.ffi.ffi_call("old", X, custom_call_api_version=2, legacy_backend_config=config)
    handlers = {"old": lambda x, backend_config: seen.append(backend_config) or x}
    assert (rt.jit(lambda x: call(x), custom_calls=handlers)(X) == X).all() and seen == [expected]


def test_tuples_tokens_and_effects():
    text = """
    func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
      %token = stablehlo.after_all : !stablehlo.token
      %next = stablehlo.custom_call @note(%token) {has_side_effect = true, backend_config = {n = 1}, api_version = 4 : i32,
          operand_layouts = [dense<> : tensor<0xindex>], result_layouts = [dense<> : tensor<0xindex>]}
          : (!stablehlo.token) -> !stablehlo.token
      %last = stablehlo.custom_call @note(%next) {has_side_effect = true, mhlo.backend_config = {n = 2}}
          : (!stablehlo.token) -> !stablehlo.token
      %pair = stablehlo.custom_call @split(%x) {operand_layouts = [dense<[1, 0]> : tensor<2xindex>],
          result_layouts = [dense<[0, 1]> : tensor<2xindex>, dense<> : tensor<0xindex>]}
          : (tensor<2x3xf32>) -> tuple<tensor<3x2xf32>, tensor<f32>>
      %one = stablehlo.custom_call @join(%pair) : (tuple<tensor<3x2xf32>, tensor<f32>>) -> tuple<tensor<3x2xf32>>
      %y = stablehlo.get_tuple_element %one[0] : (tuple<tensor<3x2xf32>>) -> tensor<3x2xf32>
      return %y : tensor<3x2xf32>
    }"""
    seen = []
    handlers = {
        "note": lambda token, n: seen.append(n) or token,
        "split": lambda x: (x.T, 5.0),
        "join": lambda pair: (pair[0] + pair[1],),
    }
    main = rt.compile(text, custom_calls=handlers, on_mismatch="error").main
    assert (main(X) == X.T + 5).all() and seen == [1, 2]


def test_a_symbolic_size_of_a_result_is_checked():
    def function(x):
        return jax.ffi.ffi_call("some", x)(x) + x

    allowed = [jax.export.DisabledSafetyCheck.custom_call("some")]
    example = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f4")
    exported = jax.export.export(jax.jit(function), disabled_checks=allowed)(example)
    main = rt.compile(exported, custom_calls={"some": lambda x: x[:2]}).main
    assert main(X[0, :2]).tolist() == [0, 2]
    with pytest.raises(
        rt.KernelError, match="result 0 of the custom call 'some' has size 2, not 3"
    ):
        main(X[0])


def test_a_native_handler_gets_the_layout():
    text = """
    func.func @main(%x: tensor<2x3xf32>) {
      stablehlo.custom_call @look(%x) {has_side_effect = true, rt.convention = "bare-ptr",
          operand_layouts = [dense<[0, 1]> : tensor<2xindex>], result_layouts = []} : (tensor<2x3xf32>) -> ()
      return
    }"""
    seen = []
    look = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_float))(lambda x: seen.extend(x[:6]))
    rt.compile(text, custom_calls={"look": look}).main(X)
    assert seen == X.T.ravel().tolist()


def test_jaxs_layouts_of_a_function_hold():
    device = jax.sharding.SingleDeviceSharding(jax.devices("cpu")[0])
    columns = Format(Layout((1, 0), tiling=()), device)
    lowered = jax.jit(lambda x: x + 1, in_shardings=columns, out_shardings=columns).lower(X)
    main = rt.compile(lowered, on_mismatch="error").main
    assert (y := main(np.asfortranarray(X))).flags.f_contiguous and (y == X + 1).all()
    with pytest.raises(rt.ArgumentError, match=r"\{0,1\}"):
        main(X)


def transposing(mode):
    return rt.compile(f"""
    func.func @main(%x: tensor<2x3xf32>) -> (tensor<3x2xf32> {mode and f'{{mhlo.layout_mode = "{mode}"}}'}) {{
      %y = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
      return %y : tensor<3x2xf32>
    }}""").main


def test_the_layout_is_row_major_unless_it_is_left_open():
    for mode, is_view in ("", False), ("default", False), ("auto", True), ("{0,1}", True):
        y = transposing(mode)(X)
        assert (y == X.T).all() and np.shares_memory(X, y) == is_view != y.flags.c_contiguous
    assert isinstance(transposing("{1,0:T(2,2)}")(X), rt.Buffer)
    with pytest.raises(rt.ParseError, match=r":2:.*\{0\}.*result 0 of @main"):
        transposing("{0}")
