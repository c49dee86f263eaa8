"""The source location of an op, as error messages show it."""

from xdsl.dialects.builtin import ArrayAttr, FileLineColLoc, FusedLoc, NameLoc, StringAttr
from xdsl.ir import Attribute, Operation


def place(op: Operation) -> str:
    """`file:line:column` of the op or the nearest one around it; failing that, its function."""
    outer: Operation | None = op
    while outer is not None:
        if found := position_of(outer.location):
            return found
        name = outer.properties.get("sym_name")
        if isinstance(name, StringAttr):
            return f"in @{name.data}"
        outer = outer.parent_op()
    return "<module>"


def position_of(location: Attribute) -> str | None:
    """`file:line:column`, if the location has one."""
    if isinstance(location, FileLineColLoc):
        return f"{location.filename.data}:{location.line.data}:{location.column.data}"
    if isinstance(location, NameLoc):
        return position_of(location.location)
    if isinstance(location, FusedLoc) and isinstance(location.locations, ArrayAttr):
        found = list(filter(None, map(position_of, location.locations.data)))
        return f"{found[0]} (from {found[1]})" if len(found) > 1 else next(iter(found), None)
    return None
