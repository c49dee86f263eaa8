"""The report of a file: which convention and target each of its functions has."""

import re
from dataclasses import replace

from xdsl.dialects.builtin import FunctionType, IntegerAttr
from xdsl.ir import Operation

from rt_types.abi import attributes
from rt_types.abi.conventions import UNROLLED, Convention
from rt_types.abi.interface import Interface, declared_summary, imports_of
from rt_types.abi.report import SCHEMA_VERSION, Report, Reporter, leaves_of, or_error
from rt_types.abi.summaries import Summary
from rt_types.abi.targets import find_target
from rt_types.abi.values import storage_of
from rt_types.dialects.func import (
    argument_attributes,
    argument_names,
    result_attributes,
    signature_of,
)
from rt_types.dialects.rt.constraints import constrained_signature
from rt_types.dialects.syntax.scanner import Header
from rt_types.dialects.syntax.signatures import read_headers, require_headers
from rt_types.types.printer import mlir_text

_KERNEL_MARKS = ("gpu.kernel", "nvvm.kernel", "rocdl.kernel")
_BY_VALUE = ("llvm.byval", "llvm.byref")
# What in a function's or a module's attributes names its GPU. The default is NVIDIA's.
_GPUS = {
    "nvptx64": r"nvvm\.|ptx_kernel|nvptx64",
    "amdgcn": r'rocdl\.|amdgpu_kernel|amdgcn|"hip:',
    "spirv64": r"#(spirv|xevm)\.target|spir_kernel",
}
_NAMING_A_GPU = ("CConv", "targets", "llvm.target_triple", "ttg.target")


def report_of(interface: Interface) -> Report:
    """Each function has a convention and a target. The report's are those that they share, if any."""
    headers = (
        read_headers(interface.text) if interface.is_built else require_headers(interface.text)
    )
    compiled = [header.function for header in headers if header.function and header.is_compiled]
    target = attributes.stated_target(compiled, interface.target, interface.index_bits)
    host = Reporter(
        interface.chosen or UNROLLED, target, interface.convert, interface.results_to_outs
    )
    imports = imports_of(interface.text, headers)
    reports = [_of_function(h, interface, host, h.name in imports) for h in headers]
    stated = {key: {r[key] for r in reports if key in r} for key in host.options}
    report = {"schema_version": SCHEMA_VERSION} | host.options
    report |= {key: values.pop() for key, values in stated.items() if len(values) == 1}
    report |= {"prefix": interface.prefix, "is_checked": interface.checked, "functions": reports}
    listed = [
        {"symbol": interface.prefix + each.name} | each._asdict() for each in interface.globals
    ]
    return report | ({"globals": listed} if listed or interface.is_built else {})


def has_memrefs(report: Report) -> bool:
    """Whether a body could show more than the report says: whose a result is, or what is const."""
    return any(
        "ownership" in leaf or ("trailing_slots" in function and leaf.get("is_written"))
        for function in report["functions"]
        if function.get("has_body") and function["is_public"] and "error" not in function
        for leaf in leaves_of([*function["arguments"], *function["results"]])
    )


