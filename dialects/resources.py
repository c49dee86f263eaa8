"""The blobs that `dense_resource<name>` refers to.

xDSL keeps them in one table for the whole process. We keep them in an attribute of their module.
"""

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import (
    Builtin,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    DictionaryAttr,
    ModuleOp,
    StringAttr,
)

from rt_types.dialects.literals import dense_from_bytes

RESOURCES = "rt.resources"

_ALIGNMENT_BYTES = 4


def blobs_of(module: ModuleOp) -> dict[str, str]:
    """Each blob as its hex string, by name."""
    table = module.attributes.get(RESOURCES)
    entries = table.data.items() if isinstance(table, DictionaryAttr) else ()
    return {name: blob.data for name, blob in entries if isinstance(blob, StringAttr)}


def resolved(resource: DenseResourceAttr, module: ModuleOp) -> DenseIntOrFPElementsAttr:
    """The elements of a resource. Raises `ValueError` if they are missing or do not fit its type."""
    name = resource.resource_handle.data
    if RESOURCES in module.attributes:
        blob = blobs_of(module).get(name)
    else:  # xDSL's own parser has read the module.
        interface = Builtin.get_interface(OpAsmDialectInterface)
        blob = interface.lookup(name) if interface else None
    if not blob:
        raise ValueError(f"the file has no blob for dense_resource<{name}>")
    return dense_from_bytes(
        bytes.fromhex(blob.removeprefix("0x"))[_ALIGNMENT_BYTES:], resource.type
    )
