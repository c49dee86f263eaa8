"""Rules for atomics."""

from rt_types.lowering.emit.rule import Rule

RULES: dict[str, Rule] = {}
