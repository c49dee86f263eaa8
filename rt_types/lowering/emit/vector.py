"""Rules for vector."""

from rt_types.lowering.emit.rule import Rule

RULES: dict[str, Rule] = {}
