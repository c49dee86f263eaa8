"""XLA's `Tile` and `Layout`, as immutable, interned values, with their printer and parser.

Protos, conversions and pictures work on the plain fields, in modules that load on first use.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias, final

from rt_types.arguments import diagnosed
from rt_types.elements import XLA_ELEMENTS
from rt_types.errors import ArgumentError
from rt_types.layout.checks import integer, integers, items, joined, permutation, shown
from rt_types.layout.interning import Interned
from rt_types.layout.xla.cursor import Cursor
from rt_types.pickles import Reduced, reduced

TileSizes: TypeAlias = Iterable[SupportsIndex | str]
_MAX_TILES = 16


@final
class Tile(Interned):
    """The sizes of a block of the most minor dimensions.

    A `"*"` merges its dimension into the next, and a `"d"` is as long as its dimension.
    """

    __slots__ = ("dimensions",)

    dimensions: tuple[int | Literal["*", "d"], ...]

    def __new__(cls, dimensions: Tile | TileSizes) -> Tile:
        if isinstance(dimensions, Tile):
            return dimensions
        sizes = tuple(
            str(size)
            if isinstance(size, str) and size in ("*", "d")
            else integer(size, "a tile's size", 1)
            for size in items(dimensions, "a tile")
        )
        if not sizes:
            raise ArgumentError("a tile must have at least one size")
        if sizes[-1] == "*":
            raise ArgumentError("a tile cannot end in '*', which merges a dimension into the next")
        return cls._intern(dimensions=sizes)

    def to_proto(self) -> bytes:
        """XLA's `TileProto`, serialised."""
        from rt_types.layout.xla import protos

        return protos.write_tile(self.dimensions)

    @staticmethod
    def from_proto(data: bytes) -> Tile:
        from rt_types.layout.xla import protos

        return protos.read_tile(data, Tile)

    def __str__(self) -> str:
        return f"({joined(self.dimensions)})"

    def __repr__(self) -> str:
        return f"Tile({self.dimensions})"

    def __reduce__(self) -> Reduced:
        return reduced("tile", self.dimensions)


class SplitConfig(NamedTuple):
    """Where a physical dimension is split between memories. Dimension 0 is the most major."""

    dimension: int
    split_indices: tuple[int, ...]

    def __str__(self) -> str:
        return f"({self.dimension}:{joined(self.split_indices)})"


class BitPlane(NamedTuple):
    """Some bits of every element, which are stored apart from the others, in tiles of their own."""

    bit_offset: int
    bit_width: int
    tiles: tuple[Tile, ...]