def _of_function(header: Header, interface: Interface, host: Reporter, is_import: bool) -> Report:
    given, triple, index_bits = interface.chosen, interface.target, interface.index_bits
    place = interface.text.name if interface.is_built else header.place
    report: Report = {"name": "::".join([*header.scope, header.name]), "place": place}
    report |= {"op": header.kind, "scope": header.scope}
    if (function := header.function) is None:
        return report | {"error": str(header.error)}
    signature, is_kernel = signature_of(function), _is_kernel(function)
    is_on_gpu = is_kernel or header.kind == "gpu.func" or header.container == "gpu.module"
    if header.kind == "llvm.func":  # Its signature is lowered already.
        function.attributes.pop("llvm.emit_c_interface", None)
        convention = UNROLLED
    else:
        wanted = None if is_on_gpu and not (given and given.serves_kernels) else given
        convention = attributes.conventions_of(function, wanted)[0]
    is_ours = header.is_compiled and not is_import
    report |= {
        "symbol": interface.prefix * is_ours + convention.symbol(header.name),
        "is_public": attributes.is_exported(function),
        "has_body": header.has_body or interface.is_built,
        "is_import": is_import,
        "is_kernel": is_kernel,
        "signature": mlir_text(signature),
        "convention": convention.name,
    }

    def call() -> Report:
        target = host.target
        if is_on_gpu:
            bits = attributes.host_target([function], index_bits).index_bits
            target = find_target(triple if triple and target.is_gpu else _gpu_of(function), bits)
        elif not header.is_compiled:
            target = attributes.stated_target([function], triple, index_bits)
        outs = host.results_to_outs and convention.allows_outs
        reporter = replace(host, convention=convention, target=target, results_to_outs=outs)
        is_variadic = header.kind == "llvm.func" and "func.varargs" in function.attributes
        passed, alignments = _parameters(function, reporter) if is_kernel else (None, {})
        attributes.check_call(
            function, ["CConv", *_BY_VALUE] * is_kernel + ["func.varargs"] * is_variadic
        )
        passed, names = passed or constrained_signature(function), argument_names(function)
        found = reporter.options | reporter.of_call(signature, passed, names, is_kernel, alignments)
        _add_extensions(found, function)
        if header.is_compiled:
            summary = interface.summaries.get(header.name) if is_ours else None
            _add_ownership(found, summary or declared_summary(function, interface), convention)
        return found | ({"is_variadic": True} if is_variadic else {})

    return report | or_error(call)


def _add_ownership(call: Report, summary: Summary, convention: Convention) -> None:
    """Tell whose each memref result is, and under `status` which such arguments are written."""
    arguments, results = (
        [leaf for value in call[role] for leaf in value.get("members", [value])]
        for role in ("arguments", "results")
    )
    names = [argument["name"] for argument in leaves_of(call["arguments"])]
    for i, argument in enumerate(arguments):
        if "memref<" in argument["abi_type"] and convention.returns_status:
            argument["is_written"] = i in summary.written
    for result, owner in zip(results, summary.results, strict=False):
        if "memref<" in result["abi_type"]:
            result["ownership"], views = owner.under(convention)
            result["views"] = [names[root] if isinstance(root, int) else root for root in views]


def _add_extensions(call: Report, function: Operation) -> None:
    signature = signature_of(function)
    for values, types, stated in (
        (call["arguments"], signature.inputs, argument_attributes),
        (call["results"], signature.outputs, result_attributes),
    ):
        for i, value in enumerate(values[: len(types)]):  # Out-parameters come after those.
            for name in stated(function, i).keys() & attributes.EXTENSIONS:
                value["extension"] = name.removeprefix("llvm.")


def _is_kernel(function: Operation) -> bool:
    is_marked = any(function.get_attr_or_prop(mark) for mark in _KERNEL_MARKS)
    return is_marked or "_kernel" in str(function.attributes.get("CConv"))


def _gpu_of(op: Operation | None) -> str:
    while op is not None:
        text = " ".join([*op.attributes, *(str(op.attributes.get(key)) for key in _NAMING_A_GPU)])
        found = {m.start(): gpu for gpu, mark in _GPUS.items() if (m := re.search(mark, text))}
        if found:
            return found[min(found)]
        op = op.parent_op()
    return "nvptx64"


def _parameters(kernel: Operation, reporter: Reporter) -> tuple[FunctionType, dict[int, int]]:
    """A pointer that is marked `byval` or `byref` stands for a value in the parameter buffer."""
    signature, alignments = constrained_signature(kernel), {}
    inputs = list(signature.inputs)
    for i in range(len(inputs)):
        marks = argument_attributes(kernel, i)
        for mark in filter(marks.__contains__, _BY_VALUE):
            inputs[i], align = marks[mark], marks.get("llvm.align")
            if isinstance(align, IntegerAttr):
                least = storage_of(inputs[i], reporter.target).align_bytes if "byval" in mark else 1
                alignments[i] = max(align.value.data, least)
    return FunctionType.from_lists(inputs, signature.outputs.data), alignments
