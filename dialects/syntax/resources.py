"""The blobs that `dense_resource<name>` refers to.

xDSL keeps blobs in one table for the whole process. We keep them in an attribute of their module.
"""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import (
    ArrayAttr,
    Builtin,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    DictionaryAttr,
    ModuleOp,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation

from rt_types.dialects.common.places import place
from rt_types.dialects.syntax.blobs import ELLIPSIS, BlobCutter, Bytes, chunks_of
from rt_types.dialects.syntax.literals import bytes_attribute, dense_from_bytes, from_hex
from rt_types.errors import ParseError

RESOURCES = "rt.resources"
"""For each name, a pair of its alignment and its data; or `BOUND`."""
BOUND = UnitAttr()
"""Stands for an array that is bound when the code is loaded, and which the compiler never sees."""

_ALIGNMENT_BYTES = 4


def entry_of(literal: str, blob: Bytes | None) -> Attribute:
    """The entry for a string, of which `blob` was cut out. Raises `ValueError` if it is malformed."""
    fault = 'a blob is "0x" and then pairs of hex digits, its alignment first'
    data = from_hex(literal.removesuffix(ELLIPSIS if blob else ""), fault)
    if len(data) < _ALIGNMENT_BYTES:
        raise ValueError(fault)
    alignment, rest = data[:_ALIGNMENT_BYTES], data[_ALIGNMENT_BYTES:]
    return ArrayAttr([BytesAttr(alignment), bytes_attribute(blob or rest)])


def table_of(module: ModuleOp) -> Mapping[str, Attribute]:
    table = module.attributes.get(RESOURCES)
    return table.data if isinstance(table, DictionaryAttr) else {}


def uses_in(module: ModuleOp) -> Iterator[tuple[Operation, DenseResourceAttr]]:
    values = ((op, value) for op in module.walk() for value in op.properties.values())
    return ((op, value) for op, value in values if isinstance(value, DenseResourceAttr))


def adopt_blobs(module: ModuleOp) -> None:
    """Copy in the blobs of a module that xDSL's own parser has read, or that was built in Python."""
    interface = Builtin.get_interface(OpAsmDialectInterface)
    if RESOURCES in module.attributes or not interface:
        return
    table = {}
    for op, resource in uses_in(module):
        name = resource.resource_handle.data
        if name not in table and (literal := interface.lookup(name)):
            rest, blobs = BlobCutter(chain([':"'], chunks_of(literal)), "<module>").cut()
            try:
                table[name] = entry_of(rest[2:], blobs[0][1] if blobs else None)
            except ValueError as error:
                raise ParseError(f"{place(op)}: dense_resource<{name}>: {error}") from None
    module.attributes |= {RESOURCES: DictionaryAttr(table)} if table else {}


def resolved(resource: DenseResourceAttr, module: ModuleOp) -> Attribute:
    """The elements of a resource, unless it is bound. Raises `ValueError` if they are missing or do
    not fit its type."""
    name = resource.resource_handle.data
    if (entry := table_of(module).get(name)) == BOUND:
        return resource
    if not isinstance(entry, ArrayAttr):
        raise ValueError(f"the file has no blob for dense_resource<{name}>")
    return dense_from_bytes(entry.data[1].data, resource.type)


def retyped_literal(value: Any, type: Any) -> Attribute:
    """A dense literal or a resource of the same elements."""
    if isinstance(value, DenseResourceAttr):
        return DenseResourceAttr(value.resource_handle, type)
    return DenseIntOrFPElementsAttr(type, value.data)
