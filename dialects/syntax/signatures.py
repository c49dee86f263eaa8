"""Reading only the signatures of a file, whatever dialects its bodies are in."""

import re
from dataclasses import replace

from xdsl.dialects.builtin import FunctionType, ModuleOp

from rt_types.dialects.common.places import place
from rt_types.dialects.func import is_public, signature_of
from rt_types.dialects.rt.conversion import convert_signature
from rt_types.dialects.rt.outputs import result_types, setters_in
from rt_types.dialects.syntax.scanner import Header, Scanner
from rt_types.dialects.syntax.source import read_module
from rt_types.dialects.syntax.text import Text
from rt_types.errors import ConversionError, ParseError
from rt_types.types import KernelContextType
from rt_types.types.conversions import Converter

_SET_OUTPUT = r'rt\.set_output(\s*%|"\s*\()'


def read_headers(text: Text) -> list[Header]:
    """Each function of the text as its callers see it, in order, of any dialect and in any module."""
    scanner = Scanner(text)
    with scanner.reading():
        scanner.scan()
    for header in scanner.headers:
        if header.function is not None and header.name in scanner.exported:
            header.function.properties.pop("sym_visibility", None)
    sets_outputs = "rt.set_output" in text.content and re.search(_SET_OUTPUT, text.content)
    return _with_outputs(scanner.headers, text) if sets_outputs else scanner.headers


def _with_outputs(headers: list[Header], text: Text) -> list[Header]:
    """Only the bodies tell which results `rt.set_output` gives."""
    try:
        whole = read_module(text, keeps_unknown=True)
        modules = [op for op in whole.walk() if isinstance(op, ModuleOp)]
        setters = {place(f): found for m in modules for f, found in setters_in(m).items()}
    except ParseError as error:
        return [replace(h, function=None, error=error) if _may_set(h) else h for h in headers]

    def completed(header: Header) -> Header:
        function = header.function
        if function is None or header.place not in setters or not is_public(function):
            return header
        try:
            outputs = result_types(function, setters[header.place])
        except ParseError as error:
            return replace(header, function=None, error=error)
        inputs = signature_of(function).inputs.data
        function.properties["function_type"] = FunctionType.from_lists(inputs, outputs)
        return header

    return list(map(completed, headers))


def _may_set(header: Header) -> bool:
    if header.function is None or not header.has_body:
        return False
    signature = signature_of(header.function)
    return KernelContextType() in signature.inputs.data and not signature.outputs


def require_headers(text: Text, convert: Converter | None = None) -> list[Header]:
    """All of them as they are written; or with `convert`, the compiled ones with their new types."""
    headers = [header for header in read_headers(text) if not convert or header.is_compiled]
    if not headers:
        read_module(text)  # If it is not MLIR at all, this tells where.
        raise ParseError(f"{text.name} has no func.func\nnote: give a file of MLIR functions")
    return [_converted(header, convert) for header in headers] if convert else headers


def _converted(header: Header, convert: Converter) -> Header:
    try:
        if header.function:
            convert_signature(header.function, convert)
    except ConversionError as error:
        return replace(header, function=None, error=ConversionError(f"{header.place}: {error}"))
    return header
