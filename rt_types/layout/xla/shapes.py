"""XLA's shapes (arrays, tuples, tokens and opaque handles), with their printer and parser."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, SupportsIndex, TypeAlias, cast, final

from rt_types.arguments import diagnosed
from rt_types.elements import XLA_ELEMENTS, Element
from rt_types.errors import ArgumentError
from rt_types.layout import checks
from rt_types.layout.algebra import tiling
from rt_types.layout.algebra.strided import Strided
from rt_types.layout.checks import INT64_MAX, shown
from rt_types.layout.xla.cursor import Cursor
from rt_types.layout.xla.values import Layout, as_layout, has_lone_type, read_layout, why_no_offsets
from rt_types.pickles import Reduced, reduced

if TYPE_CHECKING:
    from rt_types.layout.render.picture import Figure

_WORD_BYTES = 8  # Of a pointer, and of a coordinate of a sparse element.


class _Textual:
    """A value that is stored and shown as its text."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"parse_shape('{self}')"

    def __reduce__(self) -> Reduced:
        return reduced("shape", str(self))

    def _repr_svg_(self) -> str | None:
        from rt_types.layout.render import svg

        return svg.preview(str(self), figures_of(cast(AnyShape, self)))


@final
@dataclass(frozen=True, init=False, repr=False)
class Shape(_Textual):
    """An array's element type, sizes and layout. The layout defaults to row-major."""

    element_type: str
    """XLA's name, such as `f32`."""
    dimensions: tuple[int | None, ...]
    """None is the unbounded `?`. A bounded `<=N` is N."""
    layout: Layout
    dynamic_dimensions: tuple[bool, ...]
    """Which dimensions are `<=N` or `?`."""
    is_buffer: bool
    """Whether it is XLA's mutable `b(...)`."""

    @diagnosed
    def __init__(
        self,
        element_type: str,
        dimensions: Iterable[SupportsIndex | None],
        layout: Layout | str | None = None,
        *,
        dynamic_dimensions: Iterable[bool] | None = None,
        is_buffer: bool = False,
    ) -> None:
        check_element_type(element_type)
        sizes = tuple(
            None if size is None else checks.integer(size, "a dimension's size")
            for size in checks.items(dimensions, "dimensions")
        )
        if dynamic_dimensions is None:
            dynamic_dimensions = [False] * len(sizes)
        marks = checks.one_per_dimension(dynamic_dimensions, "dynamic_dimensions", len(sizes))
        vars(self).update(
            element_type=str(element_type),
            dimensions=sizes,
            layout=Layout.row_major(len(sizes)) if layout is None else as_layout(layout),
            dynamic_dimensions=tuple(
                n is None or bool(m) for n, m in zip(sizes, marks, strict=True)
            ),
            is_buffer=bool(is_buffer),
        )
        self._check_layout()
        self._check_size()

    def _check_layout(self) -> None:
        if not self.layout.is_sparse and self.layout.rank != self.rank:
            raise ArgumentError(
                f"the layout {self.layout} has rank {self.layout.rank}, "
                f"but the shape has rank {self.rank}\n"
                "note: list each dimension once, fastest first, as in f32[3,5]{1,0}"
            )
        for axis, points in self.layout.split_configs:
            size = self.dimensions[self.layout.major_to_minor[axis]]
            if points and size is not None and points[-1] >= size:
                raise ArgumentError(
                    f"cannot split physical dimension {axis} at {points[-1]}: its size is {size}"
                )
            if points == (0,):
                raise ArgumentError(
                    f"a split of physical dimension {axis} at 0 alone splits nothing"
                )
        if has_lone_type(self.layout):
            raise ArgumentError(
                "an array has both an index type and a pointer type, or neither\n"
                "note: write both, as in #(u32)*(u32)"
            )
        if self.layout.bit_planes and self.element_size_in_bits < element_of(self).bits:
            raise ArgumentError(
                f"the bit planes hold {self.element_size_in_bits} bits, "
                f"but {self.element_type} has {element_of(self).bits}"
            )

    def _check_size(self) -> None:
        if None not in self.dimensions and max(self.size_bytes, self.num_slots) > INT64_MAX:
            raise ArgumentError("the shape's size does not fit in a signed 64-bit integer")

    @property
    def rank(self) -> int:
        return len(self.dimensions)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The dimensions, for uses that need every one to be a number."""
        if None in self.dimensions:
            raise ArgumentError(
                f"{self} has no size and no offsets: "
                f"dimension {self.dimensions.index(None)} is unbounded\n"
                "note: write a size, or a bound such as '<=128', in place of '?'"
            )
        return tuple(size for size in self.dimensions if size is not None)

    @property
    def num_elements(self) -> int:
        return math.prod(self.sizes)

    @property
    def num_slots(self) -> int:
        """How many elements the storage has room for, padding included."""
        if self.layout.max_sparse_elements is not None:
            return self.layout.max_sparse_elements
        return max(slots for slots, _ in self._planes())

    def _planes(self) -> list[tuple[int, int]]:
        """The number and the width of the slots in each bit plane; without any, in the whole."""
        layout = self.layout
        if layout.tiles or not layout.bit_planes:  # A plane's tiles then only reorder each tile.
            return [(int(tiling.slot_count(layout, self.sizes)), self.element_size_in_bits)]
        return [
            (int(tiling.slot_count(layout.replace(tiles=tiles), self.sizes)), width)
            for _, width, tiles in layout.bit_planes
        ]

    @property
    def element_size_in_bits(self) -> int:
        """The width of a slot, over all of its bit planes."""
        in_planes = sum(plane.bit_width for plane in self.layout.bit_planes)
        return in_planes or self.layout.element_size_in_bits or 8 * element_of(self).size_bytes

    @property
    def size_bytes(self) -> int:
        """The storage, padding included. A sparse element also stores its int64 coordinates."""
        if self.layout.is_sparse:
            return self._bytes(self.num_slots) + self.num_slots * self.rank * _WORD_BYTES
        return -(-sum(slots * bits for slots, bits in self._planes()) // 8)

    @property
    def padding_bytes(self) -> int:
        """What tiles and tail padding add to the size."""
        return 0 if self.layout.is_sparse else self.size_bytes - self._bytes(self.num_elements)

    @property
    def strides(self) -> tuple[int, ...] | None:
        """The stride of each dimension, in elements; None if strides cannot describe the array."""
        from rt_types.layout.algebra.proofs import agree

        is_resized = self.element_size_in_bits != 8 * element_of(self).size_bytes
        if is_resized or why_no_offsets(self.layout):
            return None
        sizes, axes = self.sizes, range(self.rank)
        position = partial(tiling.position, self.layout, sizes)
        strides = tuple(position([int(other == axis) for other in axes]) for axis in axes)
        # A tiled array is still strided if the tiles only pad it.
        if self.layout.tiles and not agree(position, Strided(0, sizes, strides).position, sizes):
            return None
        return strides

    def offset(self, index: Iterable[SupportsIndex]) -> int:
        """The slot that holds an element."""
        sizes = dense(self).sizes
        return int(tiling.position(self.layout, sizes, checks.index_within(index, sizes)))

    def index(self, offset: SupportsIndex) -> tuple[int, ...] | None:
        """The element in a slot, or None for padding."""
        slot = checks.below(offset, dense(self).num_slots, "the offset")
        index, is_element = tiling.locate(self.layout, self.sizes, slot)
        return index if is_element else None

    def _bytes(self, slots: int) -> int:
        return -(-slots * self.element_size_in_bits // 8)

    def __str__(self) -> str:
        sizes = checks.joined(
            "?" if size is None else f"<={size}" if is_dynamic else size
            for size, is_dynamic in zip(self.dimensions, self.dynamic_dimensions, strict=True)
        )
        array = f"{self.element_type}[{sizes}]{self.layout}".removesuffix("{}")
        return f"b({array})" if self.is_buffer else array


@final
@dataclass(frozen=True, repr=False)
class OpaqueShape(_Textual):
    """`token[]`, which only orders effects, or `opaque[]`, which is a pointer."""

    element_type: Literal["token", "opaque"]

    def __post_init__(self) -> None:
        if not isinstance(self.element_type, str) or self.element_type not in ("token", "opaque"):
            raise ArgumentError(f"expected 'token' or 'opaque', got {shown(self.element_type)}")

    @property
    def size_bytes(self) -> int:
        return _WORD_BYTES if self.element_type == "opaque" else 0

    def __str__(self) -> str:
        return f"{self.element_type}[]"


@final
@dataclass(frozen=True, init=False, repr=False, eq=False)
class TupleShape(_Textual):
    """A tuple of shapes. Nothing here recurses, so it may nest to any depth."""

    members: tuple[AnyShape, ...]

    @diagnosed
    def __init__(self, members: Iterable[AnyShape | str]) -> None:
        if isinstance(members, str) or not isinstance(members, Iterable):
            raise ArgumentError(f"members must be a sequence of shapes, got {shown(members)}")
        vars(self).update(members=tuple(map(as_any_shape, members)))

    @property
    def leaves(self) -> tuple[Shape | OpaqueShape, ...]:
        """The members at any depth that are not tuples, in the order of the text."""
        return tuple(piece for piece in self._pieces() if not isinstance(piece, str))

    @property
    def size_bytes(self) -> int:
        """The sum over the leaves, without XLA's table of pointers to them."""
        return sum(leaf.size_bytes for leaf in self.leaves)

    def _pieces(self) -> Iterator[Shape | OpaqueShape | str]:
        """The leaves and the punctuation between them."""
        pending: list[AnyShape | str] = [self]
        while pending:
            if not isinstance(piece := pending.pop(), TupleShape):
                yield piece
                continue
            yield "("
            pending.append(")")
            for number, member in reversed(list(enumerate(piece.members))):
                pending.append(member)
                if number:
                    pending.append(", " if number % 5 else f", /*index={number}*/")

    def __str__(self) -> str:
        return "".join(map(str, self._pieces()))

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, TupleShape) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))


