"""XLA's layouts by NumPy's pad, reshape and transpose: a model that shares nothing with rt_types."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Model:
    """A layout. `str` gives its text."""

    minor_to_major: tuple
    tiles: tuple = ()
    tail: int = 1
    bits: int = 0

    def __str__(self):
        def joined(values):
            return ",".join(map(str, values))

        attributes = "T" * bool(self.tiles) + "".join(f"({joined(tile)})" for tile in self.tiles)
        attributes += f"L({self.tail})" * (self.tail != 1) + f"E({self.bits})" * (self.bits != 0)
        return "{" + joined(self.minor_to_major) + ":" * bool(attributes) + attributes + "}"

    def shape_text(self, element_type, sizes):
        return f"{element_type}[{','.join(map(str, sizes))}]{self}".removesuffix("{}")

    def slots(self, sizes):
        """For each slot, the row-major number of the element in it, or -1 for padding."""
        array = np.arange(np.prod(sizes, dtype=int)).reshape(sizes)
        array = array.transpose(self.minor_to_major[::-1])
        for tile in self.tiles:
            array = _tiled(array, tile)
        return np.pad(array.ravel(), (0, -array.size % self.tail), constant_values=-1)

    def offsets(self, sizes):
        """The slot of each element, as an array of shape `sizes`."""
        slots = self.slots(sizes)
        return np.argsort(slots)[np.count_nonzero(slots < 0) :].reshape(sizes)

    def storage(self, array):
        """The bytes of `array` in this layout, as uint8: zero padding, low bits first.

        An element of under 8 bits is zero-extended to its slot, whatever its byte's high bits are.
        """
        slots, width = self.slots(array.shape), element_bits(array.dtype)
        slot_bits = self.bits or 8 * array.itemsize
        raw = np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, array.itemsize)
        bits = np.unpackbits(raw, axis=1, bitorder="little")[:, :width]
        stream = np.zeros((slots.size, slot_bits), np.uint8)
        stream[slots >= 0, :width] = bits[slots[slots >= 0]]
        return np.packbits(stream.ravel(), bitorder="little")


def _tiled(array, tile):
    array = array.reshape((1,) * (len(tile) - array.ndim) + array.shape)
    kept = array.ndim - len(tile)
    merged, sizes, carried = [], [], 1
    for extent, size in zip(array.shape[kept:], tile, strict=True):
        carried *= extent
        if size != "*":
            merged.append(carried)
            sizes.append(max(carried, 1) if size == "d" else size)
            carried = 1
    array = array.reshape(*array.shape[:kept], *merged)
    padding = [(0, -extent % size) for extent, size in zip(merged, sizes, strict=True)]
    array = np.pad(array, [(0, 0)] * kept + padding, constant_values=-1)
    pairs = [(n // size, size) for n, size in zip(array.shape[kept:], sizes, strict=True)]
    array = array.reshape(*array.shape[:kept], *(n for pair in pairs for n in pair))
    outer, inner = range(kept, array.ndim, 2), range(kept + 1, array.ndim, 2)
    return array.transpose(*range(kept), *outer, *inner)


def element_bits(dtype):
    """How many bits of an element mean something."""
    narrow = {
        "bool": 1,
        "int1": 1,
        "uint1": 1,
        "int2": 2,
        "uint2": 2,
        "int4": 4,
        "uint4": 4,
        "float4": 4,
        "float6": 6,
    }
    return narrow.get(np.dtype(dtype).name.partition("_")[0], 8 * np.dtype(dtype).itemsize)


def random_sizes(rng, rank=None, largest=7):
    """`rng` is a `random.Random`. One size in thirty is 0."""
    rank = rng.randint(0, 4) if rank is None else rank
    return tuple(0 if rng.random() < 1 / 30 else rng.randint(1, largest) for _ in range(rank))


def random_layout(rng, rank, bits=None, stars=True, matches=False):
    """Any order, with nested, merging and over-rank tiles and tail padding.

    Given an element's width in `bits`, it may also have an `E(n)` that holds such an element.
    With `matches`, some entries of its tiles are `d`.
    """
    tiles = []
    for _ in range(rng.choice((0, 1, 1, 1, 2, 2, 3))):
        length = rng.randint(1, min(rank + 1, 3))
        entries = (1, 2, 2, 3, 4, "*") if stars else (1, 2, 2, 3, 4)
        tiles.append((*rng.choices(entries, k=length - 1), rng.choice((1, 2, 2, 3, 4, 8))))
    if matches:
        tiles = [tuple(rng.choice((size, size, "d")) for size in tile) for tile in tiles]
    slot_bits = 0
    if bits is not None and rng.random() < (0.7 if bits < 8 else 0.2):
        wider = (8, 16, 32) if bits < 8 else (bits + 8, 2 * bits)
        slot_bits = rng.choice((bits, bits, bits, *range(bits + 1, 8, 2), *wider))
    order = tuple(rng.sample(range(rank), rank))
    return Model(order, tuple(tiles), rng.choice((1, 1, 1, 1, 3, 16)), slot_bits)
