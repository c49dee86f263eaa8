"""`rt-guard-exports`: what the `status` convention does around each public function.

The guard takes a pointer for each memref and then for each result, and checks them. It returns the
results, each in an allocation of its own. `rt-add-exports` then stores those, which cannot fail.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp, StringAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.attributes import check_call, conventions_of, is_exported
from rt_types.abi.calculator import abi_under
from rt_types.abi.conventions import chosen_convention
from rt_types.abi.handles import innermost
from rt_types.abi.summaries import FRESH
from rt_types.abi.values import storage_of
from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.func import argument_names, signature_of
from rt_types.layout.algebra.strided import MAX_RANK
from rt_types.lowering import support
from rt_types.lowering.analysis.ownership import Owners
from rt_types.lowering.calls.adapters import pointers_for_memrefs
from rt_types.lowering.calls.context import PUBLIC_NAME
from rt_types.lowering.ir import llvm_ops
from rt_types.lowering.ir.builder import Builder, Condition
from rt_types.lowering.ir.conditionals import either, only_if
from rt_types.lowering.ir.editing import definitions
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.outlining import start_function
from rt_types.lowering.ir.symbols import unique_name
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.lowering.memref.bounds import is_empty
from rt_types.lowering.memref.casts import check_strides
from rt_types.lowering.memref.elements import stored_element
from rt_types.lowering.memref.values import Descriptors, Ranked, Unranked
from rt_types.lowering.tasks.outlining import start_task
from rt_types.lowering.tensor.bufferization.buffers import plain_copy
from rt_types.types.layouts import implied_view, placement_of
from rt_types.types.printer import mlir_text
from rt_types.types.shaped import AnyMemRefType


@dataclass(frozen=True)
class GuardExports(TargetPass):
    name = "rt-guard-exports"

    convention: str | None = "status"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        chosen, target = chosen_convention(self.convention or None), self.machine_for(op)
        if chosen is None or not chosen.returns_status:
            return
        symbols = symbols_of(op)
        taken, owners = set(symbols), Owners(symbols)
        for function in filter(is_exported, definitions(op)):
            with blaming(function):
                conventions_of(function, chosen)  # This warns if the function states another.
                check_call(function)
                abi_under(chosen, signature_of(function), target)
                is_fresh = [owner.kind == FRESH for owner in owners.of(function)]
                _guard(Descriptors(Builder(function), target), function, is_fresh, taken)
            function.attributes.pop("llvm.emit_c_interface", None)
            function.attributes["llvm.linkage"] = StringAttr("internal")
        support.declare_called(op)


def _guard(d: Descriptors, function: Operation, is_fresh: Sequence[bool], taken: set[str]) -> None:
    b, name, signature = d.b, reading.text(function, "sym_name"), signature_of(function)
    inputs, outputs = signature.inputs.data, signature.outputs.data
    type = FunctionType.from_lists(
        [*pointers_for_memrefs(inputs), *[POINTER] * len(outputs)], outputs
    )
    given = start_function(b, unique_name(name, ".guard", taken), type, is_public=True)
    guard = b.block.parent_op()
    assert guard is not None
    guard.attributes[PUBLIC_NAME] = StringAttr(name)
    arguments = [
        _checked(d, value, type, f"argument '{label}' of @{name}")
        for value, type, label in zip(given, inputs, argument_names(function), strict=False)
    ]
    for i, pointer in enumerate(given[len(inputs) :]):
        b.check(_is_set(b, pointer), f"the pointer for result {i} of @{name} is null")
    results: list[SSAValue] = list(b.call(name, arguments, outputs))
    doubtful = [i for i, type in enumerate(outputs) if not is_fresh[i]]
    direct = [i for i in doubtful if isinstance(outputs[i], AnyMemRefType)]
    owned = _owned(d, [results[i] for i in direct], len(direct) == len(doubtful))
    for i, result in zip(direct, owned, strict=True):
        results[i] = result
    for i in (i for i in doubtful if i not in direct):
        content = innermost(outputs[i])[0]
        task = unique_name(name, ".copy", taken)
        with b.at(function.parent, function):  # type: ignore[arg-type]
            (handle,) = start_function(b, task, FunctionType.from_lists([outputs[i]], [content]))
            b.op("async.wait", [handle])
            memref = b.value("async.await", [handle], content)
            b.op("func.return", _owned(d, [memref], len(doubtful) == 1))
        results[i] = start_task(b, task, [results[i]], [content], at_once=False)[1]
    b.op("func.return", results)


def _is_set(b: Builder, pointer: SSAValue) -> SSAValue:
    return b.cmpi("ne", llvm_ops.number_of(b, pointer), b.integer(0))


def _checked(d: Descriptors, value: SSAValue, type: Attribute, who: str) -> SSAValue:
    """The argument, once its descriptor is known to be one of its type."""
    b = d.b
    if innermost(type)[1] or type.name in ("async.token", "async.group"):
        b.check(_is_set(b, b.relabel(value, POINTER)), f"{who} is null")
    if not isinstance(type, AnyMemRefType):
        return value
    b.check(_is_set(b, value), f"{who} is null\nnote: pass the address of a descriptor")
    claim = f"{who} is a {mlir_text(type)}, which needs"
    align_bytes = storage_of(type, d.target).align_bytes
    memref = llvm_ops.load_as(b, value, type, align_bytes, d.target)
    if isinstance(type, MemRefType):
        found = d.reload(Unranked(type.get_num_dims(), value), type.get_num_dims())
        has_none = _check_view(b, found, type, claim)
    else:
        unranked = d.unpack(memref)
        assert isinstance(unranked, Unranked)
        rank = unranked.rank
        b.check(b.compare(rank, "ule", MAX_RANK), f"{claim} a rank up to {MAX_RANK}, not ", rank)
        b.check(_is_set(b, unranked.descriptor), f"{claim} a ranked descriptor, not null")
        with b.fold(rank, 1) as (axis, has_some, carry):
            size = d.load_index(unranked, "sizes", axis)
            b.check(b.compare(size, "sge", 0), f"{claim} a size on axis ", axis, ", not ", size)
            has_elements = carry(b.select(b.compare(size, "eq", 0), 0, has_some))
        found, has_none = d.base(unranked), b.compare(has_elements, "eq", 0)
    b.check(b.any(has_none, _is_set(b, found.aligned)), f"{claim} elements, but `aligned` is null")
    placement = placement_of(type)
    unit = 1 if placement and placement.slot_bits else stored_element(type, d.target).align_bytes
    excess = b.value("arith.andi", [llvm_ops.number_of(b, found.aligned), b.integer(unit - 1)], i64)
    is_aligned = b.any(has_none, b.cmpi("eq", excess, b.integer(0)))
    b.check(
        is_aligned, f"{claim} an address aligned to {unit} bytes, not one ", excess, " past that"
    )
    return memref


def _check_view(b: Builder, found: Ranked, type: MemRefType, claim: str) -> Condition:
    """Check the sizes, the strides and the offset. Tell whether there are no elements."""
    view, stated = found.view, found.refined(type).view
    for axis, (size, wanted) in enumerate(zip(view.sizes, stated.sizes, strict=True)):
        b.check(b.compare(size, "sge", 0), f"{claim} a size on axis {axis}, not ", size)
        b.check(
            b.compare(size, "eq", wanted), f"{claim} size ", wanted, f" on axis {axis}, not ", size
        )
    has_none, remedy = is_empty(b, view.sizes), "\nnote: pass a copy in that layout"
    if placement_of(type) is None:  # Otherwise only the sizes are read.
        stated = implied_view(type, view.sizes) or stated
        check_strides(b, view, stated.strides, claim, remedy)
        fits = b.any(b.compare(view.offset, "eq", stated.offset), has_none)
        b.check(fits, f"{claim} the offset ", stated.offset, ", not ", view.offset)
    return has_none


def _owned(d: Descriptors, memrefs: Sequence[SSAValue], may_keep: bool) -> list[SSAValue]:
    """Each memref, if it is the first to view an allocation of the call, and otherwise a copy.

    Without `may_keep` all are copied, since a result that is not ready may view the same memory.
    """
    b, copy = d.b, partial(plain_copy, d.b, name="memref.alloc")
    if not may_keep:
        return [copy(memref, memref.type) for memref in memrefs]
    pointers = [d.base(d.unpack(memref)).allocated for memref in memrefs]
    firsts = [support.call(b, "rt.release", pointer)[0] for pointer in pointers]
    for pointer, is_first in zip(pointers, firsts, strict=True):
        with only_if(b, is_first):  # The call holds them until the copies have succeeded.
            b.check(support.call(b, "rt.adopt", pointer)[0], "cannot allocate: out of memory")
    return [
        either(b, is_first, partial(lambda same: same, memref), partial(copy, memref, memref.type))
        for memref, is_first in zip(memrefs, firsts, strict=True)
    ]
