"""Kernels on tensors with their NumPy equivalents, and upstream's usual ways of rewriting them."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import upstream


class Kernel(NamedTuple):
    """The last op of `body` is the root, which a schedule transforms. It defines %r."""

    shapes: str
    """Of the arguments %a, %b and %c, and then of the result. A letter is a size in `SIZES`."""
    body: str
    expected: Callable
    tiles: list[int]
    """For each loop of the root. Most do not divide the loop's extent."""
    parallel: int
    """How many of the outer loops are parallel."""


SIZES = {"M": 7, "N": 10, "K": 5}


def generic(maps, iterators, operands, body):
    """The operands are letters. The last one is the output."""
    dims = ", ".join("ij"[: len(iterators)])
    maps = ", ".join(f"affine_map<({dims}) -> ({results})>" for results in maps)
    kinds = ", ".join({"p": '"parallel"', "r": '"reduction"'}[kind] for kind in iterators)
    *inputs, output = operands
    return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
      ins({", ".join(f"%{x}" for x in inputs)} : {", ".join(f"!{x}" for x in inputs)})
      outs(%{output} : !r) {{
    ^bb0({", ".join(f"%{x}0: f32" for x in operands)}):
      {body}
      linalg.yield %y : f32
    }} -> !r"""


def convolved(image, filter, initial):
    windows = np.lib.stride_tricks.sliding_window_view(image, filter.shape[:-2], axis=(1, 2))
    return initial + np.einsum("nhwcij,ijcf->nhwf", windows, filter)


def softmax(x, _):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


MATMUL = "linalg.matmul ins(%a, %b : !a, !b) outs(%{} : !r) -> !r"
KERNELS = {
    "matmul": Kernel("MxK KxN MxN MxN", "%r = " + MATMUL.format("c"), lambda a, b, c: c + a @ b, [4, 4, 2], 2),
    "dense_layer": Kernel(
        "MxK KxN MxN MxN",
        f"""%z = linalg.fill ins(%zero : f32) outs(%c : !r) -> !r
        %p = {MATMUL.format("z")}
        %r = {generic(["i, j"] * 2, "pp", "pc", "%s = arith.addf %p0, %c0 : f32  %y = arith.maximumf %s, %zero : f32")}""",
        lambda a, b, c: np.maximum(a @ b + c, 0), [4, 4], 2,
    ),
    "elementwise": Kernel(
        "NxM N MxN MxN",
        "%r = " + generic(["j, i", "j", "i, j"], "pp", "abc", "%s = arith.mulf %a0, %b0 : f32  %y = arith.subf %s, %c0 : f32"),
        lambda a, b, c: a.T * b - c, [2, 4], 2,
    ),
    "row_maxima": Kernel(
        "MxN M M",
        "%r = " + generic(["i, j", "i"], "pr", "ab", "%y = arith.maximumf %a0, %b0 : f32"),
        lambda a, b: np.maximum(a.max(1), b), [4, 4], 1,
    ),
    "column_sums": Kernel(
        "MxN N N", "%r = linalg.reduce { arith.addf } ins(%a : !a) outs(%b : !r) dimensions = [0]",
        lambda a, b: a.sum(0) + b, [4, 4], 0,
    ),
    "dot": Kernel(
        "N N - -", "%r = linalg.dot ins(%a, %b : !a, !b) outs(%c : !r) -> !r", lambda a, b, c: a @ b + c, [4], 0
    ),
    "transpose": Kernel(
        "MxKxN NxMxK NxMxK", "%r = linalg.transpose ins(%a : !a) outs(%b : !r) permutation = [2, 0, 1]",
        lambda a, b: a.transpose(2, 0, 1), [4, 2, 4], 3,
    ),
    "gather": Kernel(
        "MxN MxN MxN MxN",
        "%r = " + generic(
            ["i, j"] * 2, "pp", "bc",
            """%row = linalg.index 0 : index  %last = arith.constant 6 : index
            %i = arith.minui %row, %last : index  %m = math.absf %b0 : f32  %k = arith.fptosi %m : f32 to i32
            %j = arith.index_cast %k : i32 to index  %y = tensor.extract %a[%i, %j] : !a""",
        ),
        lambda a, b, c: np.take_along_axis(a, abs(b).astype(int), 1), [2, 4], 2,
    ),
    "softmax": Kernel(
        "MxN MxN MxN", "%r = linalg.softmax dimension(1) ins(%a : !a) outs(%b : !r) -> !r", softmax, [4, 0], 1
    ),
    "convolution": Kernel(
        "1x4x8x3 2x2x3xK 1x3x7xK 1x3x7xK",
        "%r = linalg.conv_2d_nhwc_hwcf ins(%a, %b : !a, !b) outs(%c : !r) -> !r",
        convolved, [1, 1, 4, 4, 1, 1, 3], 4,
    ),
    "depthwise": Kernel(
        "1x8xK 2xK 1x4xK 1x4xK",
        "%r = linalg.depthwise_conv_1d_nwc_wc {strides = dense<2> : tensor<1xi64>} ins(%a, %b : !a, !b) outs(%c : !r) -> !r",
        lambda a, b, c: c + a[:, ::2] * b[0] + a[:, 1::2] * b[1], [1, 4, 4, 2], 3,
    ),
    "pad": Kernel(
        "MxK NxM NxM",
        "%r = tensor.pad %a low[0, 0] high[3, 2] { ^bb0(%i: index, %j: index): tensor.yield %zero : f32 } : !a to !r",
        lambda a, b: np.pad(a, [(0, 3), (0, 2)]), [4, 4], 2,
    ),
    "pack": Kernel(
        "MxN 2x5x4x2 2x5x4x2",
        "%r = linalg.pack %a padding_value(%zero : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 2] into %b : !a -> !r",
        lambda a, b: np.pad(a, [(0, 1), (0, 0)]).reshape(2, 4, 5, 2).transpose(0, 2, 1, 3), [1, 2], 2,
    ),
    "unpack": Kernel(
        "2x5x4x2 MxN MxN",
        "%r = linalg.unpack %a inner_dims_pos = [0, 1] inner_tiles = [4, 2] into %b : !a -> !r",
        lambda a, b: a.transpose(0, 2, 1, 3).reshape(8, 10)[:7], [4, 4], 2,
    ),
}  # fmt: skip


def source(kernel, is_dynamic):
    def type_of(shape):
        sizes = re.sub("[A-Z]", lambda size: "?" if is_dynamic else str(SIZES[size[0]]), shape)
        return f"tensor<{sizes}xf32>".replace("-x", "")

    *arguments, result = map(type_of, kernel.shapes.split())
    types = dict(zip("abc", arguments, strict=False))
    aliases = "".join(f"!{name} = {type}\n" for name, type in types.items())
    return f"""{aliases}!p = {result}\n!r = {result}
    func.func @f({", ".join(f"%{name}: !{name}" for name in types)}) -> !r {{
      %zero = arith.constant 0.0 : f32
      {kernel.body}
      return %r : !r
    }}"""


def arguments(kernel):
    """Small integers, whose sums are exact in any order."""
    random = np.random.default_rng(0)
    shapes = [re.findall(r"[A-Z]|\d+", shape) for shape in kernel.shapes.split()[:-1]]
    shapes = [[SIZES.get(size) or int(size) for size in shape] for shape in shapes]
    return [np.asarray(random.integers(-4, 5, shape), np.float32) for shape in shapes]


OP = "!transform.any_op"


def transform(op, results="", operand_type=OP):
    """One line of a script, whose operand and results are handles."""
    types = ", ".join([OP] * results.count("%"))
    return f"{results}{' = ' * bool(results)}transform.{op} : ({operand_type}) -> ({types})\n"


def patterns(*names):
    listed = "\n".join(f"transform.apply_patterns.{name}" for name in names)
    handle = f"%{names[0]}"
    functions = transform('structured.match ops{["func.func"]} in %module', handle)
    return f"{functions}transform.apply_patterns to {handle} {{ {listed} }} : {OP}\n"


def schedules(kernel):
    """Scripts of the transform dialect, which start from the handle %root."""
    tiles, outer = kernel.tiles, kernel.tiles[: kernel.parallel]
    loops = [f"%loop{i}" for i, size in enumerate(tiles) if size]
    tile = transform(
        f"structured.tile_using_for %root tile_sizes {tiles}", f"%tile, {', '.join(loops)}"
    )
    forall = transform(f"structured.tile_using_forall %root tile_sizes {outer}", "%tile, %loop")
    fuse = transform(f"structured.fuse %root tile_sizes {tiles}", f"%tile, {', '.join(loops)}")
    padding = f"""structured.pad %tile pad_to_multiple_of {[max(size, 1) for size in tiles]} {{
      padding_values = [{", ".join(["0.0 : f32"] * (len(kernel.shapes.split()) - 1))}],
      padding_dimensions = {list(range(len(tiles)))}}}"""
    pad = transform(padding, "%padded, %pads, %copy")
    peel = f"""%for = transform.cast {loops[-1]} : {OP} to !transform.op<"scf.for">
    {transform("loop.peel %for", "%main, %rest", '!transform.op<"scf.for">')}"""
    vectorize = transform('structured.match ops{["func.func"]} in %module', "%function")
    vectorize += transform(
        "structured.vectorize_children_and_apply_patterns %function {vectorize_padding, vectorize_nd_extract}",
        "%vectorized",
    )

    def masked(handle, sizes):
        return f"transform.structured.vectorize {handle} vector_sizes {sizes} {{vectorize_nd_extract}} : {OP}\n"

    return {
        "none": "",
        "generalize": f"transform.structured.generalize %root : ({OP}) -> {OP}",
        "tile": tile,
        "forall": forall,
        "fuse": fuse,
        "pad": tile + pad,
        "peel": tile + peel,
        "vectorize": vectorize,
        "pad_vectorize": tile + pad + vectorize,
        "peel_vectorize": tile + peel + patterns("canonicalization") + vectorize,
        "mask": masked("%root", [11] * len(tiles)),
        "tile_mask": tile + masked("%tile", tiles),
        "fuse_mask": fuse + masked("%tile", tiles),
        "tile_mask_contract": tile + masked("%tile", tiles) + patterns("vector.reduction_to_contract", "vector.transfer_permutation_patterns"),
    }  # fmt: skip


def scheduled(kernel, is_dynamic, schedule, folder):
    root = re.findall(r"%r = ([\w.]+)", kernel.body)[-1]
    script = folder / "schedule.mlir"
    script.write_text(f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%module: {OP}) {{
        {transform(f'structured.match ops{{["{root}"]}} in %module', "%root")}
        {schedule}
        transform.yield
      }}
    }}""")
    passes = [
        f"--transform-preload-library=transform-library-paths={script}",
        "--transform-interpreter",
    ]
    return upstream.run("mlir-opt", *passes, text=source(kernel, is_dynamic))


