"""Which ops and dialects a module uses, so that the passes for the others can be skipped."""

from functools import lru_cache

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue

from rt_types.lowering.ir.editing import defined_by, ops_in


def used_in(module: ModuleOp) -> set[str]:
    """The names of its ops, its types and its symbols' attributes, and of their dialects.

    A builtin type counts for the dialect of its name, except for `index`, which every module has.
    """
    ops = ops_in(module)
    values: list[SSAValue] = [value for op in ops for value in op.results]
    values += [value for op in ops if op.regions for value in defined_by(op)]
    types = {id(type := value.type): type for value in values}
    signatures = filter(None, (op.properties.get("function_type") for op in ops))
    names = set[str]().union(*map(_names_in, [*types.values(), *signatures])) - {"index"}
    names |= {op.name for op in ops}.union(*(symbol.attributes for symbol in module.ops))
    return names | {name.partition(".")[0].removeprefix("unranked_") for name in names}


@lru_cache(maxsize=1024)
def _names_in(attribute: Attribute) -> frozenset[str]:
    """Its own, and those of all that it contains."""
    parts = attribute.data if isinstance(attribute, ArrayAttr) else ()
    parts = attribute.parameters if isinstance(attribute, ParametrizedAttribute) else parts
    return frozenset([attribute.name]).union(*map(_names_in, parts))
