"""Attributes that are one of a few keywords, such as `#gpu.address_space<global>`."""

from typing import ClassVar

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer


class KeywordAttr(Data[str]):
    WORDS: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            word = parser.parse_optional_keyword_in(cls.WORDS)
            return word or parser.raise_error(f"expected one of {', '.join(cls.WORDS)}")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class AddressSpaceAttr(KeywordAttr):
    """The memory spaces of GPU kernels, which xDSL lacks. A CPU has one memory for them all."""

    name = "gpu.address_space"
    WORDS = ("global", "private", "workgroup")
