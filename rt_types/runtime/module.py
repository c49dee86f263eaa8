"""`rt.compile`, and the module of callable functions that it returns."""

import ctypes
import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from xdsl.dialects.builtin import MemRefType, ModuleOp

from rt_types.abi.targets import Target, find_target
from rt_types.abi.values import storage_of
from rt_types.dialects import reading
from rt_types.dialects.func import is_public
from rt_types.dialects.source import Source, read_module, room_to_nest
from rt_types.errors import ArgumentError
from rt_types.lowering.analysis.calls import call_graph
from rt_types.lowering.analysis.effects import effects_of
from rt_types.lowering.analysis.work import work_of
from rt_types.lowering.editing import definitions
from rt_types.lowering.emit.globals import INITIALIZER
from rt_types.lowering.emit.module import emit
from rt_types.lowering.memrefs.globals import symbol_of
from rt_types.lowering.pipeline import DESCRIPTOR_PASSES, run_passes
from rt_types.lowering.support import support_ir
from rt_types.lowering.target_pass import blaming
from rt_types.runtime import cpython, jit
from rt_types.runtime.boxing import decoder, dtype_symbol
from rt_types.runtime.entry import Entries, emit_entries
from rt_types.runtime.linking import resolve_declarations
from rt_types.runtime.plan import CallPlan, Uncallable, plan_call
from rt_types.runtime.python_path import PythonPath
from rt_types.types.shaped import AnyMemRefType

Function = Callable[..., Any]


class Module:
    """The public functions of compiled code, as `module.name` and as `module["name"]`."""

    __slots__ = ("__dict__", "__functions", "__weakref__")

    def __init__(self, functions: Mapping[str, Function]) -> None:
        self.__functions = dict(functions)
        # A __getattr__ would slow each call, since Python could no longer cache the look-up.
        vars(self).update(functions)

    def __getitem__(self, name: str) -> Function:
        if name not in self.__functions:
            raise KeyError(f"there is no public function {name!r}; the module has {list(self)}")
        return self.__functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.__functions)

    def __repr__(self) -> str:
        return f"<rt_types.Module of {', '.join(self) or 'no functions'}>"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Function: ...


def compile(
    source: Source, *, on_mismatch: Literal["copy", "error"] = "copy", cpu: str = "host"
) -> Module:
    """Compile MLIR text, a file or a `ModuleOp`, which is left as it is, to native functions.

    An array that does not lie as its type says is copied in and out, or with
    `on_mismatch="error"` refused. `cpu` may name an older CPU than the host, such as "x86-64".
    """
    if on_mismatch not in ("copy", "error"):
        raise ArgumentError(f"on_mismatch is 'copy' or 'error', not {on_mismatch!r}")
    return Module(build_functions(read_module(source), find_target(), on_mismatch == "copy", cpu))


def build_functions(
    module: ModuleOp, target: Target, may_copy: bool, cpu: str
) -> dict[str, Function]:
    """Lower `module` in place, and give its public functions."""
    with room_to_nest():
        plans = _plan_calls(module, target)
        imports = resolve_declarations(module)
        run_passes(module, DESCRIPTOR_PASSES, target)
        text = emit(module)
    callable_plans = [plan for plan in plans.values() if isinstance(plan, CallPlan)]
    entries = {plan.name: emit_entries(text, plan, i) for i, plan in enumerate(callable_plans)}
    exports = [name for pair in entries.values() for name in pair]
    exports += [INITIALIZER] * (INITIALIZER in text.definitions)
    for result in (result for plan in callable_plans for result in plan.results):
        if isinstance(result.type, AnyMemRefType):
            imports[dtype_symbol(result)] = id(result.element.dtypes[0])
    imports |= cpython.imports(target)
    code = jit.load(str(text), support_ir(target), exports=exports, imports=imports, cpu=cpu)
    if INITIALIZER in exports:
        ctypes.CFUNCTYPE(None)(code.addresses[INITIALIZER])()
    return {
        name: _function(plan, code, entries[name], may_copy) if isinstance(plan, CallPlan) else plan
        for name, plan in plans.items()
    }


def _plan_calls(module: ModuleOp, target: Target) -> dict[str, CallPlan | Function]:
    """For each public function its plan, or a function that tells why Python cannot call it."""
    graph = call_graph(module)
    effects, work, mutable = effects_of(module, graph), work_of(graph), {}
    for op in module.ops:
        if op.name == "memref.global" and not reading.has(op, "constant"):
            type = reading.get(op, "type", MemRefType)
            with blaming(op):
                size_bytes = (
                    math.prod(type.get_shape()) * storage_of(type.element_type, target).size_bytes
                )
            mutable[reading.text(op, "sym_name")] = symbol_of(op), size_bytes
    plans: dict[str, CallPlan | Function] = {}
    for function in filter(is_public, definitions(module)):
        name = reading.text(function, "sym_name")
        try:
            plans[name] = plan_call(function, target, effects[name], work[name], mutable)
        except Uncallable as reason:
            plans[name] = _refusal(f"@{name} cannot be called from Python: {reason}")
    return plans


def plan_of(function: Function) -> CallPlan:
    """What a call of a module's function involves. Raises `ArgumentError` if there can be none."""
    kernel = getattr(function, "__self__", None) or function()
    plan: CallPlan = kernel.python_path.plan
    return plan


def _refusal(message: str) -> Function:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise ArgumentError(f"{message}\nnote: call it from a function on memrefs and scalars")

    return refuse


def _function(plan: CallPlan, code: jit.Code, entries: Entries, may_copy: bool) -> Function:
    doc = f"The MLIR function @{plan.name}: {plan.signature}"
    kernel = cpython.Kernel(bytearray(), None, code, tuple(map(decoder, plan.results)))
    packed = cpython.native_function(plan.name, doc, code.addresses[entries.packed], kernel)
    kernel = kernel._replace(python_path=PythonPath(plan, may_copy, packed))
    return cpython.native_function(plan.name, doc, code.addresses[entries.fast], kernel)
