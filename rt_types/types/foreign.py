"""Types and attributes of dialects that are not loaded, which are kept as they were written."""

from functools import lru_cache
from typing import Any, cast

from xdsl.dialects.builtin import MemRefLayoutAttr, UnregisteredAttr
from xdsl.ir import Attribute, BuiltinAttribute, Data
from xdsl.ir.affine import AffineMap
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer


@lru_cache(maxsize=1024)
def _class_of(name: str, is_type: bool) -> type[UnregisteredAttr]:
    """xDSL makes a local class each time, so equal texts would be unequal types, and not pickle."""
    kind: Any = UnregisteredAttr.with_name_and_type(name, is_type)
    kind.__reduce__ = lambda self: (_new, (name, is_type, self.is_opaque.data, self.value.data))
    return cast(type[UnregisteredAttr], kind)


def _new(name: str, is_type: bool, is_opaque: bool, body: str) -> UnregisteredAttr:
    return _class_of(name, is_type)(name, is_type, bool(is_opaque), body)


def verbatim(name: str, body: str | None, is_type: bool) -> UnregisteredAttr:
    """`name<body>`, where `name` may be only that of a dialect."""
    if "." not in name:
        return _new(f"{name}.", is_type, True, body or "")
    name += "<>" * (body == "")  # xDSL would print no brackets.
    return _new(name, is_type, False, body or "")


@irdl_attr_definition
class ForeignLayoutAttr(Data[Attribute], MemRefLayoutAttr, BuiltinAttribute):
    """Such an attribute, where it comes before a memory space and so must be a layout."""

    name = "foreign_layout"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Attribute:
        return parser.parse_attribute()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_attribute(self.data)

    print_builtin = print_parameter

    def get_affine_map(self) -> AffineMap:
        raise NotImplementedError(f"only its dialect knows what {self} means")
