"""The languages that have bindings."""

from dataclasses import replace
from importlib import import_module

from rt_types.abi.conventions import STATUS
from rt_types.abi.interface import Interface
from rt_types.errors import ArgumentError

LANGUAGES = {"c": "header", "c++": "cpp", "rust": "rust", "python": "python"}
"""The module whose `write` gives each one's text."""


def bindings_of(interface: Interface, language: str) -> str:
    if language not in LANGUAGES:
        raise ArgumentError(
            f"unknown language {language!r}\nnote: choose from {', '.join(LANGUAGES)}"
        )
    if language != "c" and interface.chosen is not STATUS:
        if interface.convention or interface.is_built:
            raise ArgumentError(
                f"the bindings for {language} need the convention 'status', and not "
                f"{repr(interface.convention) if interface.convention else 'the default'}\n"
                "note: build with --convention status, or use the C header"
            )
        interface = replace(interface, convention=STATUS.name)
    text: str = import_module(f"{__package__}.{LANGUAGES[language]}").write(interface)
    return text
