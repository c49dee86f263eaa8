"""`linalg.pack` and `linalg.unpack`, which cut axes into tiles and join them again."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from rt_types.dialects.common import reading
from rt_types.layout.algebra.indices import untransposed
from rt_types.lowering.ir.builder import Extent, refuse
from rt_types.lowering.ir.conditionals import either
from rt_types.lowering.tensor.fusion import checks, views
from rt_types.lowering.tensor.fusion.builder import Extents, Rule, TensorBuilder, ranked


class _Tiling:
    """The map between the plain tensor and the packed one. The constructor emits the size checks."""

    def __init__(self, b: TensorBuilder, op: Operation, plain: Extents, packed: Extents) -> None:
        static, self.rank = reading.integers(op, "static_inner_tiles"), len(plain)
        first_tile = len(op.operands) - static.count(DYNAMIC_INDEX)
        self.padding = op.operands[2] if first_tile > 2 else None
        self.order = _outer_order(op, self.rank)
        given = b.extents(reading.mixed(static, op.operands[first_tile:]))
        self.tiles: dict[int, Extent] = {}
        for inner, (axis, tile) in enumerate(
            zip(reading.integers(op, "inner_dims_pos"), given, strict=True), self.rank
        ):
            b.check(b.compare(tile, "sgt", 0), f"{op.name} cannot have tiles of size ", tile)
            sides = ("the packed tensor", packed[inner]), ("the tile", tile)
            checks.check_agree(b, op, inner, *sides)
            self.tiles[axis] = max(tile, 1) if isinstance(tile, int) else tile
        may_exceed = op.name == "linalg.unpack" or self.padding is not None
        for axis, outer in enumerate(untransposed(packed[: self.rank], self.order)):
            tile = self.tiles.get(axis, 1)
            held = checks.count(b, op, [outer, tile])
            b.check(
                b.compare(plain[axis], "sle" if may_exceed and axis in self.tiles else "eq", held),
                *(f"{op.name}: axis {axis} has size ", plain[axis]),
                *(", but the packed tensor has ", outer, " tiles of ", tile),
            )

    def plain_index(self, index: Extents) -> Extents:
        found = list(untransposed(index[: self.rank], self.order))
        for (axis, tile), within in zip(self.tiles.items(), index[self.rank :], strict=True):
            found[axis] = found[axis] * tile + within
        return found

    def packed_index(self, index: Extents) -> Extents:
        outer = [index[axis] // self.tiles.get(axis, 1) for axis in self.order]
        return [*outer, *(index[axis] % tile for axis, tile in self.tiles.items())]


def _outer_order(op: Operation, rank: int) -> Sequence[int]:
    order = reading.integers(op, "outer_dims_perm") if reading.has(op, "outer_dims_perm") else ()
    if order and sorted(order) != list(range(rank)):
        reason = f"{list(order)} is not a permutation of {rank} axes"
        raise refuse(op, reason, "name each axis once in outer_dims_perm")
    return order or range(rank)


def _check_elements(op: Operation, *others: SSAValue | None) -> None:
    wanted = ranked(op.results[0]).element_type
    for found in ranked(op.operands[0]).element_type, *(value.type for value in others if value):
        if found != wanted:
            raise refuse(op, f"it puts {found} in a tensor of {wanted}", "convert it first")


def _pack(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    source, target = op.operands[:2]
    plain, packed = b.sizes(source), b.sizes(target)
    tiling = _Tiling(b, op, plain, packed)
    _check_elements(op, padding := tiling.padding)
    if padding is None:
        return views.view(b, op, source, packed, tiling.plain_index)

    def element(index: Extents) -> SSAValue:
        place = tiling.plain_index(index)
        is_inside = b.all(*(b.compare(place[axis], "ult", plain[axis]) for axis in tiling.tiles))
        return either(b, is_inside, lambda: b.read(source, place, 1), lambda: padding)

    return [b.generate(ranked(op.results[0]), packed, element)]


def _unpack(b: TensorBuilder, op: Operation) -> Sequence[SSAValue]:
    source, target = op.operands[:2]
    _check_elements(op)
    tiling = _Tiling(b, op, b.sizes(target), b.sizes(source))
    return views.view(b, op, source, b.sizes(target), tiling.packed_index)


RULES: dict[str, Rule] = {"linalg.pack": _pack, "linalg.unpack": _unpack}
