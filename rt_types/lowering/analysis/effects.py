"""Memory effects: the arguments and globals that a function may write, free or return a view of.

The analysis is conservative: an op without traits writes all its memref operands, and
its results view them all.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from rt_types.abi.handles import innermost
from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import forwarded_operands
from rt_types.dialects.func import argument_attributes, is_declaration, signature_of
from rt_types.lowering.analysis.calls import CallGraph
from rt_types.lowering.calls.sites import READ_ONLY, writable_operands
from rt_types.lowering.ir import traits
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.editing import entry_block, ops_in
from rt_types.types.shaped import AnyMemRefType

Root: TypeAlias = int | str
"""An argument by its position, or a global by its name."""

_WRITES_NOTHING = traits.VIEWS | traits.READS
_RELABEL = "builtin.unrealized_conversion_cast"


@dataclass(frozen=True, slots=True)
class Effects:
    written: frozenset[Root]
    viewed: tuple[frozenset[Root], ...]
    """For each result."""
    freed: frozenset[Root] = frozenset()
    handed: frozenset[Root] = frozenset()
    """What a Python handler may get as a view, which is writable only if the memory is."""


def viewed_operand(result: OpResult) -> SSAValue | None:
    """The memref that `result` must be a view of, if there is exactly one."""
    if result.op.name not in traits.VIEWS or result.op.name == "arith.select":
        return None
    return result.op.operands[result.index if result.op.name == "memref.distinct_objects" else 0]


def origin_of(memref: SSAValue) -> SSAValue:
    """The underlying memref, found by looking through views."""
    while isinstance(memref, OpResult) and (viewed := viewed_operand(memref)) is not None:
        memref = viewed
    return memref


def is_base_buffer(memref: SSAValue) -> bool:
    return isinstance(memref, OpResult) and memref.op.name == "memref.extract_strided_metadata"


def constant_globals(module: ModuleOp) -> set[str]:
    globals = (op for op in module.ops if op.name == "memref.global")
    return {reading.text(op, "sym_name") for op in globals if reading.has(op, "constant")}


def effects_of(module: ModuleOp, graph: CallGraph) -> dict[str, Effects]:
    """The effects of each function. Raises `CompileError` at a definite write to a constant."""
    values: dict[Attribute, set[str]] = defaultdict(set)
    indirect_callers = set()
    for name, function in graph.functions.items():
        for op in ops_in(function):
            if op.name == "func.constant":
                values[op.results[0].type].add(reading.text(op, "value"))
            elif op.name == "func.call_indirect":
                indirect_callers.add(name)
    analysis = _Analysis(
        known={name: _initial_effects(function) for name, function in graph.functions.items()},
        values=values,
        constants=constant_globals(module),
        addresses_escape=any(map(_may_use_an_address, ops_in(module))),
    )
    pending = dict.fromkeys(reversed(graph.functions))
    while pending:
        name, _ = pending.popitem()
        function = graph.functions[name]
        if is_declaration(function):
            continue
        if (found := analysis.of(function)) != analysis.known[name]:
            analysis.known[name] = found
            pending |= dict.fromkeys(graph.callers[name] | indirect_callers)
    return analysis.known


def declared_effects(function: Operation) -> Effects:
    """The most that a function with this signature may do."""
    signature = signature_of(function)
    roots = [i for i, type in enumerate(signature.inputs) if holds_memref(type)]
    written = [i for i in roots if READ_ONLY not in argument_attributes(function, i)]
    return Effects(frozenset(written), (frozenset(roots),) * len(signature.outputs))


def _initial_effects(function: Operation) -> Effects:
    """A definition has no effects until its body shows them."""
    if is_declaration(function):
        return declared_effects(function)
    return Effects(frozenset(), (frozenset(),) * len(signature_of(function).outputs))


def _may_use_an_address(op: Operation) -> bool:
    return op.dialect_name() == "llvm" or (op.name == "func.func" and is_declaration(op))


def _takes_address(op: Operation) -> bool:
    if op.name == _RELABEL:
        return len(_memrefs(op.results)) < len(op.results)
    return op.name == "memref.extract_aligned_pointer_as_index"


def holds_memref(type: Attribute) -> bool:
    return isinstance(innermost(type)[0], AnyMemRefType)


def _memrefs(values: Iterable[SSAValue]) -> list[SSAValue]:
    return [value for value in values if holds_memref(value.type)]


@dataclass
class _Analysis:
    known: dict[str, Effects]
    values: Mapping[Attribute, set[str]]
    """The functions that are used as values, by type."""
    constants: set[str]
    addresses_escape: bool

    def of(self, function: Operation) -> Effects:
        views: dict[SSAValue | Root, list[SSAValue]] = defaultdict(list)
        for position, argument in enumerate(entry_block(function).args):
            views[position] += _memrefs([argument])
        ops = ops_in(function)
        for op in ops:
            for source, view in self._views(op):
                views[source] += _memrefs([view])
        # A memref that is made from a descriptor may view any whose address has been taken.
        casts = (op for op in ops if op.name == _RELABEL and not _memrefs(op.operands))
        if rebuilt := [result for op in casts for result in _memrefs(op.results)]:
            views[rebuilt[0]] += rebuilt[1:]
            for op in filter(_takes_address, ops):
                for source in _memrefs(op.operands):
                    views[source].append(rebuilt[0])
        roots = _propagate(views)

        written: set[Root] = set()
        freed: set[Root] = set()
        handed: set[Root] = set()
        viewed: list[set[Root]] = [set() for _ in signature_of(function).outputs]
        for op in ops:
            for found, targets in (
                (written, self._writes(op)),
                (freed, self._frees(op)),
                (handed, self._exposes(op)),
            ):
                for target in targets:
                    found.update(roots[target] if isinstance(target, SSAValue) else [target])
            if op.name in traits.WRITTEN_OPERAND:
                self._refuse_write_to_constant(op)
            if op.name == "func.return":
                for result, operand in zip(viewed, op.operands, strict=True):
                    result |= roots[operand]
        return Effects(
            frozenset(written), tuple(map(frozenset, viewed)), frozenset(freed), frozenset(handed)
        )

    def _views(self, op: Operation) -> Iterator[tuple[SSAValue | Root, SSAValue]]:
        """Pairs of what may be viewed, and the value that views it."""
        if (found := forwarded_operands(op)) is not None:
            for given, received in found:
                yield from zip(given, received, strict=True)
        elif op.name == "memref.get_global":
            yield reading.text(op, "name"), op.results[0]
        elif op.name in traits.CALLS:
            for callee in self._callees(op):
                results = op.results[op.name == "async.start" :]
                for result, roots in zip(results, callee.viewed, strict=True):
                    yield from ((_at_call(op, root), result) for root in roots)
        elif op.name not in traits.READS:
            for result in op.results:
                certain = viewed_operand(result)
                for source in _memrefs([certain] if certain else op.operands):
                    yield source, result

    def _callees(self, call: Operation) -> list[Effects]:
        """An indirect call may reach any function of its type that was made a value."""
        if call.name != "func.call_indirect":
            return [self.known[reading.text(call, "callee")]]
        return [self.known[name] for name in self.values.get(call.operands[0].type, ())]

    def _writes(self, op: Operation) -> Iterable[SSAValue | Root]:
        if op.name in traits.WRITTEN_OPERAND:
            return [op.operands[traits.WRITTEN_OPERAND[op.name]]]
        if op.name in traits.CALLS:
            return [_at_call(op, root) for callee in self._callees(op) for root in callee.written]
        if op.name == "memref.extract_aligned_pointer_as_index" and (
            not self.addresses_escape
            or READ_ONLY in op.attributes
            or all(use.operation.name == "arith.cmpi" for use in op.results[0].uses)
        ):
            return ()
        if op.name == _RELABEL and not _takes_address(op):
            return ()
        passes_on = op.name in ("async.await", "func.return") or forwarded_operands(op) is not None
        return () if passes_on or op.name in _WRITES_NOTHING else _memrefs(op.operands)

    def _frees(self, op: Operation) -> Iterable[SSAValue | Root]:
        if op.name in traits.CALLS:
            return [_at_call(op, root) for callee in self._callees(op) for root in callee.freed]
        if op.name == "bufferization.dealloc":
            pairs = zip(*reading.segments(op)[:2], strict=True)
            return [m for m, c in pairs if reading.constant_integer(c) != 0 and _may_be_borrowed(m)]
        is_free = op.name in ("memref.dealloc", "memref.realloc")
        return filter(_may_be_borrowed, op.operands[:is_free])

    def _exposes(self, op: Operation) -> Iterable[SSAValue | Root]:
        if op.name in traits.CALLS:
            return [_at_call(op, root) for callee in self._callees(op) for root in callee.handed]
        return _memrefs(writable_operands(op)) if op.name == "rt.call" else ()

    def _refuse_write_to_constant(self, op: Operation) -> None:
        source = origin_of(op.operands[traits.WRITTEN_OPERAND[op.name]]).owner
        if isinstance(source, Operation) and source.name == "memref.get_global":
            name = reading.text(source, "name")
            if name in self.constants:
                raise refuse(op, f"it writes to the constant @{name}", "remove 'constant' from it")


def _may_be_borrowed(freed: SSAValue) -> bool:
    """Upstream's deallocation frees the base buffer of a value that control flow or a call gave.
    It tracks ownership in `i1` values beside those, and so never frees an argument."""
    if not is_base_buffer(freed):
        return True
    owner = origin_of(freed).owner
    parent = owner.parent_op()
    return parent is not None and parent.name == "func.func" and owner is entry_block(parent)


def _at_call(call: Operation, root: Root) -> SSAValue | Root:
    first = call.name == "func.call_indirect"
    return call.operands[first + root] if isinstance(root, int) else root


def _propagate(views: Mapping[SSAValue | Root, list[SSAValue]]) -> dict[SSAValue, set[Root]]:
    """For each value, the roots from which a chain of views leads to it."""
    roots: dict[SSAValue, set[Root]] = defaultdict(set)
    for root in [key for key in views if not isinstance(key, SSAValue)]:
        reached = list(views[root])
        while reached:
            value = reached.pop()
            if root not in roots[value]:
                roots[value].add(root)
                reached += views.get(value, ())
    return roots
