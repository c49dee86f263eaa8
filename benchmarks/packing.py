"""A matmul in each layout and element type, beside its own row-major `f32` time."""

import ml_dtypes
import numpy as np
from timing import best_seconds, record, show

import rt_types as rt

M, N, K = 500, 620, 540
TARGET = 1.2
STRIDED = "strided<[?, ?], offset: ?>"
OPERANDS = {
    "row-major": ("f32", np.float32, "{1,0}"),
    "transposed": ("f32", np.float32, "{0,1}"),
    "every other column": ("f32", np.float32, STRIDED),
    "T(8,128)": ("f32", np.float32, "{1,0:T(8,128)}"),
    "transposed T(8,128)": ("f32", np.float32, "{0,1:T(8,128)}"),
    "f16": ("f16", np.float16, "{1,0}"),
    "bf16 in T(8,128)(2,1)": ("bf16", ml_dtypes.bfloat16, "{1,0:T(8,128)(2,1)}"),
    "int8": ("i8", np.int8, "{1,0}"),
    "packed int4": ("i4", ml_dtypes.int4, "{1,0:E(4)}"),
    "transposed packed int4": ("i4", ml_dtypes.int4, "{0,1:E(4)}"),
}


def operand(array: np.ndarray, kind: str) -> tuple[str, object]:
    element, dtype, layout = OPERANDS[kind]
    if layout == STRIDED:
        return f"memref<?x?x{element}, {STRIDED}>", np.repeat(array, 2, axis=1)[:, ::2]
    return f"memref<?x?x{element}, #rt.layout<{layout}>>", rt.relayout(array.astype(dtype), layout)


if __name__ == "__main__":
    a, b = (np.random.default_rng(0).integers(-8, 8, x).astype("f4") for x in ((M, K), (K, N)))
    names, statements = {"c": np.zeros((M, N), "f4")}, {}
    cases = [pair for kind in OPERANDS for pair in ((kind, "row-major"), ("row-major", kind))]
    for number, kinds in enumerate(dict.fromkeys(cases)):
        (left, x), (right, y) = map(operand, (a, b), kinds)
        f = rt.compile(
            f"""func.func @f(%a: {left}, %b: {right}, %c: memref<?x?xf32>) {{
              linalg.matmul ins(%a, %b : {left}, {right}) outs(%c : memref<?x?xf32>)
              return
            }}""",
            on_mismatch="error",
            fastmath=True,
            threads=1,
        )["f"]
        f(x, y, c := np.zeros((M, N), "f4"))
        np.testing.assert_array_equal(c, a @ b)
        names |= {f"f{number}": f, f"x{number}": x, f"y{number}": y}
        statements[kinds] = f"f{number}(x{number}, y{number}, c)"
    seconds = best_seconds(statements, names, count=1)
    base, rows = seconds["row-major", "row-major"], []
    for kind in list(OPERANDS)[1:]:
        times = seconds[kind, "row-major"], seconds["row-major", kind]
        for time in times:
            record("linalg.matmul in other layouts / row-major", base / time, 1 / TARGET)
        rows.append([kind, *(f"{time / base:.2f}" for time in times)])
    title = f"Matmul of {M}×{K} by {K}×{N}, over the row-major {base * 1e3:.2f} ms"
    show(title, ["Operand", "On the left", "On the right"], rows)
