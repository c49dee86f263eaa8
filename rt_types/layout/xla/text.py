"""Reads XLA's text for shapes and layouts. The values check themselves, and print themselves."""

from __future__ import annotations

from collections.abc import Callable

from rt_types.layout import checks
from rt_types.layout.xla.cursor import Cursor
from rt_types.layout.xla.shapes import AnyShape, OpaqueShape, Shape, TupleShape, check_element_type
from rt_types.layout.xla.values import ATTRIBUTES, Layout

_REMOVED = {"#": "an index type", "*": "a pointer type", "P": "a physical shape"}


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


def parse_layout(text: str) -> Layout:
    cursor = Cursor(text)
    layout = _layout(cursor)
    cursor.expect("", "the end of the layout")
    return layout


def _shape(cursor: Cursor) -> AnyShape:
    open_tuples: list[list[AnyShape]] = []  # In place of recursion, which deep nesting would end.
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
    with cursor.blaming(cursor.start):
        check_element_type(element_type := cursor.advance())
    place = cursor.start
    cursor.expect("[")
    dimensions = cursor.separated(lambda: _dimension(cursor), "]")
    cursor.advance()
    layout = None
    if _layout_follows(cursor):
        place, layout = cursor.start, _layout(cursor)
    sizes, marks = [size for size, _ in dimensions], [mark for _, mark in dimensions]
    with cursor.blaming(place):
        return Shape(element_type, sizes, layout, dynamic_dimensions=marks, is_buffer=is_buffer)


def _dimension(cursor: Cursor) -> tuple[int | None, bool]:
    """A size, and whether it is dynamic."""
    if cursor.accept("?"):
        return None, True
    is_bound = cursor.accept("<=")
    with cursor.blaming(cursor.start):
        size = cursor.integer("a bound" if is_bound else "a size, '<=' or '?'")
        return checks.integer(size, "a dimension's size"), is_bound


def _layout_follows(cursor: Cursor) -> bool:
    """In HLO, a brace after a shape may instead open the body of a computation."""
    if cursor.token == "{":
        return cursor.peek() == ":" or cursor.peek().lstrip("-").isdigit()
    return cursor.token in ("sparse", "invalid") and cursor.peek() == "{"


def _layout(cursor: Cursor) -> Layout:
    if cursor.token == "invalid":
        cursor.fail(
            "'invalid{}' is how old XLA printed a layout that was never set",
            "give a layout such as {1,0}, or leave it out of a shape for row-major order",
        )
    if cursor.accept("sparse"):
        cursor.expect("{")
        with cursor.blaming(cursor.start):
            layout = Layout((), max_sparse_elements=cursor.integer("the maximum element count"))
    else:
        cursor.expect("{", "a layout such as {1,0:T(8,128)}")
        with cursor.blaming(cursor.start):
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
        with cursor.blaming(cursor.start):
            if cursor.accept(letters):
                layout = layout.replace(**{field: _READERS.get(letters, _number)(cursor)})
    order = f"the attributes are D, {', '.join(ATTRIBUTES)}: once each, and in that order"
    if cursor.token in _REMOVED:
        what = f"{cursor.token}(...) gives {_REMOVED[cursor.token]} of a sparse array"
        cursor.fail(f"{what}, which XLA no longer accepts", "leave it out")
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
    return _group(cursor, lambda at: "*" if at.accept("*") else at.integer("a tile's size or '*'"))


def _split(cursor: Cursor) -> tuple[int, list[int]]:
    cursor.expect("(")
    dimension = cursor.integer("a dimension's number")
    cursor.expect(":")
    indices = cursor.separated(lambda: cursor.integer("an index to split at"), ")")
    cursor.advance()
    return dimension, indices


_READERS: dict[str, Callable[[Cursor], object]] = {
    "T": lambda cursor: _repeated(cursor, _tile),
    "SC": lambda cursor: _repeated(cursor, _split),
}
