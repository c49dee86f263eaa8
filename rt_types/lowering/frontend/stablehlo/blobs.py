"""Large constants bypass jaxlib, which sees only references to the blobs of the source."""

import re

from xdsl.dialects.builtin import DenseResourceAttr, DictionaryAttr, ModuleOp, i1
from xdsl.ir import Attribute

from rt_types.dialects.syntax import resources
from rt_types.dialects.syntax.blobs import ELLIPSIS, Bytes
from rt_types.dialects.syntax.jax_constants import MAX_ATTACHED_BYTES, REFERENCE, reference
from rt_types.dialects.syntax.literals import dense_attribute, dense_from_bytes
from rt_types.dialects.syntax.text import Text
from rt_types.lowering.frontend.stablehlo.ops import element_of
from rt_types.lowering.ir.builder import refuse

_LITERAL = re.compile(r'stablehlo\.constant(?:\s+|"\(\)\s*<?\{\s*value\s*=\s*)(dense<\s*"0x)\Z')
_ENTRY = re.compile(r'"0x[0-9a-fA-F]{8}\Z')
_LOOK_BEHIND_CHARACTERS = 1024


def _before(pattern: re.Pattern[str], text: Text, offset: int) -> re.Match[str] | None:
    return pattern.search(text.content, max(0, offset - _LOOK_BEHIND_CHARACTERS), offset)


def with_references(text: Text) -> str:
    """The text for jaxlib. A reference names a large literal, and is the data of a large resource."""
    content, parts, end = text.content, list[str](), 0
    for number, (offset, data) in enumerate(text.blobs):
        after = offset + len(ELLIPSIS)
        literal = len(data) > MAX_ATTACHED_BYTES and _before(_LITERAL, text, offset)
        name = reference(number, 0, len(data))
        if literal and content.startswith('">', after):
            parts += [content[end : literal.start(1)], f"dense_resource<{name}"]
            after += 1
        else:
            stated = name.encode() if _before(_ENTRY, text, offset) else data
            parts += [content[end:offset], stated.hex()]
        end = after
    return "".join([*parts, content[end:]])


def attach_blobs(module: ModuleOp, text: Text) -> None:
    """Give the imported module the bytes that jaxlib did not see."""
    table = dict(resources.table_of(module))
    for op, resource in resources.uses_in(module):
        if not (found := REFERENCE.fullmatch(resource.resource_handle.data)):
            continue
        try:
            data = _referred(text, *map(int, found.groups()[:3]))
            if (name := found[4]) is None:
                op.properties["value"] = _literal(data, resource)
            else:
                table[name] = resources.entry_of("0x40000000", data)
                op.properties["value"] = DenseResourceAttr.from_params(name, resource.type)
        except ValueError as error:
            raise refuse(op, str(error), "export the program again") from None
    module.attributes |= {resources.RESOURCES: DictionaryAttr(table)} if table else {}


def _referred(text: Text, number: int, start: int, end: int) -> Bytes:
    if number >= len(text.blobs):
        raise ValueError("the names of resources that start with rt.blob are reserved")
    blob = text.blobs[number][1]
    return blob if (start, end) == (0, len(blob)) else memoryview(blob)[start:end]


def _literal(data: Bytes, resource: DenseResourceAttr) -> Attribute:
    """Older versions of MLIR pack booleans eight to a byte."""
    type = resource.type
    if element_of(type) == i1 and len(data) != type.element_count():
        return dense_attribute('"0x"', type, data)
    return dense_from_bytes(data, type)
