"""The storage of a tiled or packed memref, as the report and the header describe it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute

from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.layout.algebra.placement import Placement
from rt_types.layout.algebra.tiling import Number, ceil_div
from rt_types.types.layouts import LayoutAttr, placement_of
from rt_types.types.printer import mlir_text


@dataclass(frozen=True, slots=True)
class NonStrided:
    type: MemRefType
    placement: Placement
    slot_bits: int

    @staticmethod
    def of(type: Attribute, target: Target) -> "NonStrided | None":
        """None for any type but a memref that strides cannot describe."""
        if not isinstance(type, MemRefType) or (placement := placement_of(type)) is None:
            return None
        natural_bits = 8 * storage_of(type.element_type, target).size_bytes
        return NonStrided(type, placement, placement.slot_bits or natural_bits)

    @property
    def layout_text(self) -> str:
        layout = self.type.layout
        return str(layout.data) if isinstance(layout, LayoutAttr) else mlir_text(layout)

    def storage_bytes(self, sizes: list[Number]) -> Number:
        slots, bits = self.placement.slot_count(sizes), self.slot_bits
        return ceil_div(slots * bits, 8) if bits % 8 else slots * (bits // 8)

    @property
    def static_bytes(self) -> int | None:
        sizes = list(self.type.get_shape())
        return None if DYNAMIC_INDEX in sizes else int(self.storage_bytes(sizes))


def describe_storage(layout_text: str, slot_bits: int, size_bytes: int | None) -> str:
    size = "the bytes follow from the sizes" if size_bytes is None else f"{size_bytes} bytes in all"
    packing = ", low bits first" * bool(slot_bits % 8)
    return (
        f"has the layout {layout_text} at its aligned pointer. Its offset and strides are zero. "
        f"A slot has {slot_bits} bit{'s' * (slot_bits != 1)}{packing}; {size}."
    )
