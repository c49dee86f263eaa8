"""Rules for atomics."""

from rt_types.lowering.memrefs.function import Rule

RULES: dict[str, Rule] = {}
