"""Public names that load on first use, so that a program imports only the layers that it needs."""

import sys
import time
from collections.abc import Callable, Mapping
from importlib import import_module

from rt_types.locking import LOCK

FIRST_IMPORT_TIME = time.time()
"""A module that is edited after this may be loaded in either form."""


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """The `__getattr__` of a package. `homes` maps each submodule to the names that it defines."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with LOCK:
            module = import_module(f"{package}.{home_of[name]}")
        found = module if home_of[name] == name else getattr(module, name)
        setattr(sys.modules[package], name, found)
        return found

    return find
