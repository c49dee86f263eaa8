"""The names in lowered code. Users' names get a prefix, so that they cannot take one of libc's."""

import re
from collections.abc import Container, Iterator
from itertools import count

FUNCTION = "kernel."
GLOBAL = "global."
SUPPORT = "rt."
INITIALIZER = "rt.initialize"
"""The function, where there is one, that must run before any other."""
FFI_HANDLER = "rt.xla_handler"
GIVE_PREFIX = "give the library a prefix, with --prefix or prefix="
KEEPS_TENSORS = "rt.keeps_tensors."
"""Before a function's name, how a library without a record says that it writes no tensor."""

RESERVED_PREFIXES = (FUNCTION, GLOBAL, SUPPORT, "llvm.", "py.")

ESSENTIAL_LIBC = frozenset(
    "abort calloc fflush free malloc memcpy memmove memset printf realloc snprintf write".split()
)
"""Any library or its host may need these, so none exports a function of such a name."""

NO_INLINE = "no_inline"
"""Upstream's mark of a function that must stay one."""

WRITES_ALL = "rt.writes_all"
"""Marks a store whose loops write every element, so that no other thread may be writing one."""

PARALLEL = "rt.parallel"
"""Marks a loop that was written as a parallel one."""

COUNTED = "rt.counted"
"""Marks the allocation of a tensor's buffer."""

C_VARIABLE = "rt.c_variable"
"""Marks an external global that the C library may define, such as `stderr`."""

BOUND = "rt.bound"
"""Marks a constant that is an array of the user's, and so has only one layout."""

WAS_TENSOR = "rt.tensor"
"""Marks an argument or a result that the user's text has as a tensor."""


def mangled(prefix: str, name: str) -> str:
    """A user's name as a symbol that llvmlite and every linker leave as it is."""
    is_plain = re.fullmatch(r"[\w.]+", name, re.ASCII) and not name.startswith(".")
    return prefix + (name if is_plain else f".{name.encode(errors='surrogatepass').hex()}")


def unique_name(name: str, suffix: str, taken: set[str]) -> str:
    """`name`, with `suffix` as often as it takes to be new. It joins those that are `taken`."""
    while name in taken:
        name += suffix
    taken.add(name)
    return name


def numbered_names(stem: str, taken: Container[str]) -> Iterator[str]:
    return (name for n in count() if (name := f"{stem}.{n}") not in taken)
