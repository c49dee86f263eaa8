"""The compiler's runtime library: what LLVM calls where the CPU has no instruction."""

from rt_types.abi.targets import Target
from rt_types.lowering.emit.math import power
from rt_types.lowering.emit.text import ModuleText
from rt_types.lowering.support import from_template

CONVERSIONS = (
    "__extendhfdf2", "__extendhfsf2", "__truncdfbf2", "__truncdfhf2", "__truncsfbf2", "__truncsfhf2",
)  # fmt: skip

_FLOATS = {"hf": "half", "bf": "bfloat", "sf": "float", "df": "double"}
_DIVISIONS = {"__divti3": "sdiv", "__udivti3": "udiv", "__modti3": "srem", "__umodti3": "urem"}

# LLVM calls a helper for 128-bit integers, but expands anything wider in place.
_WIDER = "i256"


def conversions_ir(target: Target) -> str:
    """The conversions of 16-bit floats, which even a C compiler's library may lack."""
    return from_template(__package__, ("libc", "floats", "helpers"), target)


def arithmetic_ir() -> ModuleText:
    """Division and conversion of 128-bit integers, and integer powers."""
    text = ModuleText()
    for name, opcode in _DIVISIONS.items():
        with text.function(name, "i128", ["i128", "i128"], "weak") as f:
            a, b = (f.cast("sext" if opcode[0] == "s" else "zext", x, _WIDER) for x in f.parameters)
            f.do(f"ret {f.cast('trunc', f.binary(opcode, a, b), 'i128')}")
    for code, type in _FLOATS.items():
        via = type if code in ("sf", "df") else "double"
        for sign, extend, to_float, to_integer in (
            ("s", "sext", f"__floatti{code}", f"__fix{code}ti"),
            ("u", "zext", f"__floatunti{code}", f"__fixuns{code}ti"),
        ):
            with text.function(to_float, type, ["i128"], "weak") as f:
                number = f.cast(f"{sign}itofp", f.cast(extend, f.parameters[0], _WIDER), via)
                f.do(f"ret {f.cast('fptrunc', number, type)}")
            with text.function(to_integer, "i128", [type], "weak") as f:
                wide = f.cast(f"fpto{sign}i", f.cast("fpext", f.parameters[0], via), _WIDER)
                f.do(f"ret {f.cast('trunc', wide, 'i128')}")
        if via == type:
            with text.function(f"__powi{code}2", type, [type, "i32"], "weak") as f:
                f.do(f"ret {power(f, *f.parameters)}")
    return text
