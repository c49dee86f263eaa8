"""Taking the large constants out of one of jaxlib's modules, whose contexts would each keep a copy.

A custom call stands for each. Its configuration tells where the bytes are among a `Text`'s blobs.
"""

import math
import re
from collections.abc import Callable
from types import SimpleNamespace

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from rt_types.dialects.syntax.blobs import Bytes
from rt_types.layout.storage import as_constant

BLOB_CALL = "rt.blob"
MAX_ATTACHED_BYTES = 1024
REFERENCE = re.compile(r"rt\.blob\.([0-9]{1,18})\.([0-9]{1,18})\.([0-9]{1,18})(?:\.(.*))?", re.S)
"""A blob's number, the start and the end of a range in it, and the name of a resource, if it is one."""


def reference(number: int, start: int, size_bytes: int) -> str:
    return f"{BLOB_CALL}.{number}.{start}.{start + size_bytes}"


def resource_name(constant: ir.Operation) -> str | None:
    try:
        value = constant.attributes["value"]
    except TypeError:  # jaxlib has no class for a dense literal of complex numbers.
        return None
    if isinstance(value, ir.DenseElementsAttr) or not str(value).startswith("dense_resource<"):
        return None
    key = str(value).removeprefix("dense_resource<").rpartition("> : tensor<")[0]
    return ir.Attribute.parse(key, constant.context).value if key.startswith('"') else key


def elements_of(constant: ir.Operation, over_bytes: int) -> Bytes | None:
    """None for a splat or a small constant. They are a view, if jaxlib has one for their type."""
    type = constant.result.type
    element, count = type.element_type, math.prod(type.shape)
    if isinstance(element, ir.ComplexType):
        element, count = element.element_type, 2 * count
    size_bytes = count * -(-getattr(element, "width", 0) // 8)
    if size_bytes <= over_bytes:
        return None
    try:
        value = constant.attributes["value"]
        if value.is_splat:
            return None
        return as_constant(value)
    except (AttributeError, BufferError, TypeError):
        if size_bytes <= MAX_ATTACHED_BYTES:  # Another part might have that size.
            return None
        parts: list[bytes] = []  # The writer of bytecode hands the elements over as one part.
        alone = constant.clone(ip=False)
        alone.location = ir.Location.unknown(constant.context)
        alone.write_bytecode(SimpleNamespace(write=parts.append))
        return next((part for part in parts if len(part) == size_bytes), None)


def detach_constants(module: ir.Operation, keep: Callable[[Bytes], str | None]) -> None:
    """`keep` gives the reference to some bytes, or None to leave their constant in the module."""
    constants: list[ir.Operation] = []

    def note(op: ir.Operation) -> ir.WalkResult:
        constants.extend([op] * (op.name == "stablehlo.constant"))
        return ir.WalkResult.ADVANCE

    module.walk(note)
    for op in constants:
        if (data := elements_of(op, MAX_ATTACHED_BYTES)) and (kept := keep(data)):
            name = resource_name(op)
            with module.context, op.location, ir.InsertionPoint(op):
                config = ir.StringAttr.get(kept if name is None else f"{kept}.{name}")
                call = stablehlo.CustomCallOp(
                    [op.result.type], [], BLOB_CALL, backend_config=config
                )
            op.result.replace_all_uses_with(call.result)
            op.erase()


def finder(bytecode: bytes) -> Callable[[Bytes], int]:
    """Gives the offset of some elements, or -1. Bytecode has them as they are, and mostly in order."""
    end = 0

    def find(data: Bytes) -> int:
        nonlocal end
        start = bytecode.find(data, end)
        start = bytecode.find(data) if start < 0 else start
        end = end if start < 0 else start + len(data)
        return start

    return find
