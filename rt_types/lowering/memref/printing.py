"""`vector.print` of a scalar, a string or punctuation, in upstream's format."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, Signedness, f64, i64
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.dialects.vector.attributes import punctuation
from rt_types.lowering import support
from rt_types.lowering.ir.builder import Builder, refuse
from rt_types.lowering.memref.function import FunctionLowering, Result

UNFINISHED = "rt.unfinished"
"""Marks a print that is part of a longer one: it has no punctuation, and is not flushed."""

_PUNCTUATION = {"newline": "\n", "comma": ", ", "open": "( ", "close": " )", "no_punctuation": ""}


def _number(b: Builder, op: Operation, value: SSAValue) -> None:
    type = value.type
    if isinstance(type, AnyFloat) and type.bitwidth <= 64:
        wide = value if type == f64 else b.value("arith.extf", [value], f64)
        support.call(b, "rt.print_float", wide)
    elif isinstance(type, IndexType):
        support.call(b, "rt.print_unsigned", b.value("arith.index_castui", [value], i64))
    elif isinstance(type, IntegerType) and type.bitwidth <= 64:
        is_unsigned = type.bitwidth == 1 or type.signedness.data == Signedness.UNSIGNED
        bits = b.relabel(value, IntegerType(type.bitwidth))
        if is_unsigned and type.bitwidth < 64:
            bits = b.value("arith.extui", [bits], i64)
        support.call(b, "rt.print_unsigned" if is_unsigned else "rt.print_signed", bits)
    else:
        raise refuse(op, f"it cannot print a {type}", "print numbers of at most 64 bits")


def lower_print(f: FunctionLowering, op: Operation) -> Sequence[Result]:
    is_last = UNFINISHED not in op.attributes
    for value in op.operands:
        _number(f.b, op, value)
    if reading.has(op, "stringLiteral"):
        text = reading.text(op, "stringLiteral").partition("\0")[0]
    else:
        text = _PUNCTUATION[punctuation(op)] * is_last
    data = text.encode(errors="surrogateescape")
    for start in range(0, len(data), 8):
        support.call(f.b, "rt.print_text", int.from_bytes(data[start : start + 8], "little"))
    if is_last:
        support.call(f.b, "rt.flush")
    return []
