"""The functions that generated code calls: one for each macro and type of operand."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from rt_types.abi.native_types import FloatType, VectorType
from rt_types.native.dsl import Config, load, macro, stack_array, store, type_of, vector
from rt_types.native.dsl.program import instantiate
from rt_types.native.ir_text import ModuleText
from rt_types.native.symbols import ELEMENTARY_FUNCTIONS, MATH

_MAX_LANES = 16


@cache
def variant_ir(symbol: str, config: Config, attributes: str) -> ModuleText:
    """The definition of a symbol such as `rt.math.exp.f64` or `rt.math.exp.v8f32`."""
    name, mangled = symbol.removeprefix(MATH).split(".")
    lanes, bits = mangled.removeprefix("v").split("f")
    type = VectorType(FloatType(int(bits)), int(lanes)) if lanes else FloatType(int(bits))
    function = getattr(import_module(f"{__package__}.{ELEMENTARY_FUNCTIONS[name]}"), name)
    types = [type] * function.__code__.co_argcount
    if int(lanes or 1) <= _MAX_LANES:
        return instantiate(function, symbol, types, config, attributes)
    return instantiate(_in_pieces, symbol, types, config, attributes, function)


@macro
def _in_pieces(function: Callable[..., Any], *operands: Any) -> Any:
    """A loop keeps the code for a long vector short. The last piece may overlap the one before."""
    lane, lanes = type_of(operands[0][0]), operands[0].lanes
    result, buffers = stack_array(lane, lanes), [stack_array(lane, lanes) for _ in operands]
    for buffer, operand in zip(buffers, operands, strict=True):
        store(buffer, operand)
    for i in range(0, lanes, _MAX_LANES):
        start = min(i, lanes - _MAX_LANES)
        pieces = [load(vector(lane, _MAX_LANES), buffer + start) for buffer in buffers]
        store(result + start, function(*pieces))
    return load(type_of(operands[0]), result)
