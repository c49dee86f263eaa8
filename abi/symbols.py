"""The symbol that a function has under each convention. A linker needs no more of the ABI."""

C_INTERFACE_PREFIX = "_mlir_ciface_"

_PREFIXES = {"c-interface": C_INTERFACE_PREFIX}


def symbol_of(name: str, convention: str) -> str:
    return _PREFIXES.get(convention, "") + name
