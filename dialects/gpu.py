"""Extends xDSL's `gpu`: memory spaces, and the `mapping` of `scf.forall`. A CPU ignores both."""

from xdsl.dialects import gpu
from xdsl.irdl import irdl_attr_definition

from rt_types.dialects.common.definitions import extended
from rt_types.types.keywords import AddressSpaceAttr, KeywordAttr

_AXES = ("x", "y", "z", *(f"linear_dim_{axis}" for axis in range(10)))
_UNITS = ("block", "lane", "thread", "warp", "warpgroup")


def _mapping(unit: str) -> type[KeywordAttr]:
    members = {"name": f"gpu.{unit}", "WORDS": _AXES}
    return irdl_attr_definition(type(f"{unit.title()}Attr", (KeywordAttr,), members))


DIALECT = extended(gpu.GPU, [], [AddressSpaceAttr, *map(_mapping, _UNITS)])
