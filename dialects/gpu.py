"""Repairs to `gpu`: memory spaces, and the `mapping` of an `scf.forall`. A CPU ignores both."""

from xdsl.dialects import gpu
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from rt_types.dialects.registry import repaired
from rt_types.types.address_space import AddressSpaceAttr

_AXES = ("x", "y", "z", *(f"linear_dim_{axis}" for axis in range(10)))
_UNITS = ("block", "lane", "thread", "warp", "warpgroup")


class _Mapping(Data[str]):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.expect(
                lambda: parser.parse_optional_keyword_in(_AXES), "expected x, y, z or linear_dim_N"
            )

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def _mapping(unit: str) -> type[_Mapping]:
    return irdl_attr_definition(type(f"{unit.title()}Attr", (_Mapping,), {"name": f"gpu.{unit}"}))


DIALECT = repaired(gpu.GPU, [], [AddressSpaceAttr, *map(_mapping, _UNITS)])
