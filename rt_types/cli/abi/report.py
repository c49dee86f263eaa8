"""The ABI report as plain data. `--json` prints it as it is, and the tables are made from it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, TypeAlias

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute

from rt_types.abi.attributes import check_call, conventions_of, is_exported, stated_target
from rt_types.abi.calculator import argument_abi, function_abi, result_abi
from rt_types.abi.conventions import UNROLLED, Convention, chosen_convention
from rt_types.abi.non_strided import NonStrided
from rt_types.abi.records import ArgumentAbi, Field, ResultAbi, holes
from rt_types.abi.targets import Target, find_target
from rt_types.abi.values import as_memref, on_memrefs
from rt_types.abi.xla import xla_signature
from rt_types.dialects.func import argument_names, signature_of
from rt_types.dialects.rt.constraints import constrained_signature
from rt_types.dialects.syntax.signatures import Header, require_headers
from rt_types.dialects.syntax.text import Text
from rt_types.errors import AbiError
from rt_types.types import parse_type

SCHEMA_VERSION = 1

Report: TypeAlias = dict[str, Any]


def has_errors(report: Report) -> bool:
    return any("error" in function for function in report.get("functions", ()))


def report_of_text(
    text: str, convention: str | None, triple: str | None, index_bits: int, results_to_outs: bool
) -> Report:
    """The report of a type or a signature. Raises `AbiError` if there is nothing to report."""
    target = find_target(triple, index_bits)
    chosen = chosen_convention(convention, results_to_outs) or UNROLLED
    reporter = _Reporter(chosen, target, results_to_outs)
    return reporter.head | reporter.of_type(parse_type(text))


def report_of_file(
    text: Text, convention: str | None, triple: str | None, index_bits: int, results_to_outs: bool
) -> Report:
    """Each function has a convention of its own. The report's is the one that they share, if any."""
    headers = require_headers(text)
    functions = [header.function for header in headers if header.function]
    target = stated_target(functions, triple, index_bits)
    given = chosen_convention(convention, results_to_outs)
    default, chosen = given or UNROLLED, {f: conventions_of(f, given)[0] for f in functions}
    shared = next(iter(chosen.values())) if len(set(chosen.values())) == 1 else default
    reporters = {c: _Reporter(c, target, results_to_outs) for c in {shared, *chosen.values()}}
    reports = [reporters[chosen[h.function] if h.function else shared].of(h) for h in headers]
    return reporters[shared].head | {"functions": reports}


class _Reporter:
    def __init__(self, convention: Convention, target: Target, results_to_outs: bool) -> None:
        self._results_to_outs = results_to_outs
        self._target = target
        self._rules = convention
        self._options: Report = {
            "convention": convention.name,
            "target": target.triple,
            "index_bits": target.index_bits,
        }
        self.head = {"schema_version": SCHEMA_VERSION, **self._options}

    def of_type(self, type: Attribute) -> Report:
        if isinstance(type, FunctionType):
            names = [f"arg{i}" for i in range(len(type.inputs))]
            return {"functions": [self._call(type, type, names)]}
        argument = _argument(type, argument_abi(as_memref(type), **self._options), 0, self._target)
        result = _or_error(
            lambda: _result(type, result_abi(as_memref(type), **self._options), self._target)
        )
        return {"type": str(type), "argument": argument, "result": result}

    def of(self, header: Header) -> Report:
        report: Report = {"name": header.name, "place": header.place}
        if (function := header.function) is None:
            return report | {"error": str(header.error)}
        signature = signature_of(function)
        report |= {
            "symbol": self._rules.symbol(header.name),
            "is_public": is_exported(function),
            "signature": str(signature),
            "convention": self._options["convention"],
        }

        def call() -> Report:
            check_call(function)
            return self._call(signature, constrained_signature(function), argument_names(function))

        return report | _or_error(call)

    def _call(
        self, signature: FunctionType, laid_out: FunctionType, names: Sequence[str]
    ) -> Report:
        inputs, outputs = signature.inputs.data, signature.outputs.data
        lowered = on_memrefs(laid_out)
        if self._results_to_outs:
            xla_signature(laid_out, results_to_outs=True)
            names = [*names, *(f"out{i}" for i in range(len(outputs)))]
            inputs, outputs = inputs + outputs, ()
            lowered = FunctionType.from_lists([*lowered.inputs, *lowered.outputs], [])
        abi = function_abi(lowered, **self._options)
        arguments, first_slot = [], len(abi.leading_slots)
        for name, type, argument in zip(names, inputs, abi.arguments, strict=True):
            arguments.append({"name": name} | _argument(type, argument, first_slot, self._target))
            first_slot += argument.num_slots
        used = [
            (result.offset_bytes + field.offset_bytes, field.size_bytes)
            for result in abi.results
            for field in result.fields
        ]
        return {
            "signature": str(signature),
            "num_slots": abi.num_slots,
            "leading_slots": [{"index": i} | asdict(s) for i, s in enumerate(abi.leading_slots)],
            "arguments": arguments,
            "results": [
                _result(*pair, self._target) for pair in zip(outputs, abi.results, strict=True)
            ],
            "result_size_bytes": abi.result_size_bytes,
            "result_align_bytes": abi.result_align_bytes,
            "result_padding": _padding(used, abi.result_size_bytes),
        }


def _or_error(query: Callable[[], Report]) -> Report:
    try:
        return query()
    except AbiError as error:
        return {"error": str(error)}


def _types(given: Attribute, lowered: Attribute, target: Target) -> Report:
    report: Report = {"type": str(given), "abi_type": str(lowered)}
    if memref := NonStrided.of(lowered, target):
        report["layout"] = {
            "text": memref.layout_text,
            "has_strides": False,
            "element_size_in_bits": memref.slot_bits,
            "storage_bytes": memref.static_bytes,
        }
    return report


def _argument(type: Attribute, abi: ArgumentAbi, first_slot: int, target: Target) -> Report:
    return _types(type, abi.type, target) | {
        "num_slots": abi.num_slots,
        "slots": [{"index": i} | asdict(slot) for i, slot in enumerate(abi.slots, first_slot)],
        **_fields(abi.fields, abi.descriptor_size_bytes),
        "descriptor_size_bytes": abi.descriptor_size_bytes,
    }


def _result(type: Attribute, abi: ResultAbi, target: Target) -> Report:
    return _types(type, abi.type, target) | {
        "offset_bytes": abi.offset_bytes,
        "size_bytes": abi.size_bytes,
        "align_bytes": abi.align_bytes,
        **_fields(abi.fields, abi.size_bytes),
    }


def _fields(fields: Sequence[Field], size_bytes: int) -> Report:
    used = [(field.offset_bytes, field.size_bytes) for field in fields]
    return {"fields": list(map(asdict, fields)), "padding": _padding(used, size_bytes)}


def _padding(used: Sequence[tuple[int, int]], size_bytes: int) -> list[Report]:
    return [{"offset_bytes": start, "size_bytes": size} for start, size in holes(used, size_bytes)]