AnyShape: TypeAlias = Shape | TupleShape | OpaqueShape


def check_element_type(name: object) -> None:
    if isinstance(name, str) and name in XLA_ELEMENTS:
        return
    spellings = {
        spelling: element.xla_name
        for element in reversed(XLA_ELEMENTS.values())
        for spelling in (element.name.lower(), element.xla_name, element.dtype_name, element.c_type)
    }
    meant = spellings.get(name.lower()) if isinstance(name, str) else None
    hint = f"XLA calls it {meant}" if meant else f"the types are {', '.join(XLA_ELEMENTS)}"
    raise ArgumentError(f"unknown element type {shown(name)}\nnote: {hint}")


def element_of(shape: Shape) -> Element:
    return XLA_ELEMENTS[shape.element_type]


def as_any_shape(shape: AnyShape | str) -> AnyShape:
    if isinstance(shape, AnyShape):
        return shape
    if not isinstance(shape, str):
        raise ArgumentError(f"expected a Shape, or text such as 'f32[3,5]', got {shown(shape)}")
    return parse_shape(shape)


def as_shape(shape: AnyShape | str) -> Shape:
    """An array's shape, given as such or as text."""
    if not isinstance(array := as_any_shape(shape), Shape):
        raise ArgumentError(f"expected the shape of an array, got {shown(str(array))}")
    return array


