"""Repairs to `cf`: a switch may not list a case twice."""

from xdsl.dialects import cf
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from rt_types.dialects import reading
from rt_types.dialects.registry import Check


def case_values(switch: Operation) -> tuple[int, ...]:
    values = switch.properties.get("case_values")
    return reading.integers_in(values) if isinstance(values, DenseIntOrFPElementsAttr) else ()


def _check_switch(op: Operation) -> None:
    values = case_values(op)
    if len(set(values)) != len(op.successors) - 1:
        raise VerifyException(f"each case needs a value of its own, got {list(values)}")


CHECKS: dict[str, Check] = {"cf.switch": _check_switch}

DIALECT = cf.Cf
