"""The dialects that we read, and how one is put together. Each loads when its first op is met."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeAlias

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition

Check: TypeAlias = Callable[[Any], None]
"""Raises `VerifyException` if an op breaks a rule. It reads the op by name and structure."""

_OURS = (
    "affine", "arith", "async", "bufferization", "cf", "complex", "dlti", "func", "gpu", "index",
    "linalg", "llvm", "math", "memref", "ml_program", "rt", "scf", "tensor", "ub", "vector",
)  # fmt: skip


_COMPILED = {*_OURS, "builtin"} - {"gpu"}


def is_supported(name: str) -> bool:
    """Whether the op of this name belongs to a dialect that we compile."""
    return name.partition(".")[0] in _COMPILED


def _module_of(dialect: str) -> Any:
    """A large dialect is a package, whose `ops` has its `DIALECT` and `CHECKS`."""
    module = import_module(f"rt_types.dialects.{'async_' if dialect == 'async' else dialect}")
    return import_module(f"{module.__name__}.ops") if hasattr(module, "__path__") else module


def _our_dialect(name: str) -> Dialect:
    dialect: Dialect = _module_of(name).DIALECT
    return dialect


def repaired(
    stock: Dialect,
    operations: Iterable[type[Operation]],
    attributes: Iterable[type[Attribute]] = (),
) -> Dialect:
    """xDSL's dialect, with our ops in place of those that have the same name."""
    by_name = {op.name: op for op in (*stock.operations, *operations)}
    attributes_by_name = {
        attribute.name: attribute for attribute in (*stock.attributes, *attributes)
    }
    return Dialect(stock.name, list(by_name.values()), list(attributes_by_name.values()))


def variants(base: type[IRDLOperation], *names: str, **members: Any) -> list[type[IRDLOperation]]:
    """An op class for each name, all with the definition of `base`."""

    def define(name: str, namespace: Mapping[str, Any]) -> type[IRDLOperation]:
        title = name.partition(".")[2].title().replace("_", "").replace(".", "")
        return irdl_op_definition(type(f"{title}Op", (base,), {"name": name, **namespace}))

    return [define(name, {"__module__": base.__module__, **members}) for name in names]


def keep_as_attribute(op: Operation, name: str) -> None:
    """For a property that xDSL's class does not know. Upstream reads it from either place."""
    if name in op.properties:
        op.attributes[name] = op.properties.pop(name)


def new_context() -> Context:
    """A context that knows all of xDSL's dialects, with ours in place of their namesakes."""
    context = Context()
    factories = get_all_dialects() | {name: partial(_our_dialect, name) for name in _OURS}
    for name, factory in factories.items():
        context.register_dialect(name, factory)
    context.load_registered_dialect("builtin")
    return context


@cache
def _shared_context() -> Context:
    return new_context()


@cache
def op_class(name: str) -> type[Operation]:
    return _shared_context().clone().get_op(name)


@cache
def checks_of(dialect: str) -> Mapping[str, Check]:
    """The rules that we add to a dialect's verifiers, by op name."""
    return getattr(_module_of(dialect), "CHECKS", {}) if dialect in _OURS else {}
