"""Rules for vectors."""

from rt_types.lowering.memrefs.function import Rule

RULES: dict[str, Rule] = {}
