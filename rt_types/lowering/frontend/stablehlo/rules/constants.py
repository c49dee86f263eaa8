"""Constants, and the resources that stand for the large ones until `attach_blobs`."""

import re

from xdsl.dialects.builtin import DenseResourceAttr, DictionaryAttr

from rt_types.dialects.syntax import resources
from rt_types.dialects.syntax.jax_constants import REFERENCE, elements_of, resource_name
from rt_types.dialects.syntax.literals import DENSE_BODY, dense_attribute, dense_from_bytes
from rt_types.lowering.frontend.stablehlo.builder import Values, tensor_type
from rt_types.lowering.frontend.stablehlo.importer import Importer, Rule
from rt_types.lowering.frontend.stablehlo.ops import Op, part_of
from rt_types.lowering.ir.rules import signless
from rt_types.types.lexer import STRING

_MAX_PRINTED_BYTES = 100
_PRINTED_ENTRY = re.compile(rf'\{{-#.*\s(?:[\w$.]+|{STRING}): "(0x\w{{8}})(\w+)"', re.S)


def _resource(b: Importer, op: Op, name: str) -> Values:
    type = tensor_type(signless(op.result_element()), op.result_shape())
    return [b.value("arith.constant", (), type, value=DenseResourceAttr.from_params(name, type))]


def detached(b: Importer, op: Op) -> Values:
    """The custom call that stands for a large constant."""
    return _resource(b, op, str(op.value("backend_config")))


def _adopted(b: Importer, op: Op, name: str) -> str:
    """Copy in a small resource's data, or else give the reference that stands for it."""
    # Only an op without a parent is printed with its resources.
    if entry := _PRINTED_ENTRY.search(op.original.clone(ip=False).get_asm(assume_verified=True)):
        data = bytes.fromhex(entry[2])
        if REFERENCE.fullmatch(stated := data.decode("latin-1")):
            return f"{stated}.{name}"
        table = {**resources.table_of(b.module), name: resources.entry_of(entry[1], data)}
        b.module.attributes[resources.RESOURCES] = DictionaryAttr(table)
    return name


def _constant(b: Importer, op: Op) -> Values:
    if (name := resource_name(op.original)) is not None:
        return _resource(b, op, _adopted(b, op, name))
    element, sizes = signless(op.result_element()), op.result_shape()
    type = tensor_type(element, sizes)
    if data := elements_of(op.original, _MAX_PRINTED_BYTES):
        return [b.value("arith.constant", (), type, value=dense_from_bytes(bytes(data), type))]
    text = op.original.get_asm(use_local_scope=True)
    if not (found := DENSE_BODY.match(text, text.find("dense<") + len("dense"))):
        raise op.refuse("its elements are not a dense literal", "write them as dense<...>")
    value = dense_attribute(found["body"], type)
    if len(value) != 1:
        return [b.value("arith.constant", (), type, value=value)]
    (number,) = value.iter_values()
    if isinstance(number, tuple):
        parts = [b.number(part, part_of(element)) for part in number]
        return [b.filled(b.value("complex.create", parts, element), sizes)]
    return [b.filled(b.number(number, element), sizes)]


RULES: dict[str, Rule] = {"constant": _constant}
