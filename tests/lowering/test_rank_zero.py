"""Reshapes from and to rank 0, whose reassociation is empty."""

import numpy as np
import pytest
from kernels import compiled, refused, same

import rt_types as rt

KINDS = pytest.mark.parametrize("kind", ["tensor", "memref"])


def reshaping(op, source, result, sizes=""):
    return compiled(f"""func.func @f(%x: {source}, %n: index) -> {result} {{
      %y = {op} %x [] {sizes} : {source} into {result}
      return %y : {result}
    }}""")


@KINDS
@pytest.mark.parametrize(
    ("shape", "sizes"), [("1x1", "[1, 1]"), ("?x1", "[%n, 1]"), ("?x?", "[%n, %n]")]
)
def test_one_element_expands_to_sizes_of_1(kind, shape, sizes):
    types = f"{kind}<f64>", f"{kind}<{shape}xf64>"
    f = reshaping(f"{kind}.expand_shape", *types, f"output_shape {sizes}")
    same(f(np.array(2.5), 1), [[2.5]])
    for n in (0, 3, -1) if "?" in shape else ():
        with refused(rt.KernelError, f"{kind}.expand_shape"):
            f(np.array(2.5), n)


@KINDS
@pytest.mark.parametrize("shape", ["1x1", "?x1"])
def test_only_one_element_collapses_to_rank_0(kind, shape):
    f = reshaping(f"{kind}.collapse_shape", f"{kind}<{shape}xf64>", f"{kind}<f64>")
    same(f(np.full((1, 1), 2.5), 0), 2.5)
    for n in (0, 3) if "?" in shape else ():
        with refused(rt.KernelError, f"turns {n} elements into 1"):
            f(np.ones((n, 1)), 0)
