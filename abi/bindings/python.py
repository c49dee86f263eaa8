"""Bindings for Python: `support.py`, a table of the types, and a method for each function."""

import json
import keyword
from pprint import pformat
from textwrap import indent

from xdsl.dialects.builtin import MemRefType

from rt_types.abi.bindings.c_placement import Formula, expand
from rt_types.abi.bindings.description import (
    Function,
    Leaf,
    Library,
    call,
    describe,
    fold,
    formulas,
    identifiers,
    support,
)
from rt_types.abi.descriptor import field_offset_bytes
from rt_types.abi.interface import MAGIC, Interface
from rt_types.abi.targets import Target
from rt_types.elements import Element, Kind
from rt_types.types.layouts import implied_view, symbolic_sizes
from rt_types.types.shaped import static_view

_CTYPES = {"bool": "bool", "f64": "double", "complex<f64>": "double"}

_LOAD = '''\
def load(path: str | os.PathLike[str]) -> Library:
    """Raises `ValueError`, and runs nothing of it, if it is not the library of these bindings."""
    return Library(path)
'''


def write(interface: Interface) -> str:
    library = describe(interface)
    library.omit_where(library.why_no_halves)
    names, target = library.names(_is_free)[0], library.target
    functions = "".join(f"    {f.name!a}: {_signature(f, target)},\n" for f in library.functions)
    variables = "".join(f"    {v.name!a}: {_global(v.leaf)},\n" for v in library.variables)
    members = [
        '"""The functions and globals. `library[name]` takes a name as it is in MLIR."""',
        f"_index = ctypes.c_int{target.index_bits}",
        f"_functions = {{\n{functions}}}",
        f"_globals = {{\n{variables}}}",
        f"_attributes = {_literal(names)}",
        f"_expected = {_literal(_expected(interface, library))}",
        # These come last, since one may have a name that the tables use, such as `range`.
        *(f"# {omission}" for omission in library.omissions),
        *(_method(function, names[function.name]) for function in library.functions),
        *(f"{names[v.name]} = _variable({v.name!a})" for v in library.variables),
    ]
    body = indent("\n\n".join(members), "    ")
    return f"# {library.title}\n{support('py')}\n\n\nclass Library(_Library):\n{body}\n\n\n{_LOAD}"


def _is_free(name: str) -> bool:
    """The names of the support code start with an underscore."""
    return not (keyword.iskeyword(name) or name.startswith("_") or name == "self")


def _literal(value: object) -> str:
    return pformat(value, width=96, sort_dicts=False).encode("ascii", "backslashreplace").decode()


def _expected(interface: Interface, library: Library) -> dict[str, object]:
    record = json.loads(interface.record()[len(MAGIC) : -1])
    kept = "version", "prefix", "convention", "checked", "declarations", "map", "globals"
    return {
        "magic": MAGIC,
        "extents_offset": field_offset_bytes("sizes", 1, library.target),
        "index_bits": library.target.index_bits,
        **{key: record[key] for key in kept},
        "written": {
            f.name: [
                i for i, a in enumerate(f.arguments) if not a or not a.is_memref or a.is_written
            ]
            for f in library.functions
        },
    }


def _method(function: Function, name: str) -> str:
    parameters = identifiers([label for label, _ in function.parameters], _is_free)
    lines = [
        call(f"def {name}", ["self", *parameters], ":"),
        f'    """{function.signature}"""',
        call("return self._call", [ascii(function.name), *parameters], indent="    "),
    ]
    return "\n".join(lines)


def _signature(function: Function, target: Target) -> str:
    def type(leaf: Leaf) -> str:
        return _type(leaf, target)

    listed = [f"({label!a}, {fold(value, type, _list)})" for label, value in function.parameters]
    for position, leaf in enumerate(function.arguments):
        if leaf is None:  # The context follows the parameter of the last argument before it.
            earlier = function.arguments[:position]
            after = max((each.path[0] + 1 for each in earlier if each), default=0)
            listed.insert(after + earlier.count(None), '("context", None)')
    result = "None" if function.result == [] else fold(function.result, type, _list)
    lines = "".join(f"            {line},\n" for line in listed)
    return f"(\n        [\n{lines}        ],\n        {result},\n    )"


def _list(members: list[str]) -> str:
    return f"[{', '.join(members)}]"


def _type(leaf: Leaf, target: Target) -> str:
    if leaf.holder == "token":
        return f"_Async({leaf.handles}, None)"
    text = _memref(leaf) if leaf.is_memref else _scalar(leaf, target)
    return f"_Async({leaf.handles}, {text})" if leaf.handles else text


def _scalar(leaf: Leaf, target: Target) -> str:
    if (element := leaf.element) is None:
        bits = target.pointer_bits(0)
        return f"_Scalar('uintp', ctypes.c_void_p, {bits}, range(1 << {bits}))"
    integer = f"{'u' * leaf.holder.startswith('u')}int{8 * element.size_bytes}"
    if element.is_integer:
        dtype, ctype = ("bool_", "bool") if element.kind is Kind.BOOL else (integer, integer)
        return f"_Scalar({dtype!r}, ctypes.c_{ctype}, {element.bits}, {element.integer_range})"
    ctype = integer if element.size_bytes == 1 else _CTYPES.get(leaf.holder, "float")
    return f"_Scalar({element.dtype_name!r}, ctypes.c_{ctype}, {element.bits})"


def _dtypes(element: Element) -> list[str]:
    """A signless integer takes both signs. One of an odd width is stored zero-extended."""
    if element.dtype_name is None:
        return [f"uint{8 * element.size_bytes}"]
    is_signless = element.kind in (Kind.SIGNLESS, Kind.INDEX)
    return [element.dtype_name, *[f"u{element.dtype_name}"] * is_signless]


def _memref(leaf: Leaf) -> str:
    assert leaf.element
    fields = [repr(_dtypes(leaf.element)), repr(leaf.shape), repr(leaf.offset)]
    flags = [f"{flag}=True" for flag in ("is_tensor", "is_written") if getattr(leaf, flag)]
    if layout := leaf.layout:
        storage_bytes, position = formulas(layout)
        facts = f"{layout.layout_text!a}, {leaf.element.bits}, {layout.slot_bits}"
        both = f"lambda sizes: {_expression(storage_bytes)}, lambda sizes, index: {_expression(position)}"
        return f"_Tiled({', '.join([*fields, *flags])}, layout=_Layout({facts}, {both}))"
    if isinstance(leaf.type, MemRefType) and leaf.rank:
        strides = (_stride(leaf.type, axis) for axis in range(leaf.rank))
        fields.append(f"lambda sizes: [{', '.join(strides)}]")
    return f"_MemRef({', '.join([*fields, *flags])})"


def _global(leaf: Leaf) -> str:
    assert leaf.element and isinstance(leaf.type, MemRefType)
    size_bytes = leaf.type.element_count() * leaf.element.size_bytes
    return f"_Global{(_dtypes(leaf.element)[0], leaf.shape, size_bytes, not leaf.is_written)}"


def _stride(type: MemRefType, axis: int) -> str:
    """A number, a formula of the sizes, or None if any will do."""
    if implied_view(type, symbolic_sizes(type)):
        return _expression(expand(type, lambda sizes, _: implied_view(type, sizes).strides[axis]))  # type: ignore[union-attr]
    view = static_view(type)
    return str(view.strides[axis] if view and isinstance(view.strides[axis], int) else None)


def _expression(formula: Formula) -> str:
    steps = "".join(f"{name} := {text}, " for name, text in formula.temporaries)
    return (f"({steps}{formula.value})[-1]" if steps else formula.value).replace("/", "//")
