"""From a module and its plans to Python's functions."""

import ctypes
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NoReturn, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from rt_types.abi.targets import Target
from rt_types.compiler.entry.boxing import decoder, dtype_symbol
from rt_types.compiler.entry.function import IS_VARIABLE, emit_is_variable
from rt_types.compiler.llvm.codegen import features_of
from rt_types.compiler.llvm.prebuilt import support_for
from rt_types.compiler.plan import CallPlan, Uncallable
from rt_types.dialects.syntax.nesting import room_to_nest
from rt_types.errors import ArgumentError
from rt_types.foreign.dynamo import untraced
from rt_types.lowering.analysis.calls import call_graph
from rt_types.lowering.copier import CALLERS, PLAN_CALLER
from rt_types.lowering.emit.module import emit
from rt_types.lowering.pipeline import DESCRIPTOR_PASSES, run_passes
from rt_types.lowering.support import TASK_FUNCTIONS, is_shared
from rt_types.runtime.call.describing import docstring, heading
from rt_types.runtime.call.slow_path import PythonPath, decline
from rt_types.runtime.callbacks.calls import Program
from rt_types.runtime.callbacks.custom_calls import Bindings
from rt_types.runtime.callbacks.host import BIT, host
from rt_types.runtime.callbacks.hosted import HostedPath
from rt_types.runtime.jit import copier, cpython, pool
from rt_types.runtime.jit.kernels import Kernel, native_function
from rt_types.runtime.jit.units import Units
from rt_types.types.shaped import AnyMemRefType

Function: TypeAlias = Callable[..., Any]
Maker: TypeAlias = Callable[[str, object], Function]
"""Gives the function of some name, which will pickle as a part of the given compilation."""


def may_copy(on_mismatch: str) -> bool:
    if on_mismatch not in ("copy", "error"):
        raise ArgumentError(f"on_mismatch is 'copy' or 'error', not {on_mismatch!r}")
    return on_mismatch == "copy"


def build_functions(
    module: ModuleOp,
    plans: Mapping[str, CallPlan | Uncallable],
    imports: Mapping[str, int],
    target: Target,
    copies: bool,
    cpu: str,
    checked: bool = False,
    bindings: Bindings | None = None,
) -> Maker:
    """Lower `module` in place, and load it."""
    callable_plans = [plan for plan in plans.values() if isinstance(plan, CallPlan)]
    with room_to_nest():
        taking = call_graph(module).reaching(_takes_address) if len(plans) > 1 else set()
        run_passes(module, DESCRIPTOR_PASSES, target, checked)
        text = emit(module, target.architecture, features_of(cpu))
    bindings, hosted = bindings or Bindings(), [plan for plan in callable_plans if plan.is_hosted]
    if hosted:
        emit_is_variable(text, hosted[0].variables)
    known = dict(imports) | bindings.imports | cpython.imports(target)
    for result in (result for plan in callable_plans for result in plan.results):
        if isinstance(result.type, AnyMemRefType):
            known[dtype_symbol(result)] = id(result.element.dtypes[0])
    shared = bool(hosted) or is_shared(text.declarations)
    if text.declarations.keys() & TASK_FUNCTIONS.keys():
        known |= pool.addresses()
    if text.declarations.keys() & CALLERS:
        known |= copier.addresses(cpu, target.index_bits)
    if PLAN_CALLER in text.declarations:
        known |= copier.plan_addresses(cpu, target.index_bits)
    groups = _groups(callable_plans, taking)
    code = Units(text, support_for(target, shared), known, cpu, groups)
    code.needs += bindings.natives

    def make(name: str, compilation: object) -> Function:
        plan = plans[name]
        kernel = Kernel(name, compilation, code, partial(code.entry, name))
        if isinstance(plan, CallPlan):
            return _function(plan, kernel, code, copies, bindings)
        refusing = kernel._replace(python_path=_Refusal(name, plan))
        address = cpython.imports(target)["py.forward"]
        return native_function(docstring(name, plan), address, refusing)

    return make


def _takes_address(op: Operation) -> bool:
    return op.name == "func.constant"


def _groups(plans: list[CallPlan], taking_addresses: Collection[str]) -> list[list[CallPlan]]:
    """The functions that are compiled together. A function has an address in each unit, so all
    that take addresses share one."""
    if len(plans) <= 1:
        return [plans]
    together = [plan for plan in plans if plan.body in taking_addresses]
    apart = [[plan] for plan in plans if plan.body not in taking_addresses]
    return [together, *apart] if together else apart


def plan_of(function: Function) -> CallPlan:
    """What a call of a module's function involves. Raises `ArgumentError` if there can be none."""
    plan: CallPlan = _python_path(function).plan
    return plan


def wait_for_tasks(function: Function) -> None:
    """Make each call last until its last task ends, and fail if any of them has."""
    if isinstance(path := _python_path(function), HostedPath):
        path.waits_for_tasks = True


def _python_path(function: Any) -> Any:
    return function.__self__.python_path


class _Refusal:
    """The Python path of a function that has no plan."""

    def __init__(self, name: str, why: Uncallable) -> None:
        self._message = f"{heading(name, why)}\nnote: {why.remedy}"

    def __call__(self, /, *arguments: object, **keywords: object) -> NoReturn:
        raise ArgumentError(self._message)

    @property
    def plan(self) -> NoReturn:
        self()


def _function(
    plan: CallPlan, kernel: Kernel, code: Units, copies: bool, bindings: Bindings
) -> Function:
    doc, locate = docstring(plan.name, plan), kernel.locate
    kernel = kernel._replace(decoders=tuple(d and untraced(d) for d in map(decoder, plan.results)))
    shared = cpython.imports(plan.target)
    address = locate() if code.has(plan.name) else shared["py.first_call"]
    if plan.is_hosted:
        is_variable = ctypes.PYFUNCTYPE(BIT, ctypes.c_void_p)(code.addresses[IS_VARIABLE])
        program = Program(host(), code, bindings.sites, is_variable)

        def prepare() -> int:
            """Compile before the call begins, which may be on a worker."""
            locate()
            return shared["py.forward"]

        path = HostedPath(plan, copies, program, locate)
        kernel = kernel._replace(python_path=path, locate=prepare)
        address = shared["py.forward" if code.has(plan.name) else "py.first_call"]
    else:
        packed = native_function(doc, address, kernel)
        retry = native_function(doc, address, kernel._replace(python_path=decline))
        kernel = kernel._replace(python_path=PythonPath(plan, copies, packed, retry))
    return native_function(doc, address, kernel)
