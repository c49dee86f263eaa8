"""From an artifact to Python's functions, and what `help` and `inspect.signature` tell of them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn, TypeAlias

from rt_types.abi.packing.stored import NDArray
from rt_types.compiler.artifact import Artifact, CustomCall, Export
from rt_types.compiler.plan import CallPlan, Uncallable, Written
from rt_types.errors import ArgumentError
from rt_types.foreign.dynamo import untraced
from rt_types.native.cpython.objects import Kernel
from rt_types.runtime.call.codecs import codec_for
from rt_types.runtime.call.slow_path import DirectPath, decline
from rt_types.runtime.call.tuples import TuplePath
from rt_types.runtime.jit import cpython, support
from rt_types.runtime.jit.cpython import native_function
from rt_types.runtime.jit.units import Units

Function: TypeAlias = Callable[..., Any]
Maker: TypeAlias = Callable[[str, object], Function]
"""Gives the function of some name, which will pickle as a part of the given compilation."""


def may_copy(on_mismatch: str) -> bool:
    if on_mismatch not in ("copy", "error"):
        raise ArgumentError(f"on_mismatch is 'copy' or 'error', not {on_mismatch!r}")
    return on_mismatch == "copy"


def imports_of(
    artifact: Artifact, addresses: Mapping[str, int], memory: Mapping[str, NDArray]
) -> dict[str, int]:
    constants = {symbol: array.ctypes.data for symbol, array in memory.items()}
    return {**addresses, **support.imports_for(artifact), **constants}


def load_artifact(
    artifact: Artifact,
    key: str | None,
    addresses: Mapping[str, int],
    handlers: Mapping[CustomCall, Any],
    copies: bool,
    memory: Mapping[str, NDArray] = {},
) -> Maker:
    """Link the code to the `addresses` of its imports, to its handlers, to the support code and to
    the `memory` of its constants."""
    shared, plans = cpython.imports(artifact.target), artifact.plans
    imports = shared | imports_of(artifact, addresses, memory)
    for plan in plans.values():
        imports |= {symbol: id(value) for symbol, value in plan.objects().items()}
    forward, first_call = shared["py.forward"], shared["py.first_call"]
    code = Units(artifact, key, imports, (handlers, memory))
    if any(plan.uses_callbacks for plan in plans.values()):
        from rt_types.runtime.callbacks.callback_path import CallbackPath
        from rt_types.runtime.callbacks.calls import Program

        program = Program(artifact, code, handlers, copies)

    def make(name: str, compilation: object) -> Function:
        export = artifact.exports[name]
        kernel = Kernel(name, compilation, code, partial(code.entry, name))
        doc = docstring(name, export)
        function = make_flat(export.plan, kernel, doc)
        if not (export.written and export.written.has_tuples and isinstance(export.plan, CallPlan)):
            return function
        path = TuplePath(export.written, function, len(export.plan.results))
        return native_function(doc, forward, kernel._replace(slow_path=path))

    def make_flat(plan: CallPlan | Uncallable, kernel: Kernel, doc: str) -> Function:
        name, locate = kernel.name, kernel.locate
        if isinstance(plan, Uncallable):
            kernel = kernel._replace(slow_path=_Refusal(name, plan))
            return native_function(doc, forward, kernel)
        if plan.uses_callbacks:
            # It always takes the slow path. It is compiled first, since it may begin on a worker.
            path = CallbackPath(plan, copies, program, locate)
            kernel = kernel._replace(slow_path=path, locate=lambda: locate() and forward)
            return native_function(doc, forward if code.has(name) else first_call, kernel)
        decoders = (
            untraced(codec_for(result.type, plan.target).decode) if result.needs_decoder else None
            for result in plan.results
        )
        kernel = kernel._replace(decoders=tuple(decoders))
        address = locate() if code.has(name) else first_call
        run = native_function(doc, address, kernel)
        retry = native_function(doc, address, kernel._replace(slow_path=decline))
        direct = DirectPath(plan, copies, run, retry)
        return native_function(doc, address, kernel._replace(slow_path=direct))

    return make


def flat(function: Any) -> Function:
    """A module's function that takes and gives the members of its tuples, one by one."""
    inner: Function = getattr(function.__self__.slow_path, "flat", function)
    return inner


def plan_of(function: Any) -> CallPlan:
    """What a call of a module's function involves. Raises `ArgumentError` if there can be none."""
    plan: CallPlan = flat(function).__self__.slow_path.plan  # type: ignore[attr-defined]
    return plan


def wait_for_tasks(function: Any) -> None:
    """Make each call last until its last task ends, and fail if any of them has."""
    if plan_of(function).uses_callbacks:
        flat(function).__self__.slow_path.waits_for_tasks = True  # type: ignore[attr-defined]


class _Refusal:
    """The slow path of a function that has no plan."""

    def __init__(self, name: str, why: Uncallable) -> None:
        self._message = f"{heading(name, why)}\nnote: {why.remedy}"

    def __call__(self, /, *arguments: object, **keywords: object) -> NoReturn:
        raise ArgumentError(self._message)

    @property
    def plan(self) -> NoReturn:
        self()


def heading(name: str, plan: CallPlan | Written | Uncallable) -> str:
    """The function as MLIR would declare it, less what the caller does not pass."""
    if isinstance(plan, Uncallable):
        return f"@{name} cannot be called from Python: {plan.reason}"
    arguments = ", ".join(f"%{p.name}: {p.shown}" for p in plan.parameters)
    results = ", ".join(result.shown for result in plan.results)
    results = f"({results})" if len(plan.results) > 1 else results
    return f"@{name}({arguments}){results and f' -> {results}'}"


def written(plan: CallPlan) -> list[str]:
    named = zip(plan.keywords, plan.parameters, strict=True)
    return [keyword for keyword, parameter in named if parameter.is_written]


def as_called(export: Export) -> CallPlan | Written | Uncallable:
    return export.written if export.written and isinstance(export.plan, CallPlan) else export.plan


def docstring(name: str, export: Export) -> str:
    """CPython takes `__text_signature__` from its head, which repeats the name's last part."""
    if isinstance(plan := export.plan, Uncallable):
        keywords, remark = ["*arguments", "**keywords"], f"note: {plan.remedy}"
    else:
        keywords = list((export.written or plan).keywords)
        remark = f"It may write {', '.join(written(plan)) or 'none of its arguments'}."
        named = zip(plan.keywords, plan.parameters, strict=True)
        if handed := [keyword for keyword, parameter in named if parameter.reaches_handler]:
            remark += f" A handler gets {', '.join(handed)}."
    head = f"{name.rpartition('.')[2]}({', '.join(keywords)})"
    return f"{head}\n--\n\n{heading(name, as_called(export))}\n\n{remark}"
