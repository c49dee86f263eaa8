"""`rt.layout`, the attribute that constrains the layout of an argument or a result."""

from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, FunctionType, MemRefType, StringAttr, TensorType
from xdsl.ir import Attribute, Operation

from rt_types.dialects.common.places import place
from rt_types.dialects.common.reading import FUNCTIONS
from rt_types.errors import Error, ParseError
from rt_types.layout.xla.values import Layout
from rt_types.types.handles import content_of
from rt_types.types.layouts import LayoutAttr, implied_view, layout_error, symbolic_sizes
from rt_types.types.printer import mlir_text
from rt_types.types.tensors import stated_layout, with_layout

LAYOUT = "rt.layout"

_ENTRIES = {"argument": "arg_attrs", "result": "res_attrs"}
_CUSTOM_CALLS = ("rt.call", "rt.custom_call")
_REMOVE = f"remove {LAYOUT} here"


class _Mismatch(Exception):
    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(f"{reason}\nnote: {remedy}")


def argument_layout(op: Operation, position: int) -> Layout | None:
    """What `rt.layout`, or else a tensor's encoding, asks of an argument of a function or of a
    custom call. Raises `ParseError` if that does not fit the argument."""
    return _constraint(op, "argument", position)


def result_layout(op: Operation, position: int) -> Layout | None:
    """As `argument_layout`, for a result."""
    return _constraint(op, "result", position)


def constrained_signature(function: Operation) -> FunctionType:
    """The signature of a function, with each tensor's constraint as its encoding."""

    def laid_out(role: str) -> list[Attribute]:
        return [
            with_layout(type, layout)
            if isinstance(type, TensorType) and (layout := _constraint(function, role, position))
            else type
            for position, type in enumerate(_types(function, role))
        ]

    return FunctionType.from_lists(laid_out("argument"), laid_out("result"))


def check_constraints(op: Operation) -> None:
    """Raise `ParseError` unless each `rt.layout` on `op` is allowed there, and fits its type."""
    may_have = op.name in FUNCTIONS or op.name in _CUSTOM_CALLS
    for role in _ENTRIES:
        for position in _marked(op, role):
            if not may_have or position >= len(_types(op, role)):
                raise _misplaced(op)
            _constraint(op, role, position)
    if LAYOUT in op.attributes:
        raise _misplaced(op)


def _misplaced(op: Operation) -> ParseError:
    return ParseError(
        f"{place(op)}: '{op.name}': {LAYOUT} constrains nothing here\n"
        "note: put it after the type of an argument or a result, in the function's signature"
    )


def _entries(op: Operation, role: str) -> Sequence[Attribute]:
    name = f"rt.{_ENTRIES[role]}" if op.name in _CUSTOM_CALLS else _ENTRIES[role]
    entries = op.get_attr_or_prop(name)
    return entries.data if isinstance(entries, ArrayAttr) else ()


def _attributes(entry: Attribute) -> Mapping[str, Attribute]:
    return entry.data if isinstance(entry, builtin.DictionaryAttr) else {}


def _marked(op: Operation, role: str) -> Iterator[int]:
    return (i for i, entry in enumerate(_entries(op, role)) if LAYOUT in _attributes(entry))


def _types(op: Operation, role: str) -> Sequence[Attribute]:
    """A custom call's own context and status do not count."""
    signature = op.properties.get("function_type")
    if isinstance(signature, FunctionType):
        return (signature.inputs if role == "argument" else signature.outputs).data
    return (op.operand_types if role == "argument" else op.result_types)[1:]


def _constraint(op: Operation, role: str, position: int) -> Layout | None:
    type, entries = _types(op, role)[position], _entries(op, role)
    attribute = _attributes(entries[position]).get(LAYOUT) if position < len(entries) else None
    if attribute is None:
        return stated_layout(type)
    try:
        layout = _read(attribute)
        _check_fit(layout, type)
    except _Mismatch as mismatch:
        name = op.properties.get("sym_name")
        whose = f"@{name.data}" if isinstance(name, StringAttr) else f"'{op.name}'"
        raise ParseError(
            f"{place(op)}: {LAYOUT} = {attribute} on {role} {position} of {whose}: {mismatch}"
        ) from None
    return layout


def _read(attribute: Attribute) -> Layout:
    if isinstance(attribute, LayoutAttr):
        return attribute.data
    remedy = 'list the axes from the fastest to the slowest, as in "{0,1}" or "{1,0:T(8,128)}"'
    if not isinstance(attribute, StringAttr):
        raise _Mismatch("a layout is a string", remedy)
    try:
        return Layout.parse(attribute.data)
    except Error as error:
        raise _Mismatch(str(error).partition("\nnote: ")[0], remedy) from None


def _check_fit(layout: Layout, type: Attribute) -> None:
    content = content_of(type)
    if isinstance(content, builtin.UnrankedTensorType | builtin.UnrankedMemRefType):
        raise _Mismatch(
            f"{mlir_text(type)} has no rank for a layout to order", f"give it one, or {_REMOVE}"
        )
    if not isinstance(content, TensorType | MemRefType):
        raise _Mismatch(
            f"only a tensor or a memref has a layout, and this is {mlir_text(type)}", _REMOVE
        )
    row_major = Layout.row_major(content.get_num_dims())
    if reason := layout_error(layout, row_major.rank, content.element_type):
        raise _Mismatch(reason, f"give a dense layout of {content}, such as {row_major}")
    if isinstance(content, MemRefType):
        if not is_laid_out_as(content, layout):
            remedy = f"write {LayoutAttr(layout)} in the memref's type, or make it a tensor"
            raise _Mismatch(f"the type {mlir_text(content)} gives another layout", remedy)
    elif content is not type and layout is not row_major:
        raise _Mismatch(f"a tensor in an async value is row-major, {row_major}", _REMOVE)
    elif stated_layout(content) not in (None, layout):
        raise _Mismatch(f"the type {content} gives another layout", "keep one of the two")


def is_laid_out_as(type: MemRefType, layout: Layout) -> bool:
    """Whether every memref of this type is dense in `layout`."""
    dense = MemRefType(type.element_type, type.shape, LayoutAttr(layout))
    if dense.layout == type.layout:
        return True
    sizes = symbolic_sizes(type)
    wanted = implied_view(dense, sizes)
    if isinstance(type.layout, builtin.StridedLayoutAttr):
        offset, strides = type.layout.get_offset(), tuple(type.layout.get_strides())
    elif view := implied_view(type, sizes):
        offset, strides = view.offset, view.strides
    else:
        return False
    if wanted is None or offset != 0:
        return False
    return all(n == 1 or a == b for n, a, b in zip(sizes, strides, wanted.strides, strict=True))
