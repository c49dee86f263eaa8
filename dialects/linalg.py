"""Repairs to `linalg`."""

from xdsl.dialects import get_all_dialects

DIALECT = get_all_dialects()["linalg"]()
