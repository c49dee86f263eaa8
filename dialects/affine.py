"""Repairs to `affine`."""

from xdsl.dialects import get_all_dialects

DIALECT = get_all_dialects()["affine"]()
