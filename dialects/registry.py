"""The context in which modules are parsed. A dialect loads when its first op is met."""

import warnings
from collections.abc import Mapping
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect, Operation

from rt_types.dialects.common.definitions import Check
from rt_types.dialects.supported import OUR_DIALECTS

if TYPE_CHECKING:
    from xdsl.universe import Universe


def _module_of(dialect: str) -> Any:
    """A large dialect is a package, whose `ops` has its `DIALECT` and `CHECKS`."""
    module = import_module(f"rt_types.dialects.{'async_' if dialect == 'async' else dialect}")
    return import_module(f"{module.__name__}.ops") if hasattr(module, "__path__") else module


def _our_dialect(name: str) -> Dialect:
    dialect: Dialect = _module_of(name).DIALECT
    return dialect


def new_context() -> Context:
    """A context that knows all of xDSL's dialects, with ours replacing those of the same name."""
    return _template().clone()


@cache
def _template() -> Context:
    context = Context()
    factories = get_all_dialects() | {name: partial(_our_dialect, name) for name in OUR_DIALECTS}
    for name, factory in factories.items():
        context.register_dialect(name, factory)
    context.load_registered_dialect("builtin")
    return context


@cache
def plugins() -> "Universe":
    """The dialects and passes of installed packages. One that fails to load costs only a warning."""
    from importlib.metadata import entry_points

    from xdsl.universe import Universe

    found = Universe()
    for entry in sorted(entry_points(group="xdsl.universe"), key=lambda entry: entry.name):
        if entry.module.partition(".")[0] in ("rt_types", "xdsl"):
            continue
        try:
            universe = entry.load()
            found.all_dialects |= universe.all_dialects
            found.all_passes |= universe.all_passes
        except Exception as error:
            warnings.warn(f"the xDSL plug-in {entry.name} is left out: {error!r}", stacklevel=2)
    return found


def new_context_with_plugins() -> Context:
    """A plug-in cannot replace a dialect of xDSL's or of ours."""
    context = new_context()
    for name in plugins().all_dialects.keys() - {*get_all_dialects(), *OUR_DIALECTS}:
        context.register_dialect(name, plugins().all_dialects[name])
    return context


@cache
def op_class(name: str) -> type[Operation]:
    return new_context().get_op(name)


@cache
def checks_of(dialect: str) -> Mapping[str, Check]:
    """The rules that we add to a dialect's verifiers, by op name."""
    return getattr(_module_of(dialect), "CHECKS", {}) if dialect in OUR_DIALECTS else {}
