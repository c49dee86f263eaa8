"""Structured ops with dynamic sizes in each layout, beside their own row-major time and NumPy."""

import numpy as np
from timing import best_seconds, record, show

import rt_types as rt

TILES = "{1,0:T(8,128)}"
TYPES = {
    "row": "memref<?x?xf32>",
    "column": "memref<?x?xf32, #rt.layout<{0,1}>>",
    "tiled": f"memref<?x?xf32, #rt.layout<{TILES}>>",
    "row?": "memref<?x?xf32, strided<[?, ?], offset: ?>>",
    "column?": "memref<?x?xf32, strided<[?, ?], offset: ?>>",
    "vector": "memref<?xf32>",
}
SUM = """linalg.reduce ins(%a : {0}) outs(%b : {1}) dimensions = [AXIS]
  (%x: f32, %s: f32) {{
    %t = arith.addf %x, %s FLAGS : f32
    linalg.yield %t : f32
  }}"""
STENCIL = """linalg.generic {{
  indexing_maps = [affine_map<(i, j) -> (i, j + 1)>, affine_map<(i, j) -> (i, j + 2)>,
                   affine_map<(i, j) -> (i, j)>],
  iterator_types = ["parallel", "parallel"]
}} ins(%a, %a : {0}, {0}) outs(%b : {1}) {{
  ^bb0(%x: f32, %y: f32, %z: f32):
    %t = arith.addf %x, %y : f32
    linalg.yield %t : f32
}}"""
BINARY = "linalg.NAME ins(%a, %b : {0}, {1}) outs(%c : {2})"
WIDE, SQUARE = (1000, 1500), (384, 384)

ALIKE = [f"{name} {name} {name}" for name in ("row", "column", "row?", "column?", "tiled")]
MIXED = [
    "row column row",
    "column column row",
    "row? column? row?",
    "row tiled row",
    "column tiled tiled",
]
SUMMED = [f"{name} vector" for name in ("row", "column", "column?", "tiled")]


def summing(axis: int, flags: str = "") -> tuple:
    op = SUM.replace("AXIS", str(axis)).replace("FLAGS", flags)
    return op, [WIDE, WIDE[1 - axis]], lambda a, b: a.sum(axis, out=b), SUMMED


OPS = {
    "add": (BINARY.replace("NAME", "add"), [WIDE] * 3, np.add, ALIKE + MIXED),
    "matmul": (BINARY.replace("NAME", "matmul"), [SQUARE] * 3, np.matmul, ALIKE + MIXED[:1]),
    "row sums": summing(1),
    "row sums, reassoc": summing(1, "fastmath<reassoc>"),
    "column sums": summing(0),
    "stencil": (
        STENCIL,
        [(1000, 1502), WIDE],
        lambda a, b: np.add(a[:, 1:-1], a[:, 2:], out=b),
        ["row row", "tiled tiled"],
    ),
}
"""The op, its operands' sizes, NumPy's form of it, and its operands' layouts."""


def laid_out(array: np.ndarray, layout: str) -> object:
    """Each starts at a cache line, so that the allocator favours none."""
    order = {"tiled": TILES, "column": "{0,1}", "row": "{1,0}", "vector": "{0}"}[layout.strip("?")]
    buffer = rt.relayout(array, order)
    return buffer if layout == "tiled" else np.asarray(buffer)


def measure(title: str, op: str, shapes: list, peer: object, cases: list[str]) -> list[list[str]]:
    generator = np.random.default_rng(0)
    arrays = [generator.integers(0, 8, shape).astype(np.float32) for shape in shapes]
    blank = np.zeros_like(arrays[-1])
    peer(*arrays)
    names, statements = {"peer": peer, "arrays": arrays}, {"NumPy": "peer(*arrays)"}
    for number, case in enumerate(cases):
        types = [TYPES[layout] for layout in case.split()]
        parameters = ", ".join(f"%{name}: {type}" for name, type in zip("abc", types, strict=False))
        source = f"func.func @f({parameters}) {{\n{op.format(*types)}\nreturn\n}}"
        kernel = rt.compile(source, on_mismatch="error", threads=1)["f"]
        operands = list(map(laid_out, [*arrays[:-1], blank], case.split()))
        kernel(*operands)
        np.testing.assert_array_equal(np.asarray(operands[-1]), arrays[-1])
        names |= {f"f{number}": kernel, f"operands{number}": operands}
        statements[case] = f"f{number}(*operands{number})"
    if title == "add":
        statements["row, in place"] = "f0(operands0[2], operands0[1], operands0[2])"
    seconds = best_seconds(statements, names)
    if title == "add":
        for case in cases[1:]:
            kind, target = ("other layouts", 1 / 1.25) if case in ALIKE else ("mixed layouts", None)
            record(f"linalg.add in {kind} / row-major", seconds[cases[0]] / seconds[case], target)
    if title != "stencil":
        record("Row-major add, matmul and sums / NumPy", seconds["NumPy"] / seconds[cases[0]])
    return [
        [title * (case == "NumPy"), case, f"{time * 1e3:.3f}", f"{time / seconds[cases[0]]:.2f}"]
        for case, time in seconds.items()
    ]


if __name__ == "__main__":
    rows = [row for title, entry in OPS.items() for row in measure(title, *entry)]
    columns = ["Op", "Layouts; ? is behind dynamic strides", "ms", "Row-major's time"]
    show("Loops on 1,000×1,500 f32; matmul on 384×384", columns, rows)
