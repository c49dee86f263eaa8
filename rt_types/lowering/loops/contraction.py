"""Recognising a nest as a contraction, whether it was a `linalg` op or was written as loops."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from rt_types.lowering.analysis import contractions
from rt_types.lowering.analysis.contractions import Groups
from rt_types.lowering.ir.editing import ops_in
from rt_types.lowering.ir.traits import fastmath_flags
from rt_types.lowering.loops.nest import Access, Accumulator, Nest
from rt_types.lowering.loops.tiling import estimated_stride


class Contraction(NamedTuple):
    accumulator: Accumulator
    product: Operation
    groups: Groups
    """Without the loops of one iteration. In each, the last loop varies fastest."""

    @property
    def may_fuse(self) -> bool:
        ops = self.product, self.accumulator.new.owner
        return all(isinstance(op, Operation) and "contract" in fastmath_flags(op) for op in ops)


def find_contraction(nest: Nest) -> Contraction | None:
    """None also for one that plain loops serve as well."""
    accumulator, counts = nest.accumulator, nest.estimated_counts
    if not accumulator or accumulator.store not in nest.body:  # A condition may skip some terms.
        return None
    if not (product := contractions.product_of(accumulator.old, accumulator.new)):
        return None
    slices = [nest.slice_of([factor]) for factor in product.operands]
    factors = [nest.accesses_in(ops) for ops in slices]
    (output,) = nest.written
    if any(output in accesses for accesses in factors):
        return None
    left, right = (
        {n for n, i in enumerate(nest.induction_variables) if i in _operands(ops) | {factor}}
        for ops, factor in zip(slices, product.operands, strict=True)
    )
    loops = [loop for loop, count in enumerate(counts) if count != 1]
    groups = contractions.groups_of(loops, nest.reductions, left, right)
    for group in groups[:-1]:
        group.sort(key=lambda loop: -estimated_stride(output, loop))
    found = Contraction(accumulator, product, groups)
    return found if _is_worthwhile(nest, found, [*factors[0], *factors[1]]) else None


def _operands(ops: Sequence[Operation]) -> set[object]:
    return {value for top in ops for op in ops_in(top) for value in op.operands}


def _is_worthwhile(nest: Nest, found: Contraction, inputs: Sequence[Access]) -> bool:
    groups = found.groups
    _, rows, columns, depth = groups.sizes(nest.estimated_counts)

    def is_contiguous(loop: int, accesses: Sequence[Access]) -> bool:
        return any(estimated_stride(access, loop) == 1 for access in accesses)

    if groups.rows and groups.columns:
        is_depthwise = any(is_contiguous(loop, inputs) for loop in groups.batch)
        is_large = contractions.is_worth_blocking(rows, columns, depth)
        return is_large and (nest.is_carried or not is_depthwise)
    # The ordered dot products of a matvec need transposes to run in vectors. Those of a sliding
    # window do not, since it is contiguous along the output too.
    side = groups.rows or groups.columns
    varying = (access for access in inputs if access.loops.intersection(side))
    matrices = [access for access in varying if not is_contiguous(side[-1], [access])]
    return (
        depth >= contractions.LONG_DEPTH
        and rows * columns >= contractions.MIN_DEPTH
        and rows * columns * depth >= contractions.MIN_PRODUCTS
        and not nest.may_reassociate
        and nest.estimated_counts[groups.depth[-1]] >= contractions.LONG_DEPTH
        and is_contiguous(groups.depth[-1], matrices)
    )
