"""The functions of `machine.py` that depend on the CPU, or that are too regular to write out."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from rt_types.abi.targets import Target
from rt_types.lowering.copier.machine import LANE_BYTES, LINE_BYTES, PACKED_AT_ONCE
from rt_types.lowering.copier.translation import PREFIX
from rt_types.lowering.support import from_template
from rt_types.native.ir_text import FunctionText, ModuleText, Value

_SHUFFLES = {
    "avx2": "x86.avx2.pshuf.b",
    "ssse3": "x86.ssse3.pshuf.b.128",
    "neon": "aarch64.neon.tbl1.v16i8",
}


class Cpu(NamedTuple):
    vector_bytes: int
    shuffle: str | None
    """The intrinsic that picks bytes by indices which only a run tells."""
    has_sfence: bool

    @staticmethod
    def of(target: Target, features: Collection[str]) -> "Cpu":
        is_x86 = target.architecture in ("x86_64", "i686")
        known = features if is_x86 else ["neon"] * (target.architecture == "aarch64")
        vector_bytes = 64 if "avx512bw" in known else 32 if "avx2" in known else LANE_BYTES
        return Cpu(
            vector_bytes, next((_SHUFFLES[n] for n in _SHUFFLES if n in known), None), is_x86
        )


def instructions_ir(text: ModuleText, target: Target, cpu: Cpu) -> str:
    """`text`, and all that it needs of the machine."""
    _transpose(text, cpu)
    _interleave(text, cpu)
    _packing(text)
    _look_up(text, cpu)
    with _instruction(text, "stream_line", 2) as f:
        _stream(f, _load(f, f.parameters[1], LINE_BYTES), f.parameters[0])
    with _instruction(text, "stream_seam", 4) as f:
        to, *sources, count = f.parameters
        places = f"<{', '.join(f'i8 {i}' for i in range(LINE_BYTES))}>"
        is_first = f.compare(
            _splat(f, count, LINE_BYTES), "sgt", Value(f"<{LINE_BYTES} x i8>", places)
        )
        _stream(f, f.select(is_first, *(_load(f, start, LINE_BYTES) for start in sources)), to)
    with _instruction(text, "finish_streaming", 0) as f:
        f.call("void", "llvm.x86.sse.sfence") if cpu.has_sfence else f.do("fence release")
    fixed = from_template(
        __package__,
        ("machine",),
        target,
        vector_bytes=cpu.vector_bytes,
        can_shuffle=int(bool(cpu.shuffle)),
    )
    text.declarations.clear()  # All are defined, or are intrinsics, which LLVM declares itself.
    return f"{text}\n{fixed}"


@contextmanager
def _instruction(text: ModuleText, name: str, parameters: int) -> Iterator[FunctionText]:
    assert PREFIX + name not in text.definitions, f"the copier has a function {name} too"
    with text.function(PREFIX + name, "i64", ["i64"] * parameters, "internal", "alwaysinline") as f:
        yield f
        f.do("ret i64 0")


def _pointer(f: FunctionText, address: Value) -> Value:
    return f.cast("inttoptr", address, "ptr")


def _load(f: FunctionText, address: Value, size_bytes: int) -> Value:
    return f.value(type := f"<{size_bytes} x i8>", f"load {type}, {_pointer(f, address)}, align 1")


def _store(f: FunctionText, vector: Value, address: Value) -> None:
    f.do(f"store {vector}, {_pointer(f, address)}, align 1")


def _stream(f: FunctionText, line: Value, address: Value) -> None:
    f.do(f"store {line}, {_pointer(f, address)}, align {LINE_BYTES}, !nontemporal !0")


def _splat(f: FunctionText, byte: Value, lanes: int) -> Value:
    first = f.cast("bitcast", f.cast("trunc", byte, "i8"), "<1 x i8>")
    return f.shuffle(first, first, [0] * lanes)


def _as_lanes(f: FunctionText, vector: Value, bits: int) -> Value:
    assert vector.lanes is not None
    return f.cast(
        "bitcast", vector, f"<{vector.lanes * int(vector.lane_type[1:]) // bits} x i{bits}>"
    )


def _joined(f: FunctionText, vectors: Sequence[Value]) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    first, second = (
        _joined(f, vectors[: len(vectors) // 2]),
        _joined(f, vectors[len(vectors) // 2 :]),
    )
    return f.shuffle(first, second, range(2 * (first.lanes or 0)))


def _transpose(text: ModuleText, cpu: Cpu) -> None:
    """Each 16-byte lane of the vectors is a square of its own, so no shuffle crosses a lane."""
    with _instruction(text, "transpose", 7) as f:
        chunk, width, is_even, source, rows, target, columns = f.parameters

        def place(start: Value, steps: Value, n: int) -> Value:
            listed = f.load("i64", _pointer(f, steps), 8 * n)  # LLVM drops it if it is not used.
            step = f.select(f.compare(is_even, "eq", 0), listed, f.binary("mul", steps, n))
            return f.binary("add", start, step)

        for chunk_bytes, width_bytes in (
            (c, w) for c in (1, 2, 4, 8) for w in sorted({LANE_BYTES, cpu.vector_bytes})
        ):
            with f.when(
                f.binary(
                    "and", f.compare(chunk, "eq", chunk_bytes), f.compare(width, "eq", width_bytes)
                )
            ):
                side, height = LANE_BYTES // chunk_bytes, width_bytes // chunk_bytes
                starts = (place(source, rows, row) for row in range(height))
                lanes = [
                    _as_lanes(f, _load(f, start, LANE_BYTES), 8 * chunk_bytes) for start in starts
                ]
                vectors = [_joined(f, lanes[row::side]) for row in range(side)]
                halves = [
                    [
                        lane + half + i + height * which
                        for lane in range(0, height, side)
                        for i in range(side // 2)
                        for which in (0, 1)
                    ]
                    for half in (0, side // 2)
                ]
                for _ in range(side.bit_length() - 1):
                    pairs = zip(vectors[: side // 2], vectors[side // 2 :], strict=True)
                    vectors = [f.shuffle(*pair, picks) for pair in pairs for picks in halves]
                for column, vector in enumerate(vectors):
                    _store(f, vector, place(target, columns, column))


def _interleave(text: ModuleText, cpu: Cpu) -> None:
    with _instruction(text, "interleave", 5) as f:
        chunk, height, source, rows, target = f.parameters
        for chunk_bytes, count in (1, 2), (1, 4), (1, 8), (2, 2), (2, 4), (4, 2):
            with f.when(
                f.binary("and", f.compare(chunk, "eq", chunk_bytes), f.compare(height, "eq", count))
            ):
                starts = (
                    f.binary("add", source, f.load("i64", _pointer(f, rows), 8 * row))
                    for row in range(count)
                )
                vectors, bits = (
                    [_load(f, start, cpu.vector_bytes) for start in starts],
                    8 * chunk_bytes,
                )
                while len(vectors) > 1:  # Neighbours make chunks of twice the size.
                    lanes = [_as_lanes(f, vector, bits) for vector in vectors]
                    length = lanes[0].lanes or 0
                    picks = [i + length * which for i in range(length) for which in (0, 1)]
                    vectors = [
                        f.shuffle(*pair, picks)
                        for pair in zip(lanes[::2], lanes[1::2], strict=True)
                    ]
                    bits *= 2
                _store(f, vectors[0], target)


def _packed(f: FunctionText, source: Value, width: int, bounds: Sequence[Value]) -> Value:
    limit, mask = (_splat(f, bound, PACKED_AT_ONCE) for bound in bounds)
    vector = f.binary("and", f.intrinsic("umin", _load(f, source, PACKED_AT_ONCE), limit), mask)
    for held in (n for n in (1, 2, 4) if n >= width):
        pairs = _as_lanes(f, vector, 16)
        joined = f.binary("or", pairs, f.binary("lshr", pairs, 8 - held))
        vector = f.cast("trunc", joined, pairs.type_with("i8"))
    return vector


def _packing(text: ModuleText) -> None:
    """Each step joins or parts two neighbours, whose bits lie low in a byte each."""
    with _instruction(text, "pack", 5) as f:
        bits, target, source, *bounds = f.parameters
        for width in 1, 2, 4, 8:
            with f.when(f.compare(bits, "eq", width)):
                _store(f, _packed(f, source, width, bounds), target)
    with _instruction(text, "stream_packed", 5) as f:
        bits, target, source, *bounds = f.parameters
        for width in 4, 8:
            with f.when(f.compare(bits, "eq", width)):
                starts = range(0, 8 * LINE_BYTES // width, PACKED_AT_ONCE)
                pieces = [_packed(f, f.binary("add", source, at), width, bounds) for at in starts]
                _stream(f, _joined(f, pieces), target)
    with _instruction(text, "unpack", 3) as f:
        bits, target, source = f.parameters
        for width in 1, 2, 4:
            with f.when(f.compare(bits, "eq", width)):
                vector = _load(f, source, PACKED_AT_ONCE * width // 8)
                for held in (n for n in (4, 2, 1) if n >= width):
                    wide = f.cast("zext", vector, vector.type_with("i16"))
                    spread = f.binary("or", wide, f.binary("shl", wide, 8 - held))
                    vector = _as_lanes(f, f.binary("and", spread, ((1 << held) - 1) * 0x101), 8)
                _store(f, vector, target)


def _look_up(text: ModuleText, cpu: Cpu) -> None:
    """Two windows through one mask. An index with its high bit set gives 0."""
    lane, pair = f"<{LANE_BYTES} x i8>", f"<{2 * LANE_BYTES} x i8>"
    with text.function(PREFIX + "look_up", pair, [lane] * 3, "internal", "alwaysinline") as f:
        *windows, mask = f.parameters
        if cpu.shuffle == _SHUFFLES["avx2"]:
            found = f.call(
                pair, f"llvm.{cpu.shuffle}", _joined(f, windows), _joined(f, [mask, mask])
            )
        elif cpu.shuffle:
            found = _joined(
                f, [f.call(lane, f"llvm.{cpu.shuffle}", window, mask) for window in windows]
            )
        else:
            found = Value(pair, "poison")
        f.do(f"ret {found}")
