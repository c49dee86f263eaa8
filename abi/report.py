"""The ABI report as plain data. It is what `--json` prints, and what tables and `diff` read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeAlias

from xdsl.dialects.builtin import FunctionType, TupleType
from xdsl.ir import Attribute

from rt_types.abi import calculator
from rt_types.abi.conventions import UNROLLED, Convention, chosen_convention
from rt_types.abi.non_strided import NonStrided
from rt_types.abi.records import ArgumentAbi, Field, ResultAbi, Slot, holes
from rt_types.abi.targets import Target, find_target
from rt_types.abi.values import as_memref
from rt_types.errors import AbiError
from rt_types.types.conversions import Converter
from rt_types.types.parser import as_type
from rt_types.types.printer import mlir_text

SCHEMA_VERSION = 1

Report: TypeAlias = dict[str, Any]


def has_errors(report: Report) -> bool:
    return any("error" in function for function in report.get("functions", ()))


def report_of_text(
    text: str,
    convention: str | None,
    triple: str | None,
    index_bits: int,
    results_to_outs: bool,
    convert: Converter,
) -> Report:
    """The report of a type or a signature. Raises `AbiError` if there is nothing to report."""
    target = find_target(triple, index_bits)
    chosen = chosen_convention(convention, results_to_outs) or UNROLLED
    reporter = Reporter(chosen, target, convert, results_to_outs)
    return {"schema_version": SCHEMA_VERSION} | reporter.options | reporter.of_type(as_type(text))


@dataclass(frozen=True)
class Reporter:
    convention: Convention
    target: Target
    convert: Converter
    results_to_outs: bool = False

    @property
    def options(self) -> Report:
        target, bits = self.target.triple, self.target.index_bits
        return {"convention": self.convention.name, "target": target, "index_bits": bits}

    def of_type(self, type: Attribute) -> Report:
        if isinstance(type, FunctionType):
            names = [f"arg{i}" for i in range(len(type.inputs))]
            return {"functions": [self.of_call(type, type, names)]}
        lowered = self.convention, self._lowered(type), self.target
        argument = self._argument(replace(calculator.argument_under(*lowered), type=type), 0)
        result = or_error(
            lambda: self._result(replace(calculator.result_under(*lowered), type=type))
        )
        return {"type": mlir_text(type), "argument": argument, "result": result}

    def of_call(
        self,
        written: FunctionType,
        passed: FunctionType,
        names: Sequence[str],
        is_kernel: bool | None = None,
        alignments: Mapping[int, int] = {},
    ) -> Report:
        """`passed` is `written` with what attributes say of its types."""
        signature, lowered = mlir_text(written), calculator.each_type(self._lowered, passed)
        if self.results_to_outs:
            calculator.abi_under(self.convention, lowered, self.target)
            names = [*names, *(f"out{i}" for i in range(len(written.outputs)))]
            written, lowered = (
                FunctionType.from_lists([*each.inputs, *each.outputs], [])
                for each in (written, lowered)
            )
        abi = calculator.abi_under(self.convention, lowered, self.target)
        abi, kernel = calculator.as_written(abi, written), {}
        if calculator.is_kernel(abi, self.target) if is_kernel is None else is_kernel:
            abi = calculator.with_offsets(abi, alignments)
            ends = ((slot.offset_bytes or 0) + slot.size_bytes for slot in abi.slots)
            kernel = {"parameter_size_bytes": max(ends, default=0)}
        arguments, last = self._arguments(abi.arguments, len(abi.leading_slots)), abi.trailing_slots
        used = [
            (result.offset_bytes + field.offset_bytes, field.size_bytes)
            for result in abi.results
            for field in result.fields
        ]
        return {
            "signature": signature,
            "num_slots": abi.num_slots,
            **kernel,
            "leading_slots": _slots(abi.leading_slots, 0),
            **({"trailing_slots": _slots(last, abi.num_slots - len(last))} if last else {}),
            "arguments": [{"name": name} | a for name, a in zip(names, arguments, strict=True)],
            "results": list(map(self._result, abi.results)),
            "result_size_bytes": abi.result_size_bytes,
            "result_align_bytes": abi.result_align_bytes,
            "result_padding": _padding(used, abi.result_size_bytes),
        }

    def _lowered(self, type: Attribute) -> Attribute:
        return as_memref(self.convert(type))

    def _types(self, abi: ArgumentAbi | ResultAbi) -> Report:
        report: Report = {"type": mlir_text(abi.type), "abi_type": mlir_text(abi.abi_type)}
        if memref := NonStrided.of(abi.abi_type, self.target):
            report["layout"] = {
                "text": memref.layout_text,
                "has_strides": False,
                "element_size_in_bits": memref.slot_bits,
                "storage_bytes": memref.static_bytes,
            }
        return report

    def _arguments(self, arguments: Iterable[ArgumentAbi], first_slot: int) -> list[Report]:
        reports = []
        for argument in arguments:
            reports.append(self._argument(argument, first_slot))
            first_slot += argument.num_slots
        return reports

    def _argument(self, abi: ArgumentAbi, first_slot: int) -> Report:
        return self._types(abi) | {
            "num_slots": abi.num_slots,
            "slots": _slots(abi.slots, first_slot),
            **_fields(abi.fields, abi.descriptor_size_bytes),
            "descriptor_size_bytes": abi.descriptor_size_bytes,
            **_members(abi, self._arguments(abi.members, first_slot)),
        }

    def _result(self, abi: ResultAbi) -> Report:
        return self._types(abi) | {
            "offset_bytes": abi.offset_bytes,
            "size_bytes": abi.size_bytes,
            "align_bytes": abi.align_bytes,
            **_fields(abi.fields, abi.size_bytes),
            **_members(abi, list(map(self._result, abi.members))),
        }


def describe_ownership(position: int, kind: str, views: Sequence[str]) -> str:
    meanings = {
        "fresh": "is fresh: free its allocated pointer",
        "argument": f"views the argument {' or '.join(views)}: do not free it",
        "global": f"views the global {' or '.join(views)}: do not free it",
        "any": "may be fresh, or share its memory with an argument, a global or another result",
    }
    return f"Result {position} {meanings[kind]}."


def or_error(query: Callable[[], Report]) -> Report:
    try:
        return query()
    except AbiError as error:
        return {"error": str(error)}


def leaves_of(values: Iterable[Report]) -> list[Report]:
    """The arguments or results, with each tuple replaced by its members."""
    return [
        {"name": f"{value['name']}[{i}]"} | leaf if "name" in value else leaf
        for value in values
        for i, leaf in enumerate(value.get("members", [value]))
    ]


def _members(abi: ArgumentAbi | ResultAbi, reports: list[Report]) -> Report:
    return {"members": reports} if isinstance(abi.abi_type, TupleType) else {}


def _slots(slots: Sequence[Slot], first: int) -> list[Report]:
    known = ({key: v for key, v in asdict(slot).items() if v is not None} for slot in slots)
    return [{"index": i} | slot for i, slot in enumerate(known, first)]


def _fields(fields: Sequence[Field], size_bytes: int) -> Report:
    used = [(field.offset_bytes, field.size_bytes) for field in fields]
    return {"fields": list(map(asdict, fields)), "padding": _padding(used, size_bytes)}


def _padding(used: Sequence[tuple[int, int]], size_bytes: int) -> list[Report]:
    return [{"offset_bytes": start, "size_bytes": size} for start, size in holes(used, size_bytes)]
