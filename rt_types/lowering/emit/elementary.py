"""Calls of the elementary functions of `native/math/`.

While LLVM optimises, each is only a pure declaration that names its vector variants. So a loop stays
small and vectorises, and no constant operand or fast-math flag can change a result. Afterwards
`compiler/llvm/elementary.py` inlines the variants that are called.
"""

import math

from rt_types.native.ir_text import (
    TUNING_ATTRIBUTES,
    FunctionText,
    ModuleText,
    Value,
    double,
    listed,
    mangled,
    symbol,
)
from rt_types.native.symbols import MATH

_VECTOR_LANES = {"float": (2, 4, 8, 16), "double": (2, 4, 8)}
_PURE = "nounwind willreturn speculatable memory(none)"
_FULL_WIDTH = f'attributes {TUNING_ATTRIBUTES} = {{ "prefer-vector-width"="512" }}'
"""LLVM's default for Intel's AVX-512 is 256 bits."""


def call(f: FunctionText, name: str, *operands: Value) -> Value:
    if "avx512f" in f.module.features:
        f.module.declarations[TUNING_ATTRIBUTES] = _FULL_WIDTH
    result = f.call(
        operands[0].type, _declare(f.module, name, operands[0], len(operands)), *operands
    )
    return _with_algebraic_powers(f, result, *operands) if name == "powf" else result


def _declare(module: ModuleText, name: str, like: Value, arity: int) -> str:
    function, traits = f"{MATH}{name}.{mangled(like)}", _PURE
    if function in module.declarations:
        return function
    if not like.lanes:
        vectors = [Value(f"<{n} x {like.type}>", "") for n in _VECTOR_LANES[like.type]]
        variants = {vector.lanes: _declare(module, name, vector, arity) for vector in vectors}
        mappings = (f"_ZGV_LLVM_N{n}{'v' * arity}_{function}({to})" for n, to in variants.items())
        traits += f' "vector-function-abi-variant"="{",".join(mappings)}"'
        # LLVM would drop the variants before it vectorises, were no table to name them.
        table, entries = f"{function}.variants", [f"ptr {symbol(v)}" for v in variants.values()]
        content = f"[{len(entries)} x ptr] [{listed(entries)}]"
        module.declarations[table] = f"{symbol(table)} = constant {content}"
    head = f"{like.type} {symbol(function)}({listed([like.type] * arity)})"
    module.declarations[function] = f"declare {head} {traits}"
    return function


def _with_algebraic_powers(f: FunctionText, power: Value, x: Value, y: Value) -> Value:
    """Where the exponent is one of these constants, LLVM keeps nothing but its formula."""

    def where(value: Value, number: float, then: Value, otherwise: Value) -> Value:
        return f.select(f.compare(value, "oeq", x.filled(double(number))), then, otherwise)

    one, root = x.filled("1.0"), f.intrinsic("fabs", f.intrinsic("sqrt", x))
    for exponent, formula in {
        -1: f.binary("fdiv", one, x),
        0: one,
        0.5: where(x, -math.inf, x.filled(double(math.inf)), root),
        1: x,
        2: f.binary("fmul", x, x),
    }.items():
        power = where(y, exponent, formula, power)
    return power
