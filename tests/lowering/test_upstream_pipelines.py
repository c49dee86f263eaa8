"""What upstream's usual pipelines print runs unchanged, and agrees with NumPy."""

import numpy as np
import pytest
import upstream
from kernels import compiled
from upstream_pipelines import KERNELS, LOWERINGS, arguments, scheduled, schedules

# Each row is a kernel, its shapes, a schedule and a lowering.
CASES = """
matmul      dynamic  tile_mask_contract  canonical
matmul      static   pad_vectorize       freed
matmul      dynamic  peel                loops
matmul      static   generalize          affine
dense_layer dynamic  fuse_mask           generic_syntax
dense_layer static   fuse                owned
dense_layer dynamic  forall              branches
elementwise dynamic  mask                tensors
elementwise static   peel_vectorize      strided
row_maxima  dynamic  tile_mask           canonical
row_maxima  static   tile_mask           branches
column_sums dynamic  tile_mask_contract  tensors
column_sums static   pad                 freed
dot         dynamic  mask                generic_syntax
dot         static   peel_vectorize      owned
transpose   dynamic  tile_mask           tensors
transpose   static   tile                loops
gather      dynamic  tile_mask           canonical
gather      static   vectorize           strided
softmax     dynamic  forall              tensors
softmax     static   tile                freed
convolution dynamic  tile                owned
convolution static   none                affine
depthwise   static   vectorize           canonical
pad         dynamic  fuse_mask           tensors
pad         static   tile                freed
pack        static   tile                generic_syntax
pack        static   vectorize           strided
unpack      dynamic  tile                canonical
""".strip().splitlines()


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(case.split()))
def test_the_output_of_a_pipeline_runs(case, tmp_path):
    name, shapes, schedule, lowering = case.split()
    kernel = KERNELS[name]
    text = scheduled(kernel, shapes == "dynamic", schedules(kernel)[schedule], tmp_path)
    text = upstream.run("mlir-opt", *LOWERINGS[lowering], text=text)
    assert "mask" in text or "mask" not in schedule
    f = compiled(text, checked=CASES.index(case) % 3 == 2)
    np.testing.assert_allclose(f(*arguments(kernel)), kernel.expected(*arguments(kernel)), 1e-5)
