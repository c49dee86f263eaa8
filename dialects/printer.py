"""Printing a module, so that upstream reads back the same one."""

from io import StringIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from rt_types.dialects.source import room_to_nest


def print_module(module: ModuleOp, *, generic: bool = False) -> str:
    stream = StringIO()
    with room_to_nest():
        Printer(stream, print_generic_format=generic).print_op(module)
    return stream.getvalue() + "\n"
