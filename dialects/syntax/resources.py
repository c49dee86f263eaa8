"""The blobs that `dense_resource<name>` refers to.

xDSL keeps them in one table for the whole process. We keep them in an attribute of their module.
"""

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import builtin
from xdsl.dialects.builtin import Builtin, DenseResourceAttr, DictionaryAttr, ModuleOp, StringAttr

from rt_types.dialects.syntax.literals import dense_from_bytes

RESOURCES = "rt.resources"

_ALIGNMENT_BYTES = 4


def blobs_of(module: ModuleOp) -> dict[str, str]:
    """Each blob as its hex string, by name."""
    table = module.attributes.get(RESOURCES)
    entries = table.data.items() if isinstance(table, DictionaryAttr) else ()
    return {name: blob.data for name, blob in entries if isinstance(blob, StringAttr)}


def adopt_blobs(module: ModuleOp) -> None:
    """Copy in the blobs that xDSL holds for a module, so that its text is complete."""
    values = (value for op in module.walk() for value in op.properties.values())
    names = (v.resource_handle.data for v in values if isinstance(v, DenseResourceAttr))
    if blobs := {name: StringAttr(blob) for name in names if (blob := _in_xdsl(name))}:
        module.attributes.setdefault(RESOURCES, DictionaryAttr(blobs))


def resolved(resource: DenseResourceAttr, module: ModuleOp) -> builtin.DenseIntOrFPElementsAttr:
    """The elements of a resource. Raises `ValueError` if they are missing or do not fit its type."""
    name = resource.resource_handle.data
    blob = blobs_of(module).get(name) if RESOURCES in module.attributes else _in_xdsl(name)
    if not blob:
        raise ValueError(f"the file has no blob for dense_resource<{name}>")
    data = bytes.fromhex(blob.removeprefix("0x"))
    return dense_from_bytes(data[_ALIGNMENT_BYTES:], resource.type)


def _in_xdsl(name: str) -> str | None:
    """The blob of a module that xDSL's own parser has read, or that was built in Python."""
    interface = Builtin.get_interface(OpAsmDialectInterface)
    return interface.lookup(name) if interface else None
