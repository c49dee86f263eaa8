"""The context in which modules are parsed. A dialect loads when its first op is met."""

from collections.abc import Mapping
from functools import cache, partial
from importlib import import_module
from typing import Any

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect, Operation

from rt_types.dialects.common.definitions import Check
from rt_types.dialects.supported import OUR_DIALECTS


def _module_of(dialect: str) -> Any:
    """A large dialect is a package, whose `ops` has its `DIALECT` and `CHECKS`."""
    module = import_module(f"rt_types.dialects.{'async_' if dialect == 'async' else dialect}")
    return import_module(f"{module.__name__}.ops") if hasattr(module, "__path__") else module


def _our_dialect(name: str) -> Dialect:
    dialect: Dialect = _module_of(name).DIALECT
    return dialect


def new_context() -> Context:
    """A context that knows all of xDSL's dialects, with ours replacing those of the same name."""
    context = Context()
    factories = get_all_dialects() | {name: partial(_our_dialect, name) for name in OUR_DIALECTS}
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
    return getattr(_module_of(dialect), "CHECKS", {}) if dialect in OUR_DIALECTS else {}
