"""Numbers whose arithmetic writes LLVM IR, so that the index algebra can run over them."""

from __future__ import annotations

from dataclasses import dataclass

from rt_types.native.ir_text import FunctionText, Value


@dataclass(frozen=True, slots=True, eq=False)
class IrNumber:
    """An `i64`. Division takes it for unsigned."""

    f: FunctionText
    value: Value

    def _apply(self, opcode: str, other: IrNumber | int) -> IrNumber:
        return IrNumber(self.f, self.f.binary(opcode, self.value, i64(other)))

    def __add__(self, other: IrNumber | int) -> IrNumber:
        return self._apply("add", other)

    def __mul__(self, other: IrNumber | int) -> IrNumber:
        return self._apply("mul", other)

    def __floordiv__(self, other: IrNumber | int) -> IrNumber:
        return self._apply("udiv", other)

    def __mod__(self, other: IrNumber | int) -> IrNumber:
        return self._apply("urem", other)

    __radd__ = __add__
    __rmul__ = __mul__


def i64(number: IrNumber | int) -> Value:
    """The operand for a number. A constant wraps around."""
    if isinstance(number, IrNumber):
        return number.value
    return Value("i64", str((number + 2**63) % 2**64 - 2**63))
