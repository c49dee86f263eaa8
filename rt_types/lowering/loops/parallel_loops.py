"""Threads for outer loops whose bodies are more than a perfect nest."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, MemRefType, ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from rt_types.dialects.common import reading
from rt_types.lowering.analysis.calls import call_graph
from rt_types.lowering.analysis.effects import origin_of
from rt_types.lowering.ir import closures, hints, traits
from rt_types.lowering.ir.affine import extreme
from rt_types.lowering.ir.builder import INDEX, Index
from rt_types.lowering.ir.closures import Word
from rt_types.lowering.ir.editing import erase, ops_in
from rt_types.lowering.ir.sizes import new_memref
from rt_types.lowering.ir.symbols import PARALLEL
from rt_types.lowering.loops import threads
from rt_types.lowering.loops.builder import LoopBuilder
from rt_types.lowering.loops.independence import Footprint
from rt_types.lowering.loops.nest import ACCESSES, carries_nothing, constant_of
from rt_types.lowering.loops.tiling import bounds_of, trip_count
from rt_types.lowering.memref.elements import slot_bits
from rt_types.types.shaped import AnyMemRefType

_HARMLESS = (
    "cf.assert", "func.func", "func.return", "rt.check", "scf.condition", "scf.while",
    "memref.alloc", "memref.alloca", "memref.dim",
)  # fmt: skip
_OWNING = (
    "bufferization.dealloc", "memref.dealloc", "memref.realloc",
    "rt.is_unique", "rt.lend", "rt.release", "rt.retain",
)  # fmt: skip
"""These change what one context owns, or a count that is not atomic."""
_SCALAR_COST = 8
_ASSUMED_ITERATIONS, _TRUSTED_ITERATIONS = 64, 1 << 20
"""For an inner loop or a call of unknown length. A user who asks for threads expects long ones."""
_TERMS = 1 << 14


def _needs_one_thread(op: Operation) -> bool:
    """Neighbours in a packed memref share a byte, and these ops reach a host or the pool."""
    is_packed = any(isinstance(v.type, AnyMemRefType) and slot_bits(v) % 8 for v in op.operands)
    return (
        op.name in ("func.call_indirect", "func.constant", "rt.call", "vector.print")
        or op.dialect_name() == "async"
        or (is_packed and op.name not in traits.READS)
    )


def _is_harmless(op: Operation) -> bool:
    """Whether it reads and writes nothing that was there before."""
    if op.name == "func.func":
        return bool(op.regions[0].blocks)
    return traits.is_pure(op) or op.name in (*_HARMLESS, "func.call")


class Callees:
    """What is known of a module's functions, before any of them is changed."""

    def __init__(self, module: ModuleOp) -> None:
        self.impure = self.owning = self.serial = set[str]()
        if any(op.name == "func.call" for op in ops_in(module)):
            graph = call_graph(module)
            self.impure = graph.reaching(lambda op: not _is_harmless(op))
            self.owning = graph.reaching(lambda op: op.name in _OWNING)
            # A recursion through a closure would escape the check of the stack.
            recursive = {graph.functions[name] for name in graph.reentrant}
            self.serial = graph.reaching(lambda op: op in recursive or _needs_one_thread(op))


def _outer_loops(root: Operation) -> list[Operation]:
    """The perfectly nested loops from `root` on whose iterations can be renumbered."""
    loops, loop = list[Operation](), root
    while (
        loop.name == "scf.for"
        and not reading.has(loop, "unsignedCmp")
        and loop.operands[0].type == INDEX
        and (constant_of(loop.operands[2]) or 0) > 0
        and (carries_nothing(loop) or (loop is root and _combining_ops(root) is not None))
        and all(_is_known_before(root, bound) for bound in loop.operands[:2])
    ):
        loops.append(loop)
        ops = [op for op in loop.regions[0].block.ops if op.name != "arith.constant"]
        if len(ops) != 2 or not carries_nothing(loop):
            break
        loop = ops[0]
    return loops


def _is_known_before(root: Operation, value: SSAValue) -> bool:
    return constant_of(value) is not None or not root.is_ancestor(value.owner)


def _may_run_on_any_thread(root: Operation, op: Operation, callees: Callees) -> bool:
    memrefs = (value for value in op.operands if isinstance(value.type, AnyMemRefType))
    callee = reading.text(op, "callee") if op.name == "func.call" else None
    is_owning = op.name in _OWNING or callee in callees.owning
    is_shared = is_owning and any(not root.is_ancestor(origin_of(m).owner) for m in memrefs)
    return not (is_shared or _needs_one_thread(op) or (callee and callee in callees.serial))


def _has_known_effects(op: Operation, callees: Callees) -> bool:
    if op.name == "func.call":
        return reading.text(op, "callee") not in callees.impure
    return _is_harmless(op) or op.name in (*ACCESSES, *_OWNING)


def _may_fail(op: Operation) -> bool:
    if op.name == "scf.for":  # Its step is checked to be positive.
        return (constant_of(op.operands[2]) or 0) <= 0
    return op.name in ("cf.assert", "func.call", "rt.check")


