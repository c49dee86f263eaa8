"""Whose memory each memref result is in: an allocation's, an argument's or a global's.

Unlike the effects, which tell what a result may view, this tells what it must.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from xdsl.ir import Operation, OpResult, SSAValue

from rt_types.abi.summaries import ANY, ARGUMENT, FRESH, GLOBAL, Ownership
from rt_types.dialects.common import reading
from rt_types.dialects.common.flow import forwarded_operands
from rt_types.dialects.func import is_declaration, result_attributes, signature_of
from rt_types.lowering.analysis.effects import holds_memref, viewed_operand
from rt_types.lowering.ir.editing import entry_block, ops_in
from rt_types.lowering.ir.symbols import WAS_TENSOR

# An origin is an argument's position, a global's name, the value that an allocation gave, or None.
_Origins = frozenset[Hashable]

_ALLOCATIONS = ("memref.alloc", "memref.realloc", "rt.as_unique")
_MAX_CALL_DEPTH = 32


class Owners:
    def __init__(self, functions: Mapping[str, Operation]) -> None:
        self._functions = functions
        self._known: dict[Operation, Sequence[_Origins]] = {}
        self._depth = 0
        self._from_tasks: set[Operation] = set()
        """The functions that may return what a task has given."""

    def of(self, function: Operation) -> list[Ownership]:
        """That of each result. One that holds no memref counts as fresh."""
        results = self._results(function)
        users = Counter(origin for origins in results for origin in origins)

        def owner(position: int, origins: _Origins) -> Ownership:
            for kind, type in (ARGUMENT, int), (GLOBAL, str):
                if origins and all(isinstance(origin, type) for origin in origins):
                    return Ownership(kind, sorted(origins))  # type: ignore[arg-type]
            # A tensor that shares its buffer is copied as it is returned, unless a task gave it.
            is_tensor = WAS_TENSOR in result_attributes(function, position)
            is_alone = (is_tensor and function not in self._from_tasks) or (
                None not in users and all(users[origin] == 1 for origin in origins)
            )
            is_new = all(isinstance(origin, SSAValue | tuple) for origin in origins)
            return Ownership(FRESH if is_new and (is_alone or not origins) else ANY)

        return [owner(*pair) for pair in enumerate(results)]

    def _results(self, function: Operation) -> Sequence[_Origins]:
        unknown = [frozenset([None])] * len(signature_of(function).outputs)
        if is_declaration(function) or self._depth > _MAX_CALL_DEPTH:
            return unknown
        if function not in self._known:
            self._known[function] = unknown  # That is what a recursive call finds.
            ops, incoming = ops_in(function), defaultdict[SSAValue, list[SSAValue]](list)
            for given, received in (pair for op in ops for pair in forwarded_operands(op) or ()):
                for value, argument in zip(given, received, strict=True):
                    incoming[argument].append(value)
            returns = [op.operands for op in ops if op.name == "func.return"]
            self._depth += 1
            self._known[function] = [
                frozenset(self._origins(function, (each[i] for each in returns), incoming))
                for i in range(len(unknown))
            ]
            self._depth -= 1
        return self._known[function]

    def _origins(
        self,
        function: Operation,
        values: Iterable[SSAValue],
        incoming: Mapping[SSAValue, list[SSAValue]],
    ) -> Iterator[Hashable]:
        pending, seen = list(values), set()
        while pending:
            if (value := pending.pop()) in seen or not holds_memref(value.type):
                continue
            seen.add(value)
            if value in incoming:
                pending += incoming[value]
            elif not isinstance(value, OpResult):
                yield value.index if value.owner is entry_block(function) else None  # type: ignore[attr-defined]
            elif (op := value.op).name in _ALLOCATIONS:
                yield value
            elif op.name == "memref.get_global":
                yield reading.text(op, "name")
            elif op.name in ("func.call", "async.start"):
                callee = self._functions[reading.text(op, "callee")]
                for origin in self._results(callee)[value.index - (op.name == "async.start")]:
                    if isinstance(origin, int):
                        pending.append(op.operands[origin])
                    else:  # Each call makes allocations of its own.
                        yield (op, origin) if isinstance(origin, SSAValue | tuple) else origin
                if op.name == "async.start" or callee in self._from_tasks:
                    self._from_tasks.add(function)
            elif op.name in ("arith.select", "async.await"):
                pending += op.operands
            elif (viewed := viewed_operand(value)) and op.name != "rt.adopt":
                pending.append(viewed)
            else:
                yield None
