"""Tells how an MLIR function is called, and then calls it.

The names load on first use, so that a type or ABI query never loads LLVM.
"""

from typing import TYPE_CHECKING

from rt_types.lazy import lazy_names

if TYPE_CHECKING:
    from rt_types import abi as abi
    from rt_types import dialects as dialects
    from rt_types import layout as layout
    from rt_types import types as types
    from rt_types.abi import argument_abi, function_abi, result_abi
    from rt_types.compiler.interfaces import bindings
    from rt_types.errors import (
        AbiError,
        ArgumentError,
        CompileError,
        Error,
        KernelError,
        ParseError,
    )
    from rt_types.frameworks.bridges import as_jax, as_torch
    from rt_types.frameworks.jax.jit import jit
    from rt_types.layout import Layout, Shape, Tile, parse_shape
    from rt_types.lowering.pipeline import parse_passes
    from rt_types.runtime.buffers import Buffer, as_dlpack
    from rt_types.runtime.building import build
    from rt_types.runtime.loading import load
    from rt_types.runtime.module import Module, compile
    from rt_types.runtime.relayout import relayout
    from rt_types.types import format_type, parse_type

__all__ = [
    "AbiError",
    "ArgumentError",
    "Buffer",
    "CompileError",
    "Error",
    "KernelError",
    "Layout",
    "Module",
    "ParseError",
    "Shape",
    "Tile",
    "argument_abi",
    "as_dlpack",
    "as_jax",
    "as_torch",
    "bindings",
    "build",
    "compile",
    "format_type",
    "function_abi",
    "jit",
    "load",
    "parse_passes",
    "parse_shape",
    "parse_type",
    "relayout",
    "result_abi",
]

_HOMES = {
    "abi": "abi argument_abi function_abi result_abi",
    "compiler.interfaces": "bindings",
    "dialects": "dialects",
    "errors": "AbiError ArgumentError CompileError Error KernelError ParseError",
    "frameworks.bridges": "as_jax as_torch",
    "frameworks.jax.jit": "jit",
    "layout": "layout Layout Shape Tile parse_shape",
    "lowering.pipeline": "parse_passes",
    "runtime.buffers": "Buffer as_dlpack",
    "runtime.building": "build",
    "runtime.loading": "load",
    "runtime.module": "Module compile",
    "runtime.relayout": "relayout",
    "types": "types format_type parse_type",
}

if not TYPE_CHECKING:  # To a type checker, a module's __getattr__ makes every misspelling valid.
    __getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*__all__, "abi", "dialects", "layout", "types"]
