"""Printing a module, so that upstream reads back the same one."""

from io import StringIO

from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr, ModuleOp, i1
from xdsl.ir import Attribute, Operation
from xdsl.printer import Printer

from rt_types.dialects.common.elementwise import with_element_type
from rt_types.dialects.syntax.directives import show
from rt_types.dialects.syntax.literals import dense_text, float_text
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.resources import RESOURCES, blobs_of
from rt_types.dialects.syntax.scripts import ScriptOp


def print_module(module: ModuleOp, *, generic: bool = False) -> str:
    stream, blobs = StringIO(), blobs_of(module)
    printer = ModulePrinter(stream, print_generic_format=generic)
    table = module.attributes.pop(RESOURCES, None)
    try:
        with room_to_nest():
            printer.print_op(module)
    finally:
        module.attributes |= {RESOURCES: table} if table else {}
    for position, (name, blob) in enumerate(blobs.items()):
        printer.print_string(",\n" if position else "\n{-# dialect_resources: { builtin: {\n")
        printer.print_identifier_or_string_literal(name)
        printer.print_string(f': "{blob}"' + "\n} } #-}" * (position == len(blobs) - 1))
    return stream.getvalue() + "\n"


class ModulePrinter(Printer):
    """xDSL prints 0.0 and -0.0 as a splat, and prints some floats in a way that nothing reads."""

    def print_op(self, op: Operation) -> None:
        if isinstance(op, ScriptOp):
            self.print_string(op.text.data, indent=0)
            return
        is_generic = self.print_generic_format
        if op.name in ("arith.cmpf", "arith.cmpi"):  # Their syntax cannot state a packed result.
            implied = with_element_type(op.operand_types[0], i1)
            self.print_generic_format |= op.result_types[0] != implied
        super().print_op(op)
        self.print_generic_format = is_generic

    def print_float(self, value: float, type: AnyFloat) -> None:
        if type.bitwidth > 64:
            self.print_string(f"{value:.17e}")
        else:
            self.print_string(float_text(type.pack([value]), type))

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, DenseIntOrFPElementsAttr):
            show(self, dense_text(attribute), " : ", attribute.type)
        else:
            super().print_attribute(attribute)
