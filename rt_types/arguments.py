"""Turns the exception that a wrongly typed argument causes into an `ArgumentError`."""

import inspect
import operator
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import wraps
from itertools import islice
from numbers import Integral
from types import UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

from rt_types.errors import ArgumentError, Error

_P = ParamSpec("_P")
_R = TypeVar("_R")

_CONVERSIONS: dict[object, Callable[[Any], object]] = {bool: bool, int: operator.index}
_MAX_INSPECTED_ITEMS = 1024
_MAX_THREADS = 1 << 16


def shown(value: object) -> str:
    """A short `repr` of any value."""
    try:
        return reprlib.repr(value)
    except ValueError:  # Python does not print an int of thousands of digits.
        return "a huge number"


def thread_count(threads: object) -> int:
    """The most threads that a caller allows, or 0 for no limit."""
    if threads is None:
        return 0
    if not isinstance(threads, Integral) or isinstance(threads, bool) or int(threads) <= 0:
        raise ArgumentError(f"threads is a positive int or None, not {shown(threads)}")
    return min(int(threads), _MAX_THREADS)


def diagnosed(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """If `function` fails with a builtin exception, name the arguments of a wrong type.

    Nothing is checked before a failure, so whatever the function can use is accepted.
    """

    @wraps(function)
    def call(*positional: _P.args, **keywords: _P.kwargs) -> _R:
        try:
            return function(*positional, **keywords)
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            if isinstance(error, Error) or not (errors := _errors(function, positional, keywords)):
                raise
            raise ArgumentError(f"{function.__qualname__}: {'; '.join(errors)}") from error

    return call


def _errors(
    function: Callable[..., object], positional: Iterable[object], keywords: Mapping[str, object]
) -> list[str]:
    try:
        given = inspect.signature(function).bind(*positional, **keywords).arguments
    except TypeError as error:
        return [str(error)]
    hints = get_type_hints(function)
    return [
        f"argument '{name}' must be {_text_of(hints[name])}, got {shown(value)}"
        for name, value in given.items()
        if name in hints and not _conforms(value, hints[name])
    ]


def _text_of(hint: object) -> str:
    return re.sub(r"\b(\w+\.)+", "", inspect.formatannotation(hint))


def _conforms(value: Any, hint: Any) -> bool:
    kind, parameters = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_conforms(value, member) for member in parameters)
    if kind is Literal:
        return isinstance(value, str) and value in parameters
    if kind is Any or not isinstance(kind, type):
        return True
    try:
        if kind in _CONVERSIONS:
            _CONVERSIONS[kind](value)
            return True
        if not isinstance(value, kind):
            return False
        if kind is tuple and isinstance(value, tuple) and ... not in parameters:
            return len(value) == len(parameters) and all(map(_conforms, value, parameters))
        if parameters and isinstance(value, Collection):
            items = islice(value, _MAX_INSPECTED_ITEMS)
            return all(_conforms(item, parameters[0]) for item in items)
    except (RuntimeError, TypeError, ValueError):
        return False
    return True
