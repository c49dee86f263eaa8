"""The `index` dialect, which xDSL lacks."""

from xdsl.ir import Dialect

DIALECT = Dialect("index", [], [])
