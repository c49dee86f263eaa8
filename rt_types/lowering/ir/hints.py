"""The attributes by which lowered code tells LLVM what it may assume. Each may be dropped."""

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import UnitAttr

from rt_types.lowering.ir.builder import Builder, Extent, Index
from rt_types.lowering.ir.editing import ops_in

MEMORY_OPS = ("llvm.load", "llvm.store")

DECLARES = "rt.declares_scopes"
"""Where some alias scopes start to hold. Their numbers are their function's own."""

WITHIN = "rt.alias_scopes"
APART = "rt.noalias_scopes"
"""An access touches nothing that one within these scopes does."""

INVARIANT = "rt.invariant"
"""Marks a load of memory that never changes."""

BY_COPY = "rt.by_copy"
"""Marks the store of a long constant vector of `i64`, which as a call takes less time to compile."""

INDEPENDENT = "rt.independent"
"""Marks an innermost loop, and its accesses, if no iteration touches what another writes."""

KEEP_SCALAR = "rt.as_it_is"
"""Marks a loop that is not worth the time to vectorise or unroll."""

COLD = "rt.cold"
"""Marks a loop that runs only if arguments overlap, if an index is out of bounds, or a few times."""

OF_ACCESSES = (WITHIN, APART, INVARIANT, INDEPENDENT)
"""These go from an `rt.load` or `rt.store` to the loads and stores that it becomes."""

OF_LOOPS = (INDEPENDENT, KEEP_SCALAR, COLD)
"""These go from an `scf.for` to the branch that ends its body."""

UNALIASED = "llvm.noalias"
OF_PARAMETERS = (UNALIASED, "llvm.readonly")
"""These go from a memref argument to its aligned pointer."""

PARAMETERS = "rt.parameters"
"""What becomes a function's `arg_attrs`, once it takes the context first."""


@contextmanager
def hinted_loop(b: Builder, count: Extent, hint: str | None) -> Iterator[Index]:
    with b.loop(count) as induction:
        loop = b.block.parent_op()
        assert loop is not None
        yield induction
    if hint:
        loop.attributes[hint] = UnitAttr()
    for op in ops_in(loop) if hint == INDEPENDENT else ():
        if op.name in ("rt.load", "rt.store", *MEMORY_OPS):
            op.attributes[INDEPENDENT] = UnitAttr()
