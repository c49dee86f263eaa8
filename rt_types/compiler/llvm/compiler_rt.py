"""The compiler's runtime library: what LLVM calls where the CPU has no instruction.

A JIT has no such library, and a C compiler's may lack the 16-bit floats.
"""

from collections.abc import Sequence

from rt_types.abi.targets import Target
from rt_types.lowering.emit.conversions import (
    as_bits,
    convert_float,
    float_to_integer,
    integer_to_float,
)
from rt_types.lowering.emit.math import power
from rt_types.native.ir_text import ModuleText, keeping

CONVERSIONS = (
    "__extendhfdf2", "__extendhfsf2", "__truncdfbf2", "__truncdfhf2", "__truncsfbf2", "__truncsfhf2",
)  # fmt: skip

_FLOATS = {"hf": "half", "bf": "bfloat", "sf": "float", "df": "double"}
_DIVISIONS = {"__divti3": "sdiv", "__udivti3": "udiv", "__modti3": "srem", "__umodti3": "urem"}

# LLVM calls a helper to divide 128-bit integers, but expands anything wider in place.
_WIDER = "i256"


def conversions_ir(names: Sequence[str] = CONVERSIONS) -> ModuleText:
    """The conversions of 16-bit floats. Each name ends in the codes of its two types."""
    text = ModuleText()
    for name in names:
        source, result = _FLOATS[name[-5:-3]], _FLOATS[name[-3:-1]]
        with text.function(name, result, [source], "weak") as f:
            f.do(f"ret {convert_float(f, f.parameters[0], result)}")
    return text


def helpers_ir(target: Target, ir: str) -> list[str]:
    """The module of those conversions that a library with this IR may call, if there are any.

    The emitter converts 16-bit floats in place. But LLVM may keep one in an f32 just to move it.
    """
    if target.architecture in ("aarch64", "wasm32"):
        return []
    is_arm, names = target.architecture == "armv7", ["__truncsfbf2"] * ("bfloat" in ir)
    has_half = "half" in ir and target.system != "darwin"  # Its own pass f16 in another way.
    text = conversions_ir(names + ["__extendhfsf2", "__truncsfhf2"] * (has_half and not is_arm))
    if has_half and is_arm:  # These take and give integer registers, under either float ABI.
        pattern = "__gnu_{}_ieee" if target.system else "__aeabi_{}"
        with text.function(pattern.format("h2f"), "i32", ["i16"], "weak") as f:
            wide = convert_float(f, f.cast("bitcast", f.parameters[0], "half"), "float")
            f.do(f"ret {as_bits(f, wide)}")
        with text.function(pattern.format("f2h"), "i16", ["i32"], "weak") as f:
            narrow = convert_float(f, f.cast("bitcast", f.parameters[0], "float"), "half")
            f.do(f"ret {as_bits(f, narrow)}")
    return [f"{text}{keeping(list(text.definitions))}"] if text.definitions else []


def arithmetic_ir(text: ModuleText) -> ModuleText:
    """Add to `text` the division and conversion of 128-bit integers, and integer powers."""
    for name, opcode in _DIVISIONS.items():
        with text.function(name, "i128", ["i128", "i128"], "weak") as f:
            a, b = (f.cast("sext" if opcode[0] == "s" else "zext", x, _WIDER) for x in f.parameters)
            f.do(f"ret {f.cast('trunc', f.binary(opcode, a, b), 'i128')}")
    for code, type in _FLOATS.items():
        for is_signed, to_float, to_integer in (
            (True, f"__floatti{code}", f"__fix{code}ti"),
            (False, f"__floatunti{code}", f"__fixuns{code}ti"),
        ):
            with text.function(to_float, type, ["i128"], "weak") as f:
                f.do(f"ret {integer_to_float(f, f.parameters[0], type, is_signed)}")
            with text.function(to_integer, "i128", [type], "weak") as f:
                f.do(f"ret {float_to_integer(f, f.parameters[0], 'i128', is_signed)}")
        if code in ("sf", "df"):
            with text.function(f"__powi{code}2", type, [type, "i32"], "weak") as f:
                f.do(f"ret {power(f, *f.parameters)}")
    return text