def dense(shape: AnyShape | str) -> Shape:
    """As `as_shape`, for uses that need every element to have an offset."""
    if reason := why_no_offsets((array := as_shape(shape)).layout):
        raise ArgumentError(f"{array} {reason}, so its elements have no fixed offsets")
    return array


def leaves_of(shape: AnyShape) -> Iterator[tuple[tuple[int, ...], Shape | OpaqueShape]]:
    """The shapes that are not tuples, each with its path of member indices."""
    pending: list[tuple[tuple[int, ...], AnyShape]] = [((), shape)]
    while pending:
        path, member = pending.pop()
        if isinstance(member, TupleShape):
            pending += reversed([((*path, n), inner) for n, inner in enumerate(member.members)])
        else:
            yield path, member


def figures_of(shape: AnyShape) -> Iterator[Figure]:
    """The leaves, in the form that the renderers take."""
    from rt_types.layout.render.picture import Array

    for path, leaf in leaves_of(shape):
        if isinstance(leaf, Shape):
            yield path, str(leaf), Array.of(leaf.layout, leaf.dimensions, leaf.element_size_in_bits)
        else:
            yield path, str(leaf), None


def xla_size_bytes(shape: Shape) -> int | None:
    """XLA's own `ArraySize`, which can be less than the elements need.

    It counts only the first tile and the largest split, and tail padding only if there is a tile.
    It has no answer for a `*`. None is known for bit planes, or for a `d` that is tiled again.
    """
    layout, sizes = shape.layout, list(shape.sizes)
    entries = {size for tile in layout.tiles for size in tile.dimensions}
    if layout.bit_planes or "*" in entries or ("d" in entries and len(layout.tiles) > 1):
        return None
    if not layout.tiles:
        return shape.size_bytes - shape.padding_bytes
    for axis, points in layout.split_configs:
        logical = layout.major_to_minor[axis]
        bounds = zip((0, *points), (*points, sizes[logical]), strict=True)
        sizes[logical] = max(end - start for start, end in bounds)
    return shape._bytes(tiling.slot_count(layout.replace(tiles=layout.tiles[:1]), sizes))


