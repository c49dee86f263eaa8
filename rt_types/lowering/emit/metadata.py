"""The hints of the lowering, as LLVM's metadata and attributes."""

from xdsl.dialects import llvm
from xdsl.ir import Operation

from rt_types.dialects.common import reading
from rt_types.lowering.ir import hints
from rt_types.native.ir_text import STAYS_ROLLED, FunctionText, Value, listed
from rt_types.native.symbols import ELEMENTARY_FUNCTIONS

_SCOPE_LISTS = {hints.WITHIN: "alias.scope", hints.APART: "noalias"}
_KEEP_SCALAR = ('!{!"llvm.loop.isvectorized", i32 1}', '!{!"llvm.loop.unroll.disable"}')
_NOT_INTERLEAVED = '!{!"llvm.loop.interleave.count", i32 1}'
_ELEMENTARY_OPS = {f"math.{name}" for name in (*ELEMENTARY_FUNCTIONS, "sincos")}


def parameter_attributes(function: llvm.FuncOp) -> list[str]:
    """The LLVM attributes of each parameter."""
    return [
        "".join(
            f"{name.removeprefix('llvm.')} " for name in hints.OF_PARAMETERS if name in marks.data
        )
        for marks in function.arg_attrs or ()
    ]


def _ends_long_body(branch: Operation) -> bool:
    """LLVM takes an elementary function for one instruction, and its copies would only cost time."""
    return any(op.name in _ELEMENTARY_OPS for op in getattr(branch.parent, "ops", ()))


class Metadata:
    """The metadata of one function."""

    def __init__(self, f: FunctionText) -> None:
        self._f = f
        self._nodes: dict[object, str] = {}

    def attach(self, op: Operation) -> None:
        """Attach the hints of `op` to the last instruction emitted."""
        f, marks = self._f, op.attributes
        if hints.DECLARES in marks:
            for scope in reading.integers(op, hints.DECLARES):
                listing = Value("metadata", f"!{{{self._scope(scope)}}}")
                f.call("void", "llvm.experimental.noalias.scope.decl", listing)
        for name, kind in _SCOPE_LISTS.items():
            if name in marks:
                scopes = map(self._scope, reading.integers(op, name))
                f.lines[-1] += f", !{kind} !{{{listed(scopes)}}}"
        if hints.INVARIANT in marks:
            f.lines[-1] += ", !invariant.load !{}"
        if hints.INDEPENDENT in marks and op.name in hints.MEMORY_OPS:
            f.lines[-1] += f", !llvm.access.group {self._node('group', '')}"
        elif hints.INDEPENDENT in marks:
            self._loop(op, f'!{{!"llvm.loop.parallel_accesses", {self._node("group", "")}}}')
        elif hints.KEEP_SCALAR in marks:
            self._loop(op, *_KEEP_SCALAR)
        elif op.successors and ", !llvm.loop" in f.lines[-1] and _ends_long_body(op):
            self._loop(op)

    def _loop(self, branch: Operation, *properties: str) -> None:
        """This replaces the default loop metadata, and so includes it."""
        properties += (_NOT_INTERLEAVED,) * _ends_long_body(branch)
        instruction, _, _ = self._f.lines[-1].partition(", !llvm.loop")
        node = self._node(branch, listed(["@", STAYS_ROLLED, *properties]))
        self._f.lines[-1] = f"{instruction}, !llvm.loop {node}"

    def _scope(self, number: int) -> str:
        return self._node(number, f"@, {self._node('domain', '@')}")

    def _node(self, key: object, operands: str) -> str:
        """A distinct node. An `@` among its operands stands for itself."""
        if key not in self._nodes:
            name = self._nodes[key] = f"!{next(self._f.module.node_numbers)}"
            self._f.metadata.append(f"{name} = distinct !{{{operands.replace('@', name)}}}")
        return self._nodes[key]
