import math
import random

import numpy as np
from layout_model import Model

from rt_types.layout.algebra.placement import MixedRadixLayout, TileIndex


def test_any_order_of_tile_indices_is_one_of_xlas_layouts():
    rng = random.Random(0)
    for _ in range(300):
        sizes, indices = [rng.randint(1, 9) for _ in range(rng.randint(1, 3))], []
        for axis, size in enumerate(sizes):
            divisor = 1
            for extent in rng.choices((2, 3), k=rng.randint(0, 2)):
                indices.append(TileIndex(axis, divisor, extent, False))
                divisor *= extent
            roomy = math.ceil(size / divisor) + rng.randint(0, 2)
            indices.append(TileIndex(axis, divisor, rng.choice((None, None, roomy)), True))
        rng.shuffle(indices)
        placement = MixedRadixLayout(tuple(indices))
        layout = placement.layout_for(sizes)
        model = Model(layout.minor_to_major, tuple(tile.dimensions for tile in layout.tiles))
        assert (model.offsets(sizes) == placement.position(sizes, np.indices(sizes))).all()
        assert model.slots(sizes).size == placement.slot_count(sizes)


def test_a_plain_tiling_is_one_tile():
    indices = (
        TileIndex(0, 8, None, True),
        TileIndex(1, 128, None, True),
        TileIndex(0, 1, 8, False),
        TileIndex(1, 1, 128, False),
    )
    assert str(MixedRadixLayout(indices).layout_for((3, 300))) == "{1,0:T(8,128)}"
