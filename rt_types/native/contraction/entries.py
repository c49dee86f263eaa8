"""What kernels call: one function for each type of accumulator, with and without FMA.

Each runs a box of a contraction, and returns false if it fails.
"""

from collections.abc import Callable

from rt_types.abi.runtime_structs import Context
from rt_types.native import dsl
from rt_types.native.context import fail
from rt_types.native.contraction import copies
from rt_types.native.contraction.blocking import Blocking, contract
from rt_types.native.contraction.microkernels import multiply, multiply_transposed
from rt_types.native.contraction.structs import Bytes, Contraction, Kernels, Tile
from rt_types.native.dsl import f32, i32

__prefix__ = "rt.contraction."
__attributes__ = "noinline"

Microkernel = Callable[[Tile], None]


@dsl.macro
def _run(
    context: Context, job: Contraction, box: Bytes, size: int, *microkernels: Microkernel
) -> bool:
    cursor, kernels = dsl.stack(Blocking), dsl.stack(Kernels)
    cursor.context, cursor.job, cursor.kernels, kernels.element_bytes = context, job, kernels, size
    kernels.multiply, kernels.multiply_transposed = microkernels
    kernels.copy = copies.copy_4 if size == 4 else copies.copy_8
    kernels.copy_lines = copies.copy_lines_4 if size == 4 else copies.copy_lines_8
    has_run = contract(cursor, box)
    if not has_run:
        fail(context, "cannot allocate the buffers of a contraction: out of memory", 0, 0, 0, 0)
    return has_run


def tile_f32(tile: Tile) -> None:
    multiply(tile, f32, False)


def row_f32(tile: Tile) -> None:
    multiply_transposed(tile, f32, False)


def run_f32(context: Context, job: Contraction, box: Bytes) -> bool:
    return _run(context, job, box, 4, tile_f32, row_f32)


def tile_f32_fused(tile: Tile) -> None:
    multiply(tile, f32, True)


def row_f32_fused(tile: Tile) -> None:
    multiply_transposed(tile, f32, True)


def run_f32_fused(context: Context, job: Contraction, box: Bytes) -> bool:
    return _run(context, job, box, 4, tile_f32_fused, row_f32_fused)


def tile_f64(tile: Tile) -> None:
    multiply(tile, float, False)


def row_f64(tile: Tile) -> None:
    multiply_transposed(tile, float, False)


def run_f64(context: Context, job: Contraction, box: Bytes) -> bool:
    return _run(context, job, box, 8, tile_f64, row_f64)


def tile_f64_fused(tile: Tile) -> None:
    multiply(tile, float, True)


def row_f64_fused(tile: Tile) -> None:
    multiply_transposed(tile, float, True)


def run_f64_fused(context: Context, job: Contraction, box: Bytes) -> bool:
    return _run(context, job, box, 8, tile_f64_fused, row_f64_fused)


def tile_i32(tile: Tile) -> None:
    multiply(tile, i32, False)


def row_i32(tile: Tile) -> None:
    multiply_transposed(tile, i32, False)


def run_i32(context: Context, job: Contraction, box: Bytes) -> bool:
    return _run(context, job, box, 4, tile_i32, row_i32)
