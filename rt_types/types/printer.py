"""Printing types exactly as upstream does, where xDSL's text differs."""

from io import StringIO
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import AffineMapAttr, IntegerAttr, MemRefType, NoneAttr
from xdsl.ir import Attribute
from xdsl.printer import Printer

from rt_types.types.affine_text import folds_to_identity, map_text


def mlir_text(attribute: Attribute) -> str:
    """The text of a type or any other attribute. It is what reports and messages show."""
    stream = StringIO()
    _TypePrinter(stream).print_attribute(attribute)
    return stream.getvalue()


class _TypePrinter(Printer):
    """A dialect prints its parameters through this too, so it reaches the types inside them."""

    def print_attribute(self, attribute: Attribute) -> None:
        if (text := _own_text(attribute)) is None:
            super().print_attribute(attribute)
        else:
            self.print_string(text, indent=0)


def _own_text(attribute: Any) -> str | None:
    """None where xDSL is right."""
    if isinstance(attribute, MemRefType | builtin.UnrankedMemRefType):
        return _memref(attribute)
    match attribute.name:
        case "affine_map":
            return f"affine_map<{map_text(attribute.data)}>"
        case "array" if isinstance(attribute, builtin.ArrayAttr):
            return f"[{', '.join(map(_without_default_type, attribute.data))}]"
        case "dictionary" if list(attribute.data) != sorted(attribute.data):
            return mlir_text(builtin.DictionaryAttr(dict(sorted(attribute.data.items()))))
        case "llvm.ptr" if attribute.addr_space == builtin.IntAttr(0):
            return "!llvm.ptr"
        case "llvm.array":
            return f"!llvm.array<{attribute.size.data} x {_member(attribute.type)}>"
        case "llvm.func":
            inputs = [*map(_member, attribute.inputs), *["..."] * attribute.is_variadic]
            return f"!llvm.func<{_member(attribute.output)} ({', '.join(inputs)})>"
        case "llvm.struct" | "llvm.packed_struct":
            name = attribute.struct_name.data and f"{attribute.struct_name}, "
            packed = "packed " * (attribute.name != "llvm.struct")
            return f"!llvm.struct<{name}{packed}({', '.join(map(_member, attribute.types))})>"
    return None


def _member(type: Attribute) -> str:
    return mlir_text(type).removeprefix("!llvm.")


def _without_default_type(attribute: Attribute) -> str:
    text = mlir_text(attribute)
    if isinstance(attribute, IntegerAttr | builtin.FloatAttr) and not text.startswith("0x"):
        return text.removesuffix(" : i64").removesuffix(" : f64")
    return text


def _memref(type: MemRefType | builtin.UnrankedMemRefType) -> str:
    sizes, layout, space = "*x", NoneAttr(), type.memory_space
    if isinstance(type, MemRefType):
        sizes = "".join(f"{'?' if n == builtin.DYNAMIC_INDEX else n}x" for n in type.get_shape())
        layout = type.layout  # type: ignore[assignment]
    parts = [sizes + mlir_text(type.element_type)]
    is_identity = isinstance(layout, AffineMapAttr) and folds_to_identity(layout.data)
    if not (is_identity or isinstance(layout, NoneAttr)):
        parts.append(mlir_text(layout))
    is_zero = isinstance(space, IntegerAttr) and not space.value.data
    if not (is_zero or isinstance(space, NoneAttr)):
        parts.append(_without_default_type(space))
    return f"memref<{', '.join(parts)}>"