CLEAN = ["--canonicalize", "--cse"]
STRIDED = ["--one-shot-bufferize=bufferize-function-boundaries"]
DENSE = [f"{STRIDED[0]} function-boundary-type-conversion=identity-layout-map"]
FREE = ["--buffer-deallocation-pipeline"]
OWN = ["--ownership-based-buffer-deallocation"]

LOWERINGS = {
    "tensors": [],
    "canonical": [*CLEAN, "--loop-invariant-code-motion", "--loop-invariant-subset-hoisting"],
    "generic_syntax": ["--mlir-print-op-generic"],
    "strided": STRIDED,
    "owned": [*STRIDED, *OWN, "--mlir-print-op-generic"],
    "freed": [*CLEAN, *DENSE, *FREE],
    "loops": [*STRIDED, *FREE, "--convert-bufferization-to-memref", "--convert-linalg-to-loops", *CLEAN],
    "affine": [*CLEAN, *DENSE, "--convert-linalg-to-affine-loops", "--fold-memref-alias-ops", *CLEAN],
    "branches": ["--lower-vector-mask", *DENSE, *FREE, "--convert-vector-to-scf", "--convert-linalg-to-parallel-loops", "--expand-strided-metadata", "--lower-affine", "--convert-scf-to-cf"],
}  # fmt: skip
