"""The base class of the passes that depend on the target."""

from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.passes import ModulePass

from rt_types.abi.attributes import functions_in, host_target
from rt_types.abi.targets import DEFAULT_INDEX_BITS, Target, find_target
from rt_types.dialects.common.places import place
from rt_types.errors import AbiError, cannot_compile


@dataclass(frozen=True)
class TargetPass(ModulePass):
    target: str = "host"
    index_bits: int = DEFAULT_INDEX_BITS

    def machine_for(self, module: Operation) -> Target:
        """Without the option, the index has the width that the module states."""
        if self.index_bits is DEFAULT_INDEX_BITS:
            return find_target(self.target, host_target(functions_in(module)).index_bits)
        return find_target(self.target, self.index_bits)


class blaming:
    """Turns an `AbiError` into a `CompileError` at the location of `op`.

    It is entered for each op, and a class takes a quarter of the time of a generator.
    """

    def __init__(self, op: Operation) -> None:
        self._op = op

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, AbiError):
            raise cannot_compile(place(self._op), self._op.name, str(error)) from None
