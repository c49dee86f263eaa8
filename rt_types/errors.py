"""The exceptions. A message gives the place or the argument's name, both sides and a remedy."""


class Error(Exception):
    """The base of every exception that rt-types raises."""


class ParseError(Error, ValueError):
    """Text cannot be read, is malformed, or fails verification."""


class AbiError(Error, ValueError):
    """A type has no ABI under the convention and target that were asked for."""


class CompileError(Error, RuntimeError):
    """A well-formed module cannot be turned into native code."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument has the wrong type or value. The kernel has not run."""


class KernelError(Error, RuntimeError):
    """A kernel failed while it ran. It can be called again."""


class NoSuchFunctionError(Error, KeyError):
    """A module has no public function of some name."""

    def __str__(self) -> str:
        """A `KeyError` would quote the message, as if it were the key."""
        return Error.__str__(self)


class PickleError(Error, TypeError):
    """A module cannot be pickled, because one of its handlers cannot."""


class ExportError(Error, BufferError):
    """An array cannot be exported through DLPack as the consumer asks."""


class ConversionError(AbiError, ParseError, CompileError):
    """A type of another dialect has no conversion, or one that fails."""


def cannot_compile(place: str, op_name: str, reason: str, remedy: str = "") -> CompileError:
    note = f"\nnote: {remedy}" if remedy else ""
    return CompileError(f"{place}: cannot compile '{op_name}': {reason}{note}")