@final
class Layout(Interned):
    """The order, tiling and packing of an array's elements. The fields have XLA's names.

    Layouts whose fields are all equal are one object. `equals` is XLA's looser comparison.
    """

    __slots__ = (
        "bit_planes",
        "dynamic_shape_metadata_prefix_bytes",
        "element_size_in_bits",
        "index_primitive_type",
        "max_sparse_elements",
        "memory_space",
        "minor_to_major",
        "pointer_primitive_type",
        "split_configs",
        "tail_padding_alignment_in_elements",
        "tiles",
    )

    minor_to_major: tuple[int, ...]
    tiles: tuple[Tile, ...]
    element_size_in_bits: int
    """0 means the element's own width, rounded up to whole bytes."""
    memory_space: int
    tail_padding_alignment_in_elements: int
    split_configs: tuple[SplitConfig, ...]
    dynamic_shape_metadata_prefix_bytes: int
    max_sparse_elements: int | None
    """The N of the old format `sparse{N}`, which has no other field and suits any rank."""
    index_primitive_type: str | None
    """The integer type in `#(u32)`. It describes a sparse array, and moves no element."""
    pointer_primitive_type: str | None
    """Likewise, that in `*(u32)`."""
    bit_planes: tuple[BitPlane, ...]

    def __new__(
        cls,
        minor_to_major: Iterable[SupportsIndex],
        tiles: Iterable[Tile | TileSizes] = (),
        *,
        element_size_in_bits: SupportsIndex = 0,
        memory_space: SupportsIndex = 0,
        tail_padding_alignment_in_elements: SupportsIndex = 1,
        split_configs: Iterable[tuple[SupportsIndex, Iterable[SupportsIndex]]] = (),
        dynamic_shape_metadata_prefix_bytes: SupportsIndex = 0,
        max_sparse_elements: SupportsIndex | None = None,
        index_primitive_type: str | None = None,
        pointer_primitive_type: str | None = None,
        bit_planes: Iterable[tuple[SupportsIndex, SupportsIndex, Iterable[Tile | TileSizes]]] = (),
    ) -> Layout:
        order = permutation(minor_to_major, "minor_to_major")
        if max_sparse_elements is not None:
            max_sparse_elements = integer(max_sparse_elements, "the maximum element count")
        layout = cls._intern(
            minor_to_major=order,
            tiles=_tiles(tiles),
            element_size_in_bits=integer(element_size_in_bits, "the element size"),
            memory_space=integer(memory_space, "the memory space"),
            tail_padding_alignment_in_elements=integer(
                tail_padding_alignment_in_elements, "the tail padding alignment", 1
            ),
            split_configs=_splits(split_configs, len(order)),
            dynamic_shape_metadata_prefix_bytes=integer(
                dynamic_shape_metadata_prefix_bytes, "the metadata prefix"
            ),
            max_sparse_elements=max_sparse_elements,
            index_primitive_type=_integer_type(index_primitive_type, "the index type"),
            pointer_primitive_type=_integer_type(pointer_primitive_type, "the pointer type"),
            bit_planes=_bit_planes(bit_planes),
        )
        if layout.bit_planes and (layout.element_size_in_bits or layout.split_configs):
            raise ArgumentError("a layout with bit planes can have neither E(n) nor splits")
        if layout.is_sparse and (dense := layout._dense_text()) != "{}":
            raise ArgumentError(
                f"a sparse layout has only a maximum element count, but this also has {dense}"
            )
        return layout

    @staticmethod
    def parse(text: str) -> Layout:
        """Read text such as `{1,0:T(8,128)}`."""
        cursor = Cursor(text)
        layout = read_layout(cursor)
        cursor.expect("", "the end of the layout")
        return layout

    @staticmethod
    def row_major(rank: SupportsIndex) -> Layout:
        return Layout(reversed(range(integer(rank, "the rank"))))

    @property
    def rank(self) -> int:
        return len(self.minor_to_major)

    @property
    def major_to_minor(self) -> tuple[int, ...]:
        return self.minor_to_major[::-1]

    @property
    def is_sparse(self) -> bool:
        return self.max_sparse_elements is not None

    @property
    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}

    def replace(self, /, **changes: Any) -> Layout:
        """The layout that differs from this one in the fields named."""
        fields = self._fields
        if unknown := changes.keys() - fields.keys():
            raise ArgumentError(
                f"a layout has no field {shown(min(unknown))}\n"
                f"note: its fields are {', '.join(fields)}"
            )
        return Layout(**fields | changes)

    __replace__ = replace

    @diagnosed
    def equals(
        self,
        other: Layout | str,
        *,
        ignore_tiles: bool = False,
        ignore_element_size: bool = False,
        ignore_memory_space: bool = False,
        ignore_tail_padding_alignment_in_elements: bool = False,
        ignore_split_configs: bool = False,
        minor_to_major_only: bool = False,
    ) -> bool:
        """XLA's `Layout::Equal`. As there, the metadata prefix never counts, and bit planes count
        as tiles. `minor_to_major_only` leaves the order and the splits; newer XLA ignores splits."""
        other = as_layout(other)
        ignored = {
            "minor_to_major": False,
            "max_sparse_elements": False,
            "tiles": ignore_tiles or minor_to_major_only,
            "bit_planes": ignore_tiles or minor_to_major_only,
            "index_primitive_type": minor_to_major_only,
            "pointer_primitive_type": minor_to_major_only,
            "element_size_in_bits": ignore_element_size or minor_to_major_only,
            "memory_space": ignore_memory_space or minor_to_major_only,
            "tail_padding_alignment_in_elements": (
                ignore_tail_padding_alignment_in_elements or minor_to_major_only
            ),
            "split_configs": ignore_split_configs,
        }
        return all(ignored[name] or getattr(self, name) == getattr(other, name) for name in ignored)

    def to_proto(self) -> bytes:
        """XLA's `LayoutProto`, serialised."""
        from rt_types.layout.xla import protos

        return protos.write_layout(self._fields)

    @staticmethod
    def from_proto(data: bytes) -> Layout:
        from rt_types.layout.xla import protos

        return protos.read_layout(data, Layout)

    @staticmethod
    def from_strides(
        sizes: Iterable[SupportsIndex], strides: Iterable[SupportsIndex], *, itemsize: int = 1
    ) -> Layout:
        """The layout with these strides, in elements; or in bytes, given NumPy's `itemsize`."""
        from rt_types.layout.xla import conversions

        return Layout(**conversions.from_strides(sizes, strides, itemsize))

    def to_jax(self) -> Any:
        """A `jax.experimental.layout.Layout`. That has no memory space: JAX's shardings do."""
        from rt_types.layout.xla import conversions

        return conversions.to_jax(self._fields, str(self))

    @staticmethod
    def from_jax(layout: object, dtype: object = None) -> Layout:
        """From JAX's `Layout` or `Format`. Given the `dtype`, narrow integers pack as in JAX."""
        from rt_types.layout.xla import conversions

        return Layout(**conversions.from_jax(layout, dtype))

    def _dense_text(self) -> str:
        attributes = "".join(attribute_text(self, letters) for letters in ATTRIBUTES)
        return f"{{{joined(self.minor_to_major)}{':' if attributes else ''}{attributes}}}"

    def __str__(self) -> str:
        return f"sparse{{{self.max_sparse_elements}}}" if self.is_sparse else self._dense_text()

    def __repr__(self) -> str:
        return f"Layout.parse('{self}')"

    def __reduce__(self) -> Reduced:
        return reduced("layout", str(self))

    def _repr_svg_(self) -> str | None:
        """A small array in this layout, of two tiles each way."""
        from rt_types.layout.render import picture, svg

        tile = self.tiles[0].dimensions[::-1] if self.tiles else (2, "*")
        sizes = [2] * self.rank
        for axis, size in zip(self.minor_to_major, tile, strict=False):
            sizes[axis] = 2 * size if isinstance(size, int) else 3
        for physical, points in self.split_configs:
            axis = self.major_to_minor[physical]
            sizes[axis] = max([sizes[axis], *(point + 1 for point in points)])
        bits = self.element_size_in_bits or 8
        element = f"u{bits}" if f"u{bits}" in XLA_ELEMENTS else "u8"
        text = f"{element}[{joined(sizes)}]{self}".removesuffix("{}")
        return svg.preview(text, [((), text, picture.Array.of(self, sizes, bits))])


