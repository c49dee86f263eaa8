"""The memref layouts that depend only on the sizes: `#rt.layout`, and maps with several results."""

from collections.abc import Sequence
from functools import lru_cache

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    MemRefLayoutAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
)
from xdsl.ir import Attribute, Data
from xdsl.ir.affine import AffineMap
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from rt_types.elements import Kind, find_element
from rt_types.errors import ParseError
from rt_types.layout.algebra.placement import Placement, XlaPlacement, with_sizes
from rt_types.layout.algebra.strided import Strided, strides_in_order
from rt_types.layout.algebra.symbolic import Value, variable
from rt_types.layout.algebra.tiling import Number
from rt_types.layout.xla.values import Layout, has_lone_type, why_no_offsets
from rt_types.types.affine_layouts import NoInverse, read_layout
from rt_types.types.printer import mlir_text

_WIDEST_SLOT_BITS = 128


@irdl_attr_definition
class LayoutAttr(Data[Layout], MemRefLayoutAttr):
    """`#rt.layout<{1,0:T(8,128)}>`: one of XLA's layouts, as that of a memref."""

    name = "rt.layout"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Layout:
        """The text is XLA's, which has other tokens than MLIR's."""
        text, start = parser.lexer.input.content, parser.pos
        end = text.find(">", start)
        if not text.startswith("<", start) or end < 0:
            parser.raise_error("expected a layout in angle brackets, such as <{1,0:T(8,128)}>")
        try:
            layout = Layout.parse(text[start + 1 : end])
        except ParseError as error:
            parser.raise_error(f"malformed #rt.layout: {error}", start + 1)
        parser._resume_from(end + 1)
        return layout

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")

    def get_affine_map(self) -> AffineMap:
        raise NotImplementedError(f"where {self} puts an element depends on the memref's sizes")


def layout_error(layout: Layout, rank: int, element_type: Attribute) -> str | None:
    """Why an array of this rank and element type cannot have `layout`; None if it can."""
    if reason := why_no_offsets(layout):
        return f"{layout} {reason}, and only dense layouts give each element an offset"
    if has_lone_type(layout):
        return f"{layout} needs both #() and *(), or neither"
    if layout.rank != rank:
        return f"the rank is {rank}, but the layout {layout} orders {layout.rank} dimensions"
    bits, element = _slot_bits(layout, element_type), find_element(str(element_type))
    if not bits:
        return None
    if element is None or element.kind in (Kind.COMPLEX, Kind.INDEX):
        return (
            f"E({bits}) sets the width of an integer or a float, not of {mlir_text(element_type)}"
        )
    if bits < element.bits:
        return f"{mlir_text(element_type)} has {element.bits} bits, which do not fit E({bits})"
    if bits > 8 and (bits % 8 or bits > _WIDEST_SLOT_BITS):
        return f"a slot has fewer than 8 bits, or whole bytes up to {_WIDEST_SLOT_BITS} bits, not {bits}"
    return None


def _slot_bits(layout: Layout, element_type: Attribute) -> int:
    element, bits = find_element(str(element_type)), layout.element_size_in_bits
    return 0 if element and bits == 8 * element.size_bytes else bits


def symbolic_sizes(type: MemRefType) -> tuple[Value, ...]:
    """Each dynamic size is a variable, which is named for its axis."""
    sizes = enumerate(type.get_shape())
    return tuple(variable(f"n{axis}") if n == DYNAMIC_INDEX else n for axis, n in sizes)


@lru_cache(maxsize=1024)
def _interpret(type: MemRefType) -> Strided[Number] | Placement | str:
    """The strides as formulas in `symbolic_sizes`, or a non-strided layout, or why there is neither."""
    layout, sizes = type.layout, symbolic_sizes(type)
    if isinstance(layout, LayoutAttr):
        bits, order = _slot_bits(layout.data, type.element_type), layout.data.major_to_minor
        if bits or layout.data.tiles:
            return XlaPlacement(layout.data, bits)
        return Strided(0, sizes, strides_in_order(sizes, order))
    if not isinstance(layout, AffineMapAttr):
        return "it is not a layout that the runtime knows"
    try:
        return read_layout(layout.data, sizes)
    except NoInverse as reason:
        return f"its layout map has no inverse that we can find: {reason}"


def placement_of(type: Attribute) -> Placement | None:
    """The layout of a tiled or packed memref. None for any other type."""
    if not isinstance(type, MemRefType) or isinstance(type.layout, NoneAttr | StridedLayoutAttr):
        return None
    layout = _interpret(type)
    return layout if isinstance(layout, Placement) else None


def implied_view(type: MemRefType, sizes: Sequence[Number]) -> Strided[Number] | None:
    """The offset and the strides, if they follow from `sizes`, which may be numbers of any kind."""
    if isinstance(type.layout, NoneAttr):
        return Strided.row_major(sizes)
    layout = _interpret(type)
    return with_sizes(layout, sizes) if isinstance(layout, Strided) else None


def why_unsupported(type: MemRefType) -> str:
    """The reason why a memref's layout is neither strided, tiled nor packed."""
    return str(_interpret(type))
