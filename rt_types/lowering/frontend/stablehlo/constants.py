"""Constants."""

import math

from rt_types.dialects.syntax.literals import DENSE_BODY, dense_attribute, dense_from_bytes
from rt_types.lowering.frontend.stablehlo.builder import Values, tensor_type
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, part_of
from rt_types.lowering.ir.rules import signless

_MAX_PRINTED_ELEMENTS = 100


def _constant(b: Importer, op: Op) -> Values:
    element, sizes = signless(op.result_element()), op.result_shape
    type = tensor_type(element, sizes)
    if (data := _bytes_of(op)) is not None:
        return [b.value("arith.constant", (), type, value=dense_from_bytes(data, type))]
    text = op.original.get_asm(use_local_scope=True)
    if not (found := DENSE_BODY.match(text, text.find("dense<") + len("dense"))):
        raise op.refuse("its elements are not in the module", "print it without eliding them")
    value = dense_attribute(found["body"], type)
    if len(value) != 1:
        return [b.value("arith.constant", (), type, value=value)]
    (number,) = value.iter_values()
    if isinstance(number, tuple):
        parts = [b.number(part, part_of(element)) for part in number]
        return [b.filled(b.value("complex.create", parts, element), sizes)]
    return [b.filled(b.number(number, element), sizes)]


def _bytes_of(op: Op) -> bytes | None:
    """Those of a large constant, if jaxlib can give them without printing."""
    if math.prod(op.result_shape) <= _MAX_PRINTED_ELEMENTS:
        return None
    try:
        value = op.attribute("value")
        return None if value.is_splat else memoryview(value).tobytes()
    except (AttributeError, BufferError, TypeError):
        return None


RULES: dict[str, Rule] = {"constant": _constant}
