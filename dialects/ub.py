"""`ub`, which xDSL reads as upstream does."""

from xdsl.dialects import ub

DIALECT = ub.UB
