"""`rt-outline-repeats`: equal groups of tensor ops, such as a model's layers, become calls of one
function, so that they are compiled once.

A group has one root, and ends only where fusion would materialise a tensor anyway: at a value that
several groups use, or after the epilogue of a contraction. Views and fills are free to recompute, so
each group that uses one has a copy.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from xdsl.context import Context
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp, TensorType, UnitAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue
from xdsl.passes import ModulePass

from rt_types.dialects.common import reading
from rt_types.dialects.common.verifier import symbols_of
from rt_types.dialects.linalg.form import generic_form
from rt_types.dialects.linalg.named import STRUCTURED
from rt_types.lowering.ir import traits
from rt_types.lowering.ir.builder import INDEX, Builder
from rt_types.lowering.ir.editing import definitions, entry_block, erase, ops_in, replace
from rt_types.lowering.ir.outlining import add_function
from rt_types.lowering.ir.symbols import NO_INLINE, numbered_names
from rt_types.lowering.tensor.inline_calls import is_inlinable
from rt_types.types.tensors import AnyTensorType

_MIN_ELEMENTS = 256
"""A group of smaller tensors takes no longer to run than a call does."""
_FREE = {
    *("linalg.fill", "tensor.empty", "tensor.from_elements", "tensor.splat"),
    *("tensor.collapse_shape", "tensor.expand_shape", "tensor.extract_slice", "tensor.reshape"),
}
_FAILING = {*traits.DIVISIONS, "scf.for", "tensor.dim", "tensor.scatter"}
_FAILING_IF_CHECKED = {"tensor.extract", "tensor.gather", "tensor.insert"}


class _Kind(Enum):
    FREE = auto()
    ELEMENTWISE = auto()
    REDUCTION = auto()
    CONTRACTION = auto()
    FIXED = auto()
    """It has effects, or may fail with a message that names its place, or is a large constant."""


@dataclass(frozen=True)
class OutlineRepeats(ModulePass):
    name = "rt-outline-repeats"

    checked: bool = False
    min_ops: int = 200
    """A block stays as it is unless it would lose so many ops."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        blocks = [b for f in definitions(op) for b in f.walk_blocks() if len(b.ops) > self.min_ops]
        if not blocks:
            return
        symbols = symbols_of(op)
        names, classifier = numbered_names("outlined", symbols), _Classifier(symbols, self.checked)
        for block in reversed(blocks):  # Inner ones come first.
            groups = _groups({inner: classifier.kind(inner) for inner in block.ops})
            repeats = _repeats(groups)
            if sum(len(group) for equal in repeats for group in equal[1:]) >= self.min_ops:
                _outline(op, block, repeats, names)


class _Classifier:
    def __init__(self, symbols: dict[str, Operation], checked: bool) -> None:
        self._failing = _FAILING | _FAILING_IF_CHECKED if checked else _FAILING
        self._callees: set[str] = set()
        for name, function in symbols.items():
            if function.name == "func.func" and is_inlinable(function):
                ops = list(entry_block(function).ops)[:-1]
                self._callees.update([name] * all(self.kind(op) is not _Kind.FIXED for op in ops))

    def kind(self, op: Operation) -> _Kind:
        if op.name == "func.call":
            is_known = reading.text(op, "callee") in self._callees
            return _Kind.ELEMENTWISE if is_known and op.results else _Kind.FIXED
        if op.name == "arith.constant":
            value = op.properties["value"]
            is_splat = isinstance(value, DenseIntOrFPElementsAttr) and len(value) == 1
            return _Kind.FREE if is_splat or not _tensors(op.results) else _Kind.FIXED
        if not op.results or not traits.is_tensor_computation(op) or self._may_fail(op):
            return _Kind.FIXED
        if op.name in _FREE:
            return _Kind.FREE
        if op.name not in STRUCTURED:
            return _Kind.ELEMENTWISE
        form = generic_form(op)
        if "reduction" in form.iterators:
            return _Kind.CONTRACTION if len(form.inputs) > 1 else _Kind.REDUCTION
        only_moves = form.body.first_op is form.body.last_op
        return _Kind.FREE if only_moves or not form.inputs else _Kind.ELEMENTWISE

    def _may_fail(self, op: Operation) -> bool:
        """Whether that depends on its inputs. Otherwise the first of equal ops is the one to fail."""
        tensors = _tensors([*op.operands, *op.results])
        numbers = [v for v in op.operands if v.type == INDEX]
        numbers += op.operands[1:] if op.name == "tensor.reshape" else ()
        return (
            not all(isinstance(type, TensorType) and type.has_static_shape() for type in tensors)
            or not all(map(_is_constant, numbers))
            or any(inner.name in self._failing for inner in ops_in(op))
            or any(_tensors(inner.results) for inner in ops_in(op)[1:])
        )


def _is_constant(value: SSAValue) -> bool:
    if isinstance(value, OpResult) and value.op.name == "tensor.from_elements":
        return all(map(_is_constant, value.op.operands))
    return reading.constant_integer(value) is not None


