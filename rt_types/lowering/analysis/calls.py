"""The call graph."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Operation

from rt_types.dialects.common import reading
from rt_types.lowering.ir.editing import functions, ops_in

REFERENCES = {"async.start": "callee", "func.call": "callee", "func.constant": "value"}
"""The ops that name a function, and the property in which they do."""


def referenced(op: Operation) -> str | None:
    """The function that `op` names, if it names one."""
    return reading.text(op, REFERENCES[op.name]) if op.name in REFERENCES else None


def address_or_callee(op: Operation) -> str | None:
    """The symbol that `op` calls or takes the address of, at any stage of the lowering."""
    key = "global_name" if op.name == "llvm.mlir.addressof" else "callee"
    return reading.text(op, key) if key in op.properties else None


def redirect(ops: Iterable[Operation], renamed: Mapping[str, str]) -> None:
    """Make each op that names one of these functions name the other."""
    for op in ops:
        if (name := referenced(op)) is not None and name in renamed:
            op.properties[REFERENCES[op.name]] = SymbolRefAttr(renamed[name])


@dataclass(frozen=True, slots=True)
class CallGraph:
    functions: dict[str, Operation]
    """By name, in postorder: each follows its callees, except in a recursion."""
    callers: dict[str, set[str]]
    reentrant: set[str]
    """Every recursion passes through one of these."""

    def reaching(
        self, is_sought: Callable[[Operation], bool], through: Collection[str] = ()
    ) -> set[str]:
        """The functions that may reach such an op, by any call or start, or only `through` some ops."""
        callers: dict[str, set[str]] = {name: set() for name in self.functions}
        pending, indirect, values = [], set(), set()
        for name, function in self.functions.items():
            for op in ops_in(function):
                if is_sought(op):
                    pending.append(name)
                if through and op.name not in through:
                    continue
                if (callee := referenced(op)) is not None:
                    callers[callee].add(name)
                if op.name == "func.constant":
                    values.add(reading.text(op, "value"))
                elif op.name == "func.call_indirect":
                    indirect.add(name)
        found: set[str] = set()
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += callers[name] | indirect if name in values else callers[name]
        return found


def call_graph(module: ModuleOp) -> CallGraph:
    by_name = {reading.text(function, "sym_name"): function for function in functions(module)}
    callees: dict[str, list[str]] = {name: [] for name in by_name}
    callers: dict[str, set[str]] = {name: set() for name in by_name}
    reentrant = set()
    for name, function in by_name.items():
        for op in ops_in(function):
            if (callee := referenced(op)) is not None:
                callees[name].append(callee)
                callers[callee].add(name)
                if op.name == "func.constant":
                    reentrant.add(callee)

    finished: dict[str, Operation] = {}
    for root in by_name:
        path = {root: iter(callees[root])}  # Depth first, without recursion: chains can be long.
        while path and root not in finished:
            name = next(reversed(path))
            following = next(path[name], None)
            if following is None:
                finished[name] = by_name[name]
                del path[name]
            elif following in path:
                reentrant.add(following)
            elif following not in finished:
                path[following] = iter(callees[following])
    return CallGraph(finished, callers, reentrant)
