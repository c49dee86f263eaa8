"""Whole programs: the functions that some roots reach, as one module of LLVM IR."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

from rt_types.abi.native_types import Type
from rt_types.native.dsl.builder import (
    Builder,
    Operand,
    declaration_of,
    extension,
    ir_type,
    signature_of,
)
from rt_types.native.dsl.declarations import Config, Function, attributes_of, kind_of, symbol_of
from rt_types.native.dsl.statements import Body, TranslationError, expand
from rt_types.native.ir_text import ModuleText


def translate(
    roots: Iterable[Function], config: Config, imports: Collection[str] = ()
) -> ModuleText:
    """The roots and all that they reach. A function whose symbol is in `imports` is only declared.

    Linking keeps the roots, and of the rest only what the other module lacks.
    """
    text, owners = ModuleText(), dict[str, Function]()
    pending = list(roots)
    kept = set(pending)
    for function in pending:
        name = symbol_of(function)
        if name in owners:
            if owners[name] is not function and kind_of(function) != "extern":
                raise TranslationError(
                    f"{_place(function)}: the symbol {name} is taken by {_place(owners[name])}"
                )
            continue
        if kind_of(function) == "extern" or name in imports:
            text.declarations[name] = declaration_of(function, config.target)
            continue
        owners[name] = function
        part, named = _translated(function, config, function in kept)
        text.include(part)
        pending += named
    return text


def instantiate(
    macro: Function, name: str, types: Sequence[Type], config: Config, traits: str, *known: object
) -> ModuleText:
    """A macro as a function whose result has the type of its first parameter.

    The compile-time arguments in `known` come before those parameters.
    """
    text, parameters = ModuleText(), list(map(ir_type, types))
    with text.function(name, parameters[0], parameters, "external", traits) as f:
        b = Builder(f, config)
        result = expand(b, macro, *known, *map(Operand, types, f.parameters))
        f.do(f"ret {b.coerce(result, types[0]).ir}")
    return text


def _place(function: Function) -> str:
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"


@cache
def _translated(
    function: Function, config: Config, is_root: bool
) -> tuple[ModuleText, tuple[Function, ...]]:
    """One function with its constants and globals, and the functions that it names."""
    try:
        parameters, result, _ = signature_of(function, config.target)
    except TypeError as error:
        raise TranslationError(f"{_place(function)}: {error}") from error
    text, attributes = ModuleText(), attributes_of(function)
    promise = "noalias " * ("noalias" in attributes) + extension(result, config.target)
    with text.function(
        symbol_of(function),
        promise + ir_type(result),
        [ir_type(parameter) for parameter in parameters],
        "weak_odr" if is_root else "linkonce_odr",
        " ".join(name for name in attributes if name != "noalias"),
    ) as f:
        b, arguments = Builder(f, config), map(Operand, parameters, f.parameters)
        Body(b, function, result).run(
            dict(zip(function.__code__.co_varnames, arguments, strict=False))
        )
    return text, tuple(b.functions)
