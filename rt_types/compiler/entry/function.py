"""The native entry point of a function, as LLVM IR.

    check the arguments, and fill the record ------------------->  run
       `-- anything unusual --> slow path --> copy its record --'

To run is to open a context, call the kernel, and make objects of its results. All this is one
function, so that the record lives in registers and the kernel is compiled once. The slow path
comes back in through a builtin that has no slow path, with one argument more: the record.

A function with callbacks always takes the slow path, which opens the context and makes the objects
itself. Its entry point only calls the kernel.
"""

from collections.abc import Sequence
from functools import reduce

from rt_types.abi.descriptor import Descriptor
from rt_types.abi.packing.specs import MemRefSpec
from rt_types.abi.runtime_structs import CONTEXT_BYTES
from rt_types.abi.storage import Struct, integer, leaves
from rt_types.compiler.artifact import IS_VARIABLE
from rt_types.compiler.entry.boxing import Boxing, points_into
from rt_types.compiler.entry.ir_values import NULL, cold_call, i1, i64, imported, storage_text
from rt_types.compiler.entry.unboxing import Unboxing
from rt_types.compiler.plan import CallPlan, Variables
from rt_types.lowering.calls.unrolled import MAX_DIRECT_RESULTS
from rt_types.native.cpython.objects import Kernel, offsets
from rt_types.native.ir_text import FunctionText, ModuleText, Value, double, listed

LONG_CALL_OPS = 100_000
"""A call that may run more ops than this releases the GIL. That is some tens of microseconds:
releasing costs less, but taking the GIL back from a busy thread can cost milliseconds."""

_MAX_OPTIMIZED_VALUES = 64
"""An entry point with more arguments and results is not optimised. Instruction selection and
scheduling take quadratic time on it, and would save only a few nanoseconds for each value."""

_FASTCALL = ("ptr", "ptr", "i64", "ptr")  # self, the arguments, their count, the keywords' names.


def emit_entry(text: ModuleText, plan: CallPlan, name: str, uses_pool: bool) -> None:
    traits = "noinline optnone" * _is_wide(plan)
    if plan.uses_callbacks:
        with text.function(name, "zeroext i1", ["ptr"] * 3, "external", traits) as f:
            _with_callbacks(f, plan)
        return
    with text.function(name, "ptr", _FASTCALL, "external", traits) as f:
        kernel, arguments, _, _ = f.parameters
        record, owners = f.stack(plan.record.size_bytes, plan.record.align_bytes), f.stack(8)
        f.store(arguments, owners)
        _read(f, plan, record)
        _slow_path(f, plan, record, owners)
        f.start("run")
        _run(f, plan, kernel, record, f.load("ptr", owners), uses_pool)


def inlines_kernel(plan: CallPlan) -> bool:
    return not _is_wide(plan) and len(plan.results) < MAX_DIRECT_RESULTS


def _is_wide(plan: CallPlan) -> bool:
    return len(plan.parameters) + len(plan.results) > _MAX_OPTIMIZED_VALUES


def _read(f: FunctionText, plan: CallPlan, record: Value) -> None:
    _, arguments, count, keywords = f.parameters
    if (at := offsets()) is None:
        f.do("br label %slow")
        return
    f.require(f.compare(count, "eq", len(plan.parameters)), "slow")
    f.require(f.compare(keywords, "eq", NULL), "slow")
    unboxing = Unboxing(f, plan, at, record)
    for i, parameter in enumerate(plan.parameters):
        unboxing.read(parameter, f.load("ptr", arguments, 8 * i))
    unboxing.protect_tensors()
    f.do("br label %run")


def _slow_path(f: FunctionText, plan: CallPlan, record: Value, owners: Value) -> None:
    f.start("slow")
    kernel, arguments, count, keywords = f.parameters
    position = i64(Kernel._fields.index("slow_path"))
    slow_path = cold_call(f, "ptr", "PyTuple_GetItem", kernel, position)
    with f.when(f.compare(slow_path, "ne", imported(f, "py.none"))):
        # This frame holds the kernel's own stack memory, and so must not be there twice.
        f.module.declare("PyObject_Vectorcall", "ptr", _FASTCALL)
        passed = listed([slow_path, arguments, count, keywords])
        f.do(f"ret {f.value('ptr', f'musttail call ptr @PyObject_Vectorcall({passed})')}")
    data = f.call("ptr", "PyBytes_AsString", f.load("ptr", arguments))
    f.call("void", "rt.move", record, data, i64(plan.record.size_bytes))
    f.store(f.offset(arguments, 8), owners)
    f.do("br label %run")