ATTRIBUTES: dict[str, tuple[str, object]] = {
    "T": ("tiles", ()),
    "L": ("tail_padding_alignment_in_elements", 1),
    "#": ("index_primitive_type", None),
    "*": ("pointer_primitive_type", None),
    "E": ("element_size_in_bits", 0),
    "BP": ("bit_planes", ()),
    "S": ("memory_space", 0),
    "SC": ("split_configs", ()),
    "M": ("dynamic_shape_metadata_prefix_bytes", 0),
}
"""What may follow the colon, in order: each one's field, and the value that is not printed."""


def attribute_text(layout: Layout, letters: str) -> str:
    """One attribute as XLA prints it, which for a default is not at all."""
    name, default = ATTRIBUTES[letters]
    if (value := getattr(layout, name)) == default:
        return ""
    if letters == "BP":
        is_in_order = _are_consecutive(value)
        value = (
            f"({width}{f'@{offset}' * (not is_in_order)}{':' * bool(tiles)}{''.join(map(str, tiles))})"
            for offset, width, tiles in value
        )
    return letters + ("".join(map(str, value)) if default == () else f"({value})")


def why_no_offsets(layout: Layout) -> str | None:
    """What keeps an element from having one slot, as the predicate of a sentence."""
    return "is sparse" if layout.is_sparse else "has bit planes" if layout.bit_planes else None


