"""JAX's functions as native code, and kernels as operations of JAX and PyTorch."""

from importlib import import_module

from rt_types.errors import CompileError


def require(extra: str, user: str) -> None:
    try:
        import_module(extra)
    except ImportError as error:
        raise CompileError(
            f"{user} needs {extra}, which cannot be imported: {error}\n"
            f"note: install the {extra} extra, with pip install 'rt-types[{extra}]'"
        ) from error
