"""The memory spaces of GPU kernels, which xDSL lacks. A CPU has one memory for them all."""

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

_SPACES = ("global", "private", "workgroup")


@irdl_attr_definition
class AddressSpaceAttr(Data[str]):
    name = "gpu.address_space"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            expected = f"expected one of {', '.join(_SPACES)}"
            return parser.expect(lambda: parser.parse_optional_keyword_in(_SPACES), expected)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")
