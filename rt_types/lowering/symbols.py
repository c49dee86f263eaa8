"""The names in lowered code. Users' names get a prefix, so that they cannot take one of libc's."""

FUNCTION = "kernel."
GLOBAL = "global."
SUPPORT = "rt."

RESERVED_PREFIXES = (FUNCTION, GLOBAL, SUPPORT, "llvm.", "py.")
