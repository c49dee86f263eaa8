"""What the passes that depend on the ABI share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.passes import ModulePass

from rt_types.abi.targets import Target, find_target
from rt_types.dialects.places import place
from rt_types.errors import AbiError, CompileError


@dataclass(frozen=True)
class TargetPass(ModulePass):
    target: str = "host"
    index_bits: int = 64

    @property
    def machine(self) -> Target:
        return find_target(self.target, self.index_bits)


@contextmanager
def blaming(op: Operation) -> Iterator[None]:
    """Give the place of `op` to a type that turns out to have no ABI."""
    try:
        yield
    except AbiError as error:
        raise CompileError(f"{place(op)}: cannot compile '{op.name}': {error}") from None
