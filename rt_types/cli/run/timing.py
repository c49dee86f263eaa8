"""The time of a call, without the copies that its arguments' layouts would cost."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from time import perf_counter
from typing import Any

from rt_types.abi.packing.specs import MemRefSpec
from rt_types.cli.run.values import settled
from rt_types.cli.terminal import counted
from rt_types.compiler.plan import CallPlan, Parameter
from rt_types.runtime.call.borrowing import Borrowed
from rt_types.runtime.functions import Function

_SECONDS, _MOST_CALLS = 0.5, 1000
_UNITS = (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")


def prepare(function: Function, plan: CallPlan, arguments: Sequence[Any]) -> Callable[[], str]:
    """Keep the arguments as they are now. The result makes the calls, and describes the best."""
    pairs = list(zip(plan.parameters, arguments, strict=True))
    return partial(_best, function, plan, [deepcopy(x) if p.is_written else x for p, x in pairs])


def _best(function: Function, plan: CallPlan, arguments: Sequence[Any]) -> str:
    """Each call finds the first values in the arguments that it writes."""
    passed = list(map(_laid_out, plan.parameters, arguments))
    times, end = list[float](), perf_counter() + _SECONDS
    while not times or (len(times) < _MOST_CALLS and perf_counter() < end):
        for n, parameter in enumerate(plan.parameters):
            if parameter.is_written:
                passed[n] = _laid_out(parameter, deepcopy(arguments[n]))
        start = perf_counter()
        returned = function(*passed)
        if plan.uses_callbacks:
            settled(returned, len(plan.results))
        times.append(perf_counter() - start)
        del returned
    scale, unit = next((each for each in _UNITS if min(times) >= each[0]), _UNITS[-1])
    return f"time: {min(times) / scale:.4g} {unit}, the best of {counted(len(times), 'call')}"


def _laid_out(parameter: Parameter, value: Any) -> Any:
    if not isinstance(parameter.type, MemRefSpec):
        return value
    borrowed = Borrowed.of(value, parameter.type, parameter.who, False, parameter.tensor)
    borrowed.copy_in()
    return borrowed.passed