def _tensors(values: Iterable[SSAValue]) -> list[AnyTensorType]:
    return [value.type for value in values if isinstance(value.type, AnyTensorType)]


def _users(op: Operation) -> set[Operation]:
    """The ops of its block that use it, or that have such a use inside."""
    assert op.parent is not None
    uses = (use for result in op.results for use in result.uses)
    return {op.parent.find_ancestor_op_in_block(use.operation) or use.operation for use in uses}


def _epilogue_end(op: Operation, kinds: dict[Operation, _Kind]) -> Operation:
    end = op
    while len(users := _users(op)) == 1:
        (op,) = users
        if kinds.get(op) is _Kind.ELEMENTWISE:
            end = op
        elif kinds.get(op) is not _Kind.FREE:
            break
    return end


def _groups(kinds: dict[Operation, _Kind]) -> list[list[Operation]]:
    """The ops of each group, in their order. The last is the root, and the others may sink to it."""
    ends = {_epilogue_end(op, kinds) for op, kind in kinds.items() if kind is _Kind.CONTRACTION}
    groups: dict[Operation, list[Operation]] = {}
    roots_of: dict[Operation, Collection[Operation | None]] = {}
    latest = None
    for op, kind in reversed(kinds.items()):
        if kind is _Kind.FIXED:
            continue
        roots = {root for user in _users(op) for root in roots_of.get(user, [None])}
        # To sink a reduction past other groups would keep its larger operand alive.
        may_sink = len(roots) == 1 if kind is _Kind.ELEMENTWISE else roots == {latest}
        if kind is not _Kind.FREE and (op in ends or None in roots or not may_sink):
            roots, groups[op], latest = {op}, [], op
        roots_of[op] = roots
        for root in filter(None, roots):
            groups[root].append(op)
    return [group[::-1] for group in groups.values()]


class _Structure:
    """Keys that are equal only for groups that compute the same function of their inputs."""

    def __init__(self) -> None:
        self._numbers: dict[Attribute, int] = {}
        self._by_identity: dict[int, tuple[int, Attribute]] = {}
        """To hash an attribute is slow."""

    def _number(self, attribute: Attribute) -> int:
        if id(attribute) not in self._by_identity:
            number = self._numbers.setdefault(attribute, len(self._numbers))
            self._by_identity[id(attribute)] = number, attribute
        return self._by_identity[id(attribute)][0]

    def key(self, group: Sequence[Operation]) -> Hashable:
        key, values = list[object](), dict[SSAValue, int]()
        for op in (inner for top in group for inner in ops_in(top)):
            blocks = [block for region in op.regions for block in region.blocks]
            key += op.name, len(op.operands), len(op.results)
            key += ((len(block.args), len(block.ops)) for block in blocks)
            for entries in op.properties, op.attributes:
                key += ((name, self._number(value)) for name, value in entries.items())
            for value in *op.operands, *op.results, *(a for block in blocks for a in block.args):
                if value not in values:
                    values[value] = len(values)
                    key.append((self._number(value.type),))
                key.append(values[value])
        return tuple(key)


def _repeats(groups: Iterable[list[Operation]]) -> list[list[list[Operation]]]:
    """Lists of equal groups, each in the order of the block."""
    structure, found = _Structure(), defaultdict[Hashable, list[list[Operation]]](list)
    for group in groups:
        tensors = (type for op in group for type in _tensors([*op.operands, *op.results]))
        if any(isinstance(t, TensorType) and t.element_count() >= _MIN_ELEMENTS for t in tensors):
            found[structure.key(group)].append(group)
    return [equal[::-1] for equal in found.values() if len(equal) > 1]


def _inputs(group: Sequence[Operation]) -> list[SSAValue]:
    ops = [inner for top in group for inner in ops_in(top)]
    owners = {*ops, *(block for op in ops for region in op.regions for block in region.blocks)}
    return list(dict.fromkeys(v for op in ops for v in op.operands if v.owner not in owners))


def _outline(
    module: ModuleOp,
    block: Block,
    repeats: Sequence[Sequence[list[Operation]]],
    names: Iterator[str],
) -> None:
    calls = {}
    for equal, name in zip(repeats, names, strict=False):
        first, inputs = equal[0], _inputs(equal[0])
        body = Block(arg_types=[value.type for value in inputs])
        copies = dict[SSAValue, SSAValue](zip(inputs, body.args, strict=True))
        body.add_ops([op.clone(copies) for op in first])
        b = Builder(first[-1])
        b.move_to(body)
        types = b.op("func.return", [copies[result] for result in first[-1].results]).operand_types
        function = add_function(module, first[-1], name, Region(body), types)
        function.attributes[NO_INLINE] = UnitAttr()
        for group in equal:
            calls[group[-1]] = Builder(group[-1]).call(name, _inputs(group), types)
    for root, results in calls.items():
        replace(root, results)
    members = {op for equal in repeats for group in equal for op in group}
    for op in reversed(list(block.ops)):
        if op in members and not _users(op):
            erase(op)
