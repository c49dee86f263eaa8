"""`rt-add-exports`: each public function gets the symbols of a convention.

By default those are upstream's two, the plain and the C one. A convention that cannot return an
error prints it and aborts, as upstream's code does. Results are always plain `malloc` memory.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Operation

from rt_types.abi.attributes import check_call, conventions_of
from rt_types.abi.conventions import DEFAULT_SYMBOLS, chosen_convention
from rt_types.abi.handles import C_FUNCTIONS, FREE, IS_CHECKED, check_for_c
from rt_types.dialects.common.verifier import symbols_of
from rt_types.lowering import support
from rt_types.lowering.calls.adapters import adapter_for
from rt_types.lowering.calls.context import PUBLIC_NAME
from rt_types.lowering.calls.export_builder import ExportBuilder
from rt_types.lowering.ir import symbols
from rt_types.lowering.ir.builder import refuse
from rt_types.lowering.ir.editing import definitions
from rt_types.lowering.ir.target_pass import TargetPass, blaming
from rt_types.native.symbols import is_shared


@dataclass(frozen=True)
class AddExports(TargetPass):
    name = "rt-add-exports"

    convention: str | None = None
    results_to_outs: bool = False
    """Whether `rt-results-to-outs` has run, and results go through slots."""
    prefix: str = ""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        chosen = chosen_convention(self.convention or None, self.results_to_outs)
        target, present = self.machine_for(op), symbols_of(op)
        has_tasks = is_shared(present)
        ours = C_FUNCTIONS * has_tasks + (FREE, IS_CHECKED) * bool(chosen and chosen.returns_status)
        taken = {*present, *symbols.ESSENTIAL_LIBC, *(self.prefix + name for name in ours)}
        for kernel in (kernel for kernel in definitions(op) if PUBLIC_NAME in kernel.attributes):
            export = ExportBuilder(kernel, target, has_tasks)
            for convention in conventions_of(kernel, chosen, DEFAULT_SYMBOLS, export.name):
                symbol = self.prefix + convention.symbol(export.name)
                _reserve(symbol, taken, kernel)
                adapter = adapter_for(
                    convention, export.b, export.signature, target, self.results_to_outs
                )
                with blaming(kernel):
                    _check_exportable(export)
                    adapter.export(export, symbol)
            del kernel.attributes[PUBLIC_NAME]
        support.declare_called(op)


def _reserve(symbol: str, taken: set[str], kernel: Operation) -> None:
    if not symbol.isprintable() or "\\" in symbol:
        reason = f"the symbol {symbol!r} has a backslash or a control character"
        raise refuse(kernel, reason, "rename the function, or make it private")
    if symbol in taken or symbol.startswith(symbols.RESERVED_PREFIXES):
        remedy = f"{symbols.GIVE_PREFIX}, or rename the function"
        raise refuse(kernel, f"the symbol {symbol!r} is taken or reserved", remedy)
    taken.add(symbol)


def _check_exportable(export: ExportBuilder) -> None:
    if any(isinstance(type, FunctionType) for type in (*export.inputs, *export.outputs)):
        reason = f"external code has no function value to give @{export.name}"
        raise refuse(export.kernel, reason, "make it private")
    check_for_c(export.signature)
    check_call(export.kernel)
