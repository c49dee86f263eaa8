"""The globals of `ml_program`, in which front ends keep their weights and their state."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.builtin import NoneAttr, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Attribute, Dialect, Operation, ParametrizedAttribute, TypeAttribute
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects.common import reading
from rt_types.dialects.common.definitions import Check, define_op, variants
from rt_types.dialects.syntax.directives import print_remaining, show

_XDSL_PROPERTY = "global_attr"
"""What xDSL's own class of `global_load_const` calls the property `global`."""


@irdl.irdl_attr_definition
class ExternAttr(ParametrizedAttribute):
    """The value of a global that is defined elsewhere."""

    name = "ml_program.extern"

    type: Attribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        if parser.parse_optional_punctuation("<"):  # Upstream reads this type, and drops it.
            parser.parse_type()
            parser.parse_punctuation(">")
        return [parser.parse_type() if parser.parse_optional_punctuation(":") else NoneAttr()]

    def print_parameters(self, printer: Printer) -> None:
        if not isinstance(self.type, NoneAttr):
            show(printer, " : ", self.type)


@define_op("ml_program.global")
class GlobalOp(irdl.IRDLOperation):
    sym_name = irdl.prop_def(builtin.SymbolNameConstraint())
    sym_visibility = irdl.opt_prop_def(StringAttr)
    type = irdl.prop_def(TypeAttribute)
    is_mutable = irdl.opt_prop_def(UnitAttr)
    value = irdl.opt_prop_def()

    traits = irdl.traits_def(SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"sym_visibility": parser.parse_visibility_keyword()}
        if parser.parse_optional_keyword("mutable"):
            properties["is_mutable"] = UnitAttr()
        properties["sym_name"] = parser.parse_symbol_name()
        if parser.parse_optional_punctuation("("):
            properties["value"] = parser.parse_attribute()
            parser.parse_punctuation(")")
        parser.parse_punctuation(":")
        properties["type"] = parser.parse_type()
        return cls.create(properties=properties, attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        visibility = self.sym_visibility.data if self.sym_visibility else "public"
        show(printer, " ", visibility, " mutable " if self.is_mutable else " ")
        printer.print_symbol_name(self.sym_name.data)
        if self.value is not None:
            show(printer, "(", self.value, ")")
        show(printer, " : ", self.type)
        print_remaining(printer, self, *self.properties)


class _Load(irdl.IRDLOperation):
    symbol = irdl.prop_def(SymbolRefAttr, prop_name="global")
    result = irdl.result_def()

    assembly_format = "$global `:` type($result) attr-dict"

    @classmethod
    def create(cls, **parts: Any) -> Self:
        """Also from the generic form that xDSL's own class prints, as in a pickle."""
        op = super().create(**parts)
        if _XDSL_PROPERTY in op.properties:
            op.properties["global"] = op.properties.pop(_XDSL_PROPERTY)
        return op


@define_op("ml_program.global_store")
class GlobalStoreOp(irdl.IRDLOperation):
    symbol = irdl.prop_def(SymbolRefAttr, prop_name="global")
    value = irdl.operand_def()

    assembly_format = "$global `=` $value `:` type($value) attr-dict"


LOADS = ("ml_program.global_load", "ml_program.global_load_const")
ACCESSES = (*LOADS, GlobalStoreOp.name)


def accessed_name(op: Operation) -> str:
    return reading.text(op, "global" if reading.has(op, "global") else _XDSL_PROPERTY)


def check_access(op: Operation, symbol: Operation | None) -> None:
    """`symbol` is the module's op of the name that the load or the store refers to."""
    name, (used,) = accessed_name(op), (*op.operand_types, *op.result_types)
    if symbol is None or symbol.name != GlobalOp.name:
        raise VerifyException(f"there is no ml_program.global @{name} in this module; define it")
    if used != (declared := symbol.properties["type"]):
        raise VerifyException(f"@{name} has the type {declared}, but is used as {used}")
    is_mutable = reading.has(symbol, "is_mutable")
    if op.name == GlobalStoreOp.name and not is_mutable:
        raise VerifyException(f"@{name} is immutable; declare it 'mutable'")
    if op.name == "ml_program.global_load_const" and is_mutable:
        raise VerifyException(f"@{name} is mutable; use ml_program.global_load")


def _check_global(op: Operation) -> None:
    if not reading.has(op, "is_mutable") and not reading.has(op, "value"):
        raise VerifyException(
            "an immutable global needs a value; give one, or declare it 'mutable'"
        )


CHECKS: dict[str, Check] = {GlobalOp.name: _check_global}

DIALECT = Dialect("ml_program", [GlobalOp, *variants(_Load, *LOADS), GlobalStoreOp], [ExternAttr])