def _run(
    f: FunctionText, plan: CallPlan, kernel: Value, record: Value, owners: Value, uses_pool: bool
) -> None:
    context = f.stack(CONTEXT_BYTES)
    arguments = _arguments(f, plan, record, context)
    thread = f.stack(8)
    f.store(NULL, thread)
    with f.when(_is_long(f, plan, arguments)):
        if uses_pool:
            f.require(f.call("i1", "py.load_pool"), "closed")
        f.store(f.call("ptr", "PyEval_SaveThread"), thread)
    f.call("void", "rt.open", context)
    results, has_succeeded = _call_kernel(f, plan, context, arguments)
    saved = f.load("ptr", thread)
    with f.when(f.compare(saved, "ne", NULL)):
        f.call("void", "PyEval_RestoreThread", saved)

    f.require(has_succeeded, "raise")
    boxed = Boxing(f, plan, kernel, record, owners, context).all(results, "failed")
    f.call("void", "rt.close", context)
    f.do(f"ret {boxed}")
    f.start("raise")
    cold_call(f, "void", "py.raise", context)
    f.do("br label %failed")
    f.start("failed")
    f.call("void", "rt.close", context)
    f.do("br label %closed")
    f.start("closed")
    f.do(f"ret {NULL}")


def _with_callbacks(f: FunctionText, plan: CallPlan) -> None:
    context, given, returned = f.parameters
    record = f.stack(plan.record.size_bytes, plan.record.align_bytes)
    f.call("void", "rt.move", record, given, i64(plan.record.size_bytes))  # To align it.
    results, has_succeeded = _call_kernel(f, plan, context, _arguments(f, plan, record, context))
    for (name, storage), memory in zip(plan.result_record.members, results, strict=True):
        field = f.offset(returned, plan.result_record.offsets_bytes[name])
        f.call("void", "rt.move", field, memory, i64(storage.size_bytes))
    f.do(f"ret {has_succeeded}")


def emit_is_variable(text: ModuleText, variables: Variables) -> None:
    with text.function(IS_VARIABLE, "zeroext i1", ["ptr"], "external") as f:
        f.do(f"ret {points_into(f, f.parameters[0], variables.values())}")


def _call_kernel(
    f: FunctionText, plan: CallPlan, context: Value, arguments: Sequence[Sequence[Value]]
) -> tuple[list[Value], Value]:
    """The address of each result, and the status."""
    frame = Struct((*plan.result_record.members, ("status", integer(1, plan.target))))
    slots = [context, *(slot for argument in arguments for slot in argument)]
    if len(frame.members) > MAX_DIRECT_RESULTS:
        memory = f.stack(frame.size_bytes, frame.align_bytes)
        f.call("void", plan.symbol, memory, *slots)
        *results, status = (f.offset(memory, at) for at in frame.offsets_bytes.values())
        return results, f.load("i1", status)
    returns = storage_text(frame) if plan.results else "i1"
    returned = f.call(returns, plan.symbol, *slots, traits="alwaysinline" * inlines_kernel(plan))
    if not plan.results:
        return [], returned
    parts = [storage for _, storage in frame.members]
    *values, status = (
        f.value(storage_text(part), f"extractvalue {returned}, {i}") for i, part in enumerate(parts)
    )
    results = [f.stack(part.size_bytes, part.align_bytes) for part in parts[:-1]]
    for value, memory in zip(values, results, strict=True):
        f.store(value, memory)
    return results, status


def _arguments(f: FunctionText, plan: CallPlan, record: Value, context: Value) -> list[list[Value]]:
    """The slots of each argument of the MLIR function."""
    arguments = [[context] for _ in range(plan.argument_count)]
    for parameter in plan.parameters:
        storage, start = plan.storage(parameter), plan.value_offset_bytes(parameter)
        if isinstance(parameter.type, MemRefSpec) and not parameter.is_async:
            parts = [(leaf.scalar, leaf.offset_bytes) for leaf in leaves(storage)]
        else:
            parts = [(storage, 0)]  # type: ignore[list-item]
        arguments[parameter.position] = [
            f.load(storage_text(part), record, start + at) for part, at in parts
        ]
    return arguments


def _is_long(f: FunctionText, plan: CallPlan, arguments: Sequence[Sequence[Value]]) -> Value:
    """Whether the bound on this call's work, taken at its arguments, is high."""
    if plan.work is None:
        return i1(True)

    def magnitude(quantity: tuple[int, int]) -> Value:
        slots, axis = arguments[quantity[0]], quantity[1]
        if axis >= 0 and len(slots) > 2:
            return f.cast("sitofp", Descriptor.from_slots(slots).sizes[axis], "double")
        return f.intrinsic("fabs", f.cast("sitofp", slots[0], "double"))

    total = Value("double", double(0))
    for quantities, coefficient in plan.work.items():
        factors = [Value("double", double(coefficient)), *map(magnitude, quantities)]
        total = f.binary("fadd", total, reduce(lambda a, b: f.binary("fmul", a, b), factors))
    return f.compare(total, "ugt", Value("double", double(LONG_CALL_OPS)))
