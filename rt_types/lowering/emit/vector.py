"""The rules for the ops on flat vectors that the passes leave."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import pairwise

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation

from rt_types.dialects.common import reading
from rt_types.dialects.vector import attributes
from rt_types.lowering.emit.arith import extreme, needs_expansion
from rt_types.lowering.emit.conversions import as_bits, computed, is_emulated
from rt_types.lowering.emit.math import fused
from rt_types.lowering.emit.rule import Rule, flags, result_type
from rt_types.lowering.ir.builder import refuse
from rt_types.native.ir_text import FunctionText, Value, listed, mangled, symbol

# LLVM's names for the reduction, and for the intrinsic that combines two values.
_EXTREMES = {
    "minsi": ("smin", "smin"), "maxsi": ("smax", "smax"),
    "minui": ("umin", "umin"), "maxui": ("umax", "umax"),
    "minnumf": ("fmin", "minnum"), "maxnumf": ("fmax", "maxnum"),
    "minimumf": ("fminimum", "minimum"), "maximumf": ("fmaximum", "maximum"),
}  # fmt: skip
_FLOAT_STARTS = {"add": "0.0", "mul": "1.0"}

_MAX_SCATTERED_LANES = 256
_LANE_BYTES = {
    "i1": 1, "i8": 1, "i16": 2, "i32": 4, "i64": 8, "half": 2, "bfloat": 2, "float": 4, "double": 8,
}  # fmt: skip


def _is_scattered(lanes: Sequence[int]) -> bool:
    """LLVM is quick with long runs, and with repeats of a few lanes. Other shuffles take seconds."""
    runs = 1 + sum(following != lane + 1 for lane, following in pairwise(lanes))
    return min(2 * runs, len(set(lanes))) > _MAX_SCATTERED_LANES


def _table(f: FunctionText, numbers: Sequence[int]) -> Value:
    name = f"rt.lanes.{len(f.module.definitions)}"
    entries = f"[{len(numbers)} x i32] [{listed(f'i32 {number}' for number in numbers)}]"
    f.module.definitions[name] = f"{symbol(name)} = private unnamed_addr constant {entries}"
    return Value("ptr", symbol(name))


def _looked_up(f: FunctionText, sources: Sequence[Value], lanes: Sequence[int]) -> Value:
    """A shuffle as a loop, which copies each lane from where a table says."""
    own = sources[0].lane_type
    lane, size = "i8" if own == "i1" else own, _LANE_BYTES[own]
    count = sum(source.lanes or 0 for source in sources)
    memory, table = f.stack((count + len(lanes)) * size, 16), _table(f, lanes)
    f.call("void", "llvm.lifetime.start.p0", memory)  # So that all shuffles share their memory.
    end = memory
    for source in sources:
        f.do(f"store {f.cast('zext', source, source.type_with(lane))}, {end}, align {size}")
        end = f.offset(end, (source.lanes or 0) * size)

    def entry(type: str, array: Value, index: Value) -> Value:
        return f.value("ptr", f"getelementptr {type}, {array}, {index}")

    before, body, after, following = f.block, f.name("lane"), f.name("after"), f"%{f.name()}"
    f.do(f"br label %{body}")
    f.start(body)
    i = f.value("i32", f"phi i32 [0, %{before}], [{following}, %{body}]")
    origin = f.load("i32", entry("i32", table, i))
    f.store(f.load(lane, entry(lane, memory, origin)), entry(lane, end, i))
    f.do(f"{following} = add {i}, 1")
    goes_on = f.compare(Value("i32", following), "ult", len(lanes))
    f.do(f"br {goes_on}, label %{body}, label %{after}")
    f.start(after)
    type = f"<{len(lanes)} x {lane}>"
    result = f.value(type, f"load {type}, {end}, align {size}")
    f.call("void", "llvm.lifetime.end.p0", memory)
    return f.cast("trunc", result, result.type_with(own))


def _shuffle(f: FunctionText, op: Operation, first: Value, second: Value) -> Value:
    """LLVM wants operands of one length, so the shorter is padded."""
    assert first.lanes is not None
    assert second.lanes is not None
    mask = reading.integers(op, "mask")
    if first.lane_type in _LANE_BYTES and _is_scattered(mask):
        sources = [first, second] if max(mask) >= first.lanes else [first]
        return _looked_up(f, sources, [max(lane, 0) for lane in mask])
    count, length = first.lanes, max(first.lanes, second.lanes)
    first, second = (
        v if own == length else f.shuffle(v, v, [*range(own), *[-1] * (length - own)])
        for v, own in ((first, count), (second, second.lanes))
    )
    return f.shuffle(first, second, (i if i < count else i - count + length for i in mask))


def _lane(op: Operation) -> str:
    position = reading.integers(op, "static_position")
    if len(position) != 1 or DYNAMIC_INDEX in position:
        raise refuse(op, "its position is not one constant", "run rt-lower-vectors first")
    return f"i64 {position[0]}"


def _broadcast(f: FunctionText, op: Operation, scalar: Value) -> Value:
    empty = Value(Value(result_type(op), "").type_with(scalar.type), "poison")
    first = f.value(empty.type, f"insertelement {empty}, {scalar}, i64 0")
    return f.value(
        empty.type, f"shufflevector {first}, {empty}, {empty.type_with('i32')} zeroinitializer"
    )


def _reduction(f: FunctionText, op: Operation, vector: Value, start: Value | None = None) -> Value:
    kind, lane = attributes.kind(op), vector.lane_type

    def reduced(name: str, *operands: Value) -> Value:
        intrinsic = f"llvm.vector.reduce.{name}.{mangled(operands[-1])}"
        result = operands[-1].lane_type
        return f.call(result, intrinsic, *operands, flags=flags(op) * (lane[0] != "i"))

    def lanes() -> Iterator[Value]:
        return (
            f.value(lane, f"extractelement {vector}, i64 {i}") for i in range(vector.lanes or 0)
        )

    if kind in _EXTREMES:
        whole, pair = _EXTREMES[kind]
        if needs_expansion(f, pair):
            result = reduce(partial(extreme, f, pair), lanes())
        else:
            result = computed(f, partial(reduced, whole), vector)
        return result if start is None else extreme(f, pair, start, result)
    if lane[0] == "i":
        result = reduced(kind, vector)
        return result if start is None else f.binary(kind, start, result)
    start = start or Value(lane, _FLOAT_STARTS[kind])
    if is_emulated(f, vector):  # Each step rounds.
        return reduce(partial(computed, f, partial(f.binary, f"f{kind}")), lanes(), start)
    return reduced(f"f{kind}", start, vector)


_RULES: dict[str, Rule] = {
    "bitcast": lambda f, op, v: f.cast("bitcast", v, result_type(op)),
    "broadcast": _broadcast,
    "extract": lambda f, op, v, *_: f.value(v.lane_type, f"extractelement {v}, {_lane(op)}"),
    "fma": fused,
    "insert": lambda f, op, x, v, *_: f.value(v.type, f"insertelement {v}, {x}, {_lane(op)}"),
    "reduction": _reduction,
    "shuffle": _shuffle,
}


def _masked_access(f: FunctionText, op: Operation, *operands: Value) -> Value | None:
    name = reading.text(op, "intrin")
    operands = tuple(as_bits(f, x) if is_emulated(f, x) else x for x in operands)
    if name == "llvm.masked.load":
        loaded = f.call(operands[-1].type, f"{name}.{mangled(operands[-1])}.p0", *operands)
        return f.cast("bitcast", loaded, result_type(op))
    if name != "llvm.masked.store":
        raise refuse(op, f"rt-types does not know {name}", "use the math and vector dialects")
    f.call("void", f"{name}.{mangled(operands[0])}.p0", *operands)
    return None


RULES = {f"vector.{name}": rule for name, rule in _RULES.items()}
RULES["llvm.call_intrinsic"] = _masked_access