def split_parallel_loop(b: LoopBuilder, root: Operation, callees: Callees) -> bool:
    """Tells whether `root` now runs on threads."""
    loops, ops = _outer_loops(root), ops_in(root)
    if not loops or not all(_may_run_on_any_thread(root, op, callees) for op in ops):
        return False
    declared = next((n for n, x in enumerate(loops) if PARALLEL not in x.attributes), len(loops))
    footprint = None if declared and b.threads else Footprint([loops])
    if footprint:
        # After a failure, later iterations may have run. Only the order of a plain loop forbids that.
        is_order_seen = not declared and not footprint.is_private
        if (
            not footprint.depth
            or not all(_has_known_effects(op, callees) for op in ops)
            or (is_order_seen and (b.checked or any(map(_may_fail, ops))))
        ):
            return False
    b.move_before(root)
    assumed = _ASSUMED_ITERATIONS if footprint else _TRUSTED_ITERATIONS
    work = _work(b, root, root, assumed)
    if not threads.may_split(b, work):
        return False
    if footprint:
        work = b.choose(footprint.emit_checks(b), b.integer(work), b.integer(0))
    if carries_nothing(root):
        run_on_threads(b, loops[: footprint.depth if footprint else declared], work)
    else:
        _distribute(b, root, work)
    return True


def _combining_ops(loop: Operation) -> list[Operation] | None:
    """Of a parallel reduction whose terms take long: the ops that add a term to the carried values."""
    body = loop.regions[0].block
    carried, combining = set[SSAValue](body.args[1:]), []
    for top in body.ops:
        if any(carried.intersection(op.operands) for op in ops_in(top)) or top is body.last_op:
            carried.update(top.results)
            combining.append(top)
    is_long = any(op.name in (*traits.LOOPS, "func.call") for op in ops_in(loop)[1:])
    is_plain = all(
        traits.is_pure(op)
        and not op.regions
        and all(isinstance(type, AnyFloat | IndexType | IntegerType) for type in op.operand_types)
        for op in combining
    )
    return combining if PARALLEL in loop.attributes and is_long and is_plain else None


def _distribute(b: LoopBuilder, loop: Operation, work: Word) -> None:
    """Threads compute the terms of a block of iterations, and then one combines them in order."""
    combining, body = _combining_ops(loop) or [], loop.regions[0].block
    (induction, *carried), (low, high, step) = body.args, bounds_of(b, loop)
    inside = {*carried, *(result for op in combining for result in op.results)}
    terms = [v for op in combining for v in op.operands if loop.is_ancestor(v.owner)]
    buffers = {
        term: new_memref(b, MemRefType(term.type, [_TERMS]), (), "memref.alloca").results[0]
        for term in dict.fromkeys(terms)
        if term not in inside
    }
    count, types = trip_count(b, low, high, step), loop.result_types
    blocks, steps = Block(arg_types=[INDEX, *types]), Block(arg_types=[INDEX, *types])
    bounds = map(b.index, (0, count, _TERMS))
    outer = b.op("scf.for", [*bounds, *loop.operands[3:]], types, regions=[Region(blocks)])
    for old, new in zip(loop.results, outer.results, strict=True):
        old.replace_all_uses_with(new)
    b.move_to(blocks)
    done = Index(blocks.args[0], b)
    start, length = low + done * step, extreme(b, "min", (count - done, _TERMS))
    loop.operands = [b.index(start), b.index(start + (length - 1) * step + 1), *loop.operands[2:]]
    b.take(loop)
    bounds = map(b.index, (0, length, 1))
    ordered = b.op("scf.for", [*bounds, *blocks.args[1:]], types, regions=[Region(steps)])
    ordered.attributes[hints.KEEP_SCALAR] = UnitAttr()
    b.op("scf.yield", ordered.results)
    b.move_to(steps)
    copies = dict[SSAValue, SSAValue](zip(carried, steps.args[1:], strict=True))
    copies |= {term: b.load(to, Index(steps.args[0], b), term.type) for term, to in buffers.items()}
    for op in combining:
        b.insert(op.clone(copies))
    for op in reversed(combining):
        erase(op)
    b.move_to(body)
    for term, buffer in buffers.items():
        b.store(term, buffer, (Index(induction, b) - start) // step)
    b.op("scf.yield", loop.operands[3:])
    run_on_threads(b, [loop], work)


def _work(b: LoopBuilder, root: Operation, op: Operation, assumed: int) -> Word:
    if op.name == "func.call":
        return assumed * _SCALAR_COST
    if not op.regions:
        return traits.cost_of(op) * _SCALAR_COST
    blocks = [block for region in op.regions for block in region.blocks]
    body = closures.total(b, [_work(b, root, x, assumed) for block in blocks for x in block.ops])
    if op.name not in traits.LOOPS:
        return body
    bounds = op.operands[:3] if op.name == "scf.for" else ()
    if bounds and bounds[0].type == INDEX and all(_is_known_before(root, v) for v in bounds):
        return closures.product(b, [body, trip_count(b, *bounds_of(b, op))])
    is_nested = any(x.name in traits.LOOPS for x in ops_in(op)[1:])
    return closures.product(b, [body, _ASSUMED_ITERATIONS if is_nested else assumed])


def run_on_threads(b: LoopBuilder, loops: Sequence[Operation], work: Word) -> None:
    """Move perfectly nested, independent loops into a closure, where they run a part of their range."""
    b.move_after(root := loops[0])
    bounds = [bounds_of(b, loop) for loop in loops]
    counts = [trip_count(b, *each) for each in bounds]
    ranges = [
        threads.Range(n, 1, closures.product(b, counts[i + 1 :])) for i, n in enumerate(counts)
    ]
    with threads.in_parts(b, ranges, work, may_fail=True, grain=1) as box:
        for loop, (low, _, step), (first, count) in zip(loops, bounds, box, strict=True):
            start = low + first * step
            end = b.select(b.compare(count, "eq", 0), start, start + (count - 1) * step + 1)
            loop.operands = [b.index(start), b.index(end), *loop.operands[2:]]
        b.take(root)