def parse_shape(text: str) -> AnyShape:
    """Read a shape such as `f32[3,5]{1,0:T(2,2)}`, a tuple of shapes, `token[]` or `opaque[]`."""
    cursor = Cursor(text)
    shape = _shape(cursor)
    if cursor.token == "{":
        if not isinstance(shape, Shape):
            cursor.fail("only an array has a layout")
        if text[cursor.end - 1] == "]":
            cursor.advance()
            example = f"write {shape}" if shape.rank else "a scalar needs no braces"
            cursor.unexpected("a dimension's number or ':'", example)
    cursor.expect("", "the end of the shape")
    return shape


def _shape(cursor: Cursor) -> AnyShape:
    open_tuples: list[list[AnyShape]] = []  # Recursion would overflow on deep nesting.
    while True:
        shape: AnyShape
        if not cursor.accept("("):
            shape = _leaf(cursor)
        elif cursor.accept(")"):
            shape = TupleShape(())
        else:
            open_tuples.append([])
            continue
        while open_tuples and cursor.accept(")"):
            shape = TupleShape([*open_tuples.pop(), shape])
        if not open_tuples:
            return shape
        open_tuples[-1].append(shape)
        cursor.expect(",", "',' or ')'")


def _leaf(cursor: Cursor) -> Shape | OpaqueShape:
    if cursor.token in ("token", "opaque"):
        shape = OpaqueShape("token" if cursor.advance() == "token" else "opaque")
        cursor.expect("[")
        cursor.expect("]", f"']', since {shape} has no dimensions")
        return shape
    if cursor.accept("b"):
        cursor.expect("(")
        array = _array(cursor, is_buffer=True)
        cursor.expect(")")
        return array
    return _array(cursor, is_buffer=False)


def _array(cursor: Cursor, is_buffer: bool) -> Shape:
    if not cursor.token.isidentifier():
        cursor.unexpected("an element type", "a shape looks like f32[3,5]{1,0:T(2,2)}")
    with cursor.reporting_at(cursor.start):
        check_element_type(element_type := cursor.advance())
    place = cursor.start
    cursor.expect("[")
    dimensions = cursor.separated(lambda: _dimension(cursor), "]")
    cursor.advance()
    layout = None
    if _layout_follows(cursor):
        place, layout = cursor.start, read_layout(cursor)
    sizes, marks = [size for size, _ in dimensions], [mark for _, mark in dimensions]
    with cursor.reporting_at(place):
        return Shape(element_type, sizes, layout, dynamic_dimensions=marks, is_buffer=is_buffer)


def _dimension(cursor: Cursor) -> tuple[int | None, bool]:
    """A size, and whether it is dynamic."""
    if cursor.accept("?"):
        return None, True
    is_bound = cursor.accept("<=")
    with cursor.reporting_at(cursor.start):
        size = cursor.integer("a bound" if is_bound else "a size, '<=' or '?'")
        return checks.integer(size, "a dimension's size"), is_bound


def _layout_follows(cursor: Cursor) -> bool:
    """In HLO, a brace after a shape may instead open the body of a computation."""
    if cursor.token == "{":
        return cursor.peek() == ":" or cursor.peek().lstrip("-").isdigit()
    return cursor.token in ("sparse", "invalid") and cursor.peek() == "{"
