"""Helpers that define ops, and assemble them into a dialect."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition

Check: TypeAlias = Callable[[Any], None]
"""Raises `VerifyException` if an op breaks a rule. It reads the op by name and structure."""


_Op = TypeVar("_Op", bound=IRDLOperation)


def define_op(name: str) -> Callable[[type[_Op]], type[_Op]]:
    """xDSL's `irdl_op_definition`, which also gives the op its name."""

    def define(op: type[_Op]) -> type[_Op]:
        op.name = name
        return irdl_op_definition(op)

    return define


def defined_ops(*namespaces: Mapping[str, Any]) -> list[type[Operation]]:
    """The ops that some modules define, given their globals. A base class has no `name`."""
    return [
        op
        for namespace in namespaces
        for op in namespace.values()
        # `issubclass` would ask every subclass of the ABC, and each would cache its answer.
        if isinstance(op, type) and Operation in op.__mro__ and hasattr(op, "name")
        if op.__module__ == namespace["__name__"] and not op.__name__.startswith("_")
    ]


def extended(
    original: Dialect,
    operations: Iterable[type[Operation]],
    attributes: Iterable[type[Attribute]] = (),
) -> Dialect:
    """xDSL's dialect, with our ops in place of those that have the same name."""
    ops = {op.name: op for op in (*original.operations, *operations)}
    attrs = {attribute.name: attribute for attribute in (*original.attributes, *attributes)}
    return Dialect(original.name, list(ops.values()), list(attrs.values()))


def variants(base: type[IRDLOperation], *names: str, **members: Any) -> list[type[IRDLOperation]]:
    """An op class for each name, all with the definition of `base`."""

    def define(name: str) -> type[IRDLOperation]:
        title = name.partition(".")[2].title().replace("_", "").replace(".", "")
        namespace = {"__module__": base.__module__, **members}
        return define_op(name)(type(f"{title}Op", (base,), namespace))

    return list(map(define, names))


def keep_as_attribute(op: Operation, name: str) -> None:
    """For a property that xDSL's class does not know. Upstream reads it from either place."""
    if name in op.properties:
        op.attributes[name] = op.properties.pop(name)