def has_lone_type(layout: Layout) -> bool:
    """An array has `#()` and `*()` together or not at all."""
    return (layout.index_primitive_type is None) != (layout.pointer_primitive_type is None)


def as_layout(layout: Layout | str) -> Layout:
    if isinstance(layout, Layout):
        return layout
    if isinstance(layout, str):
        return Layout.parse(layout)
    raise ArgumentError(
        f"expected a Layout, or text such as '{{1,0:T(8,128)}}', got {shown(layout)}"
    )


def _tiles(given: object) -> tuple[Tile, ...]:
    tiles = items(given, "tiles")
    if any(isinstance(tile, int) for tile in tiles):
        raise ArgumentError(
            f"tiles must be a sequence of tiles, got {shown(given)}\n"
            "note: write one tile as [(8, 128)]"
        )
    if len(tiles) > _MAX_TILES:
        raise ArgumentError(f"a layout may have at most {_MAX_TILES} tiles, got {len(tiles)}")
    return tuple(map(Tile, tiles))


def _splits(given: object, rank: int) -> tuple[SplitConfig, ...]:
    splits: dict[int, SplitConfig] = {}
    for config in items(given, "split_configs"):
        if len(pair := items(config, "a split")) != 2:
            raise ArgumentError(f"a split must be (dimension, indices), got {shown(config)}")
        axis, points = integer(pair[0], "a split's dimension"), integers(pair[1], "a split")
        if axis >= rank:
            raise ArgumentError(f"cannot split dimension {axis} of a layout of rank {rank}")
        if axis in splits:
            raise ArgumentError(f"dimension {axis} is split twice")
        if any(a >= b for a, b in pairwise(points)):
            raise ArgumentError(f"a split's indices must increase, got {shown(list(points))}")
        splits[axis] = SplitConfig(axis, points)
    return tuple(splits.values())


def _integer_type(name: object, what: str) -> str | None:
    element = XLA_ELEMENTS.get(name) if isinstance(name, str) else None
    if name is not None and not (element and element.is_integer and name != "pred"):
        raise ArgumentError(f"{what} must be an integer type such as u32, got {shown(name)}")
    return element.xla_name if element else None


def _bit_planes(given: object) -> tuple[BitPlane, ...]:
    planes = []
    for plane in items(given, "bit_planes"):
        if len(parts := items(plane, "a bit plane")) != 3:
            raise ArgumentError(f"a bit plane must be (offset, width, tiles), got {shown(plane)}")
        offset = integer(parts[0], "a plane's offset")
        width = integer(parts[1], "a plane's width", 1)
        planes.append(BitPlane(offset, width, _tiles(parts[2])))
    if len(planes) == 1:
        raise ArgumentError(
            "there must be at least 2 bit planes, got 1\nnote: E(n) packs whole elements"
        )
    if not _are_consecutive(sorted(planes, key=lambda plane: plane.bit_offset)):
        bits = ", ".join(f"{offset} to {offset + width - 1}" for offset, width, _ in planes[:8])
        raise ArgumentError(f"the bit planes must hold each bit from 0 up once, but hold {bits}")
    return tuple(planes)


def _are_consecutive(planes: Sequence[BitPlane]) -> bool:
    starts = accumulate((plane.bit_width for plane in planes), initial=0)
    return all(plane.bit_offset == start for plane, start in zip(planes, starts, strict=False))


