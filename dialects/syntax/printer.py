"""Printing a module, so that upstream reads back the same one."""

from io import StringIO

from xdsl.dialects.builtin import AnyFloat, ArrayAttr, DenseIntOrFPElementsAttr, ModuleOp, i1
from xdsl.ir import Attribute, Operation
from xdsl.printer import Printer

from rt_types.dialects.common.elementwise import with_element_type
from rt_types.dialects.syntax.blobs import ELLIPSIS, MIN_BLOB_BYTES, Bytes, check_blob_bytes
from rt_types.dialects.syntax.directives import show
from rt_types.dialects.syntax.literals import dense_text, float_text, hex_bytes
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.dialects.syntax.resources import RESOURCES, table_of
from rt_types.dialects.syntax.scripts import ScriptOp
from rt_types.dialects.syntax.text import Text


def print_module(module: ModuleOp, *, generic: bool = False) -> str:
    return _printed(module, generic).with_digits()


def text_of(module: ModuleOp, *, generic: bool = True) -> Text:
    """Its blobs are the bytes of the module's own constants, and not copies."""
    text = _printed(module, generic)
    check_blob_bytes(sum({id(data): len(data) for _, data in text.blobs}.values()), text.name)
    return text


def _printed(module: ModuleOp, generic: bool) -> Text:
    printer, entries = ModulePrinter(generic), table_of(module)
    table = module.attributes.pop(RESOURCES, None)
    try:
        with room_to_nest():
            printer.print_op(module)
    finally:
        module.attributes |= {RESOURCES: table} if table else {}
    pairs = [(name, entry.data) for name, entry in entries.items() if isinstance(entry, ArrayAttr)]
    for position, (name, (alignment, data)) in enumerate(pairs):
        printer.print_string(",\n" if position else "\n{-# dialect_resources: { builtin: {\n")
        printer.print_identifier_or_string_literal(name)
        printer.print_digits(f': "0x{alignment.data.hex().upper()}', data.data, '"')
    printer.print_string("\n} } #-}" * bool(pairs))
    return Text(printer.text.getvalue() + "\n", "<module>", tuple(printer.blobs))


class ModulePrinter(Printer):
    """xDSL prints 0.0 and -0.0 as a splat, and prints some floats in a way that nothing reads."""

    def __init__(self, generic: bool) -> None:
        self.text = StringIO()
        self.blobs: list[tuple[int, Bytes]] = []
        super().__init__(self.text, print_generic_format=generic)

    def print_digits(self, before: str, data: Bytes, after: str) -> None:
        self.print_string(before)
        if is_cut := len(data) >= MIN_BLOB_BYTES:
            self.blobs.append((self.text.tell(), data))
        self.print_string((ELLIPSIS if is_cut else data.hex().upper()) + after)

    def print_dense(self, attribute: DenseIntOrFPElementsAttr) -> None:
        """Without its type."""
        if data := hex_bytes(attribute):
            self.print_digits('dense<"0x', data, '">')
        else:
            self.print_string(dense_text(attribute))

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
            self.print_dense(attribute)
            show(self, " : ", attribute.type)
        else:
            super().print_attribute(attribute)
