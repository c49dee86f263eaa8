"""The `async` dialect, which xDSL lacks."""

from xdsl.ir import Dialect

from rt_types.types import AsyncTokenType, AsyncValueType

DIALECT = Dialect("async", [], [AsyncTokenType, AsyncValueType])