def read_layout(cursor: Cursor) -> Layout:
    if cursor.token == "invalid":
        cursor.fail(
            "'invalid{}' is how old XLA printed a layout that was never set",
            "give a layout such as {1,0}, or leave it out of a shape for row-major order",
        )
    if cursor.accept("sparse"):
        cursor.expect("{")
        with cursor.reporting_at(cursor.start):
            layout = Layout((), max_sparse_elements=cursor.integer("the maximum element count"))
    else:
        cursor.expect("{", "a layout such as {1,0:T(8,128)}")
        with cursor.reporting_at(cursor.start):
            order = cursor.separated(lambda: cursor.integer("a dimension's number"), ":", "}")
            layout = Layout(order)
        if cursor.accept(":"):
            layout = _with_attributes(cursor, layout)
    cursor.expect("}")
    return layout


def _with_attributes(cursor: Cursor, layout: Layout) -> Layout:
    if cursor.accept("D"):  # XLA reads the sparse levels, and drops them.
        _group(cursor, _level)
    for letters, (field, _) in ATTRIBUTES.items():
        with cursor.reporting_at(cursor.start):
            if cursor.accept(letters):
                layout = layout.replace(**{field: _READERS.get(letters, _number)(cursor)})
    order = f"the attributes are D, {', '.join(ATTRIBUTES)}: once each, and in that order"
    if cursor.token == "P":
        cursor.fail(
            "P(...) is the physical shape of a sparse array, which XLA refuses", "leave it out"
        )
    if cursor.token in ("D", *ATTRIBUTES):
        cursor.fail(f"'{cursor.token}' is repeated or out of order", order)
    if cursor.token != "}":
        cursor.unexpected("an attribute or '}'", order)
    return layout


def _group(cursor: Cursor, item: Callable[[Cursor], object]) -> list[object]:
    cursor.expect("(")
    items = cursor.separated(lambda: item(cursor), ")")
    cursor.advance()
    return items


def _repeated(cursor: Cursor, group: Callable[[Cursor], object]) -> list[object]:
    groups = [group(cursor)]
    while cursor.token == "(":
        groups.append(group(cursor))
    return groups


def _level(cursor: Cursor) -> None:
    if not any(map(cursor.accept, "DCSH")):
        cursor.unexpected("a level type: D, C, S or H")
    cursor.accept("+")
    cursor.accept("~")


def _number(cursor: Cursor) -> int:
    cursor.expect("(")
    number = cursor.integer("a number")
    cursor.expect(")")
    return number


def _tile(cursor: Cursor) -> list[object]:
    return _group(cursor, _tile_size)


def _tile_size(cursor: Cursor) -> int | str:
    is_symbol = cursor.token in ("*", "d")
    return cursor.advance() if is_symbol else cursor.integer("a tile's size, '*' or 'd'")


def _type_name(cursor: Cursor) -> str:
    cursor.expect("(")
    name = cursor.advance()
    cursor.expect(")")
    return name


def _planes(cursor: Cursor) -> list[object]:
    """Each is `(width@offset:tiles)`. Without an offset, it follows the bits of the one before."""
    offset = 0

    def plane(cursor: Cursor) -> tuple[int, int, list[object]]:
        nonlocal offset
        cursor.expect("(")
        width = cursor.integer("a plane's width in bits")
        start = cursor.integer("a plane's first bit") if cursor.accept("@") else offset
        tiles = _repeated(cursor, _tile) if cursor.accept(":") else []
        cursor.expect(")")
        offset = start + width
        return start, width, tiles

    return _repeated(cursor, plane)


def _split(cursor: Cursor) -> tuple[int, list[int]]:
    cursor.expect("(")
    dimension = cursor.integer("a dimension's number")
    cursor.expect(":")
    indices = cursor.separated(lambda: cursor.integer("an index to split at"), ")")
    cursor.advance()
    return dimension, indices


_READERS: dict[str, Callable[[Cursor], object]] = {
    "T": lambda cursor: _repeated(cursor, _tile),
    "#": _type_name,
    "*": _type_name,
    "BP": _planes,
    "SC": lambda cursor: _repeated(cursor, _split),
}
