"""`rt.load`: calling a library that others built.

Each function gets a stub that does nothing but call the library, and the stubs are compiled like
any module. So a loaded function has the checks, the ownership and the speed of a compiled one.
"""

import mmap
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from xdsl.dialects.builtin import (
    BoolAttr,
    FunctionType,
    MemRefType,
    ModuleOp,
)
from xdsl.ir import Operation

from rt_types.abi import function_abi
from rt_types.abi.attributes import (
    check_call,
    conventions_of,
    has_local_linkage,
    host_target,
    is_bare,
)
from rt_types.abi.conventions import find_convention
from rt_types.abi.handles import has_handles
from rt_types.abi.targets import DEFAULT_INDEX_BITS, Target, find_target
from rt_types.abi.values import on_memrefs
from rt_types.abi.xla import check_results_to_outs, outs_of
from rt_types.arguments import diagnosed
from rt_types.compiler.facts import Facts, analyze
from rt_types.compiler.plan import CallPlan, Parameter, Uncallable, plan_call
from rt_types.compiler.stubs import add_stub
from rt_types.dialects.func import argument_attributes, argument_names, is_public, signature_of
from rt_types.dialects.rt.constraints import constrained_signature
from rt_types.dialects.syntax.signatures import Header, require_headers
from rt_types.dialects.syntax.source import Source, Text, read_module, read_text
from rt_types.errors import AbiError, CompileError, Error, ParseError
from rt_types.foreign.dynamo import untraced
from rt_types.lowering import support
from rt_types.lowering.analysis.effects import declared_effects
from rt_types.lowering.analysis.work import UNBOUNDED
from rt_types.lowering.calls.sites import READ_ONLY
from rt_types.lowering.ir.symbols import KEEPS_TENSORS, WAS_TENSOR
from rt_types.lowering.tensor.bufferization.boundaries import holds_tensor, mark_signature
from rt_types.runtime.compilation import Compilation, Export, Recipe, pinned, text_of
from rt_types.runtime.functions import build_functions, may_copy
from rt_types.runtime.libraries.opening import Library, LibraryPath, open_libraries
from rt_types.runtime.module import Module
from rt_types.types.tensors import AnyTensorType


@untraced
@diagnosed
def load(
    library: LibraryPath,
    signatures: Source,
    *,
    convention: str | None = None,
    results_to_outs: bool = False,
    index_bits: int = DEFAULT_INDEX_BITS,
    on_mismatch: Literal["copy", "error"] = "copy",
    shared_libs: Iterable[LibraryPath] = (),
) -> Module:
    """The functions of a shared library, which `signatures` declares or defines.

    By default each is called through its `_mlir_ciface_` symbol, or else through its plain one.
    What `signatures` says with `llvm.bareptr` and `dlti.dl_spec` holds, unless an option overrides it.
    An argument counts as written unless it is marked `rt.readonly`, or a body shows that it is not.
    A tensor is its row-major memref, or the one that its `rt.layout` gives, and is never written.
    With `results_to_outs`, under "xla", the caller passes an array for each memref result.
    """
    copies = may_copy(on_mismatch)
    find_convention("unrolled" if convention is None else convention, find_target(None, index_bits))
    check_results_to_outs(convention, results_to_outs)
    text = text_of(signatures) if isinstance(signatures, ModuleOp) else read_text(signatures)
    paths = list(shared_libs) if isinstance(shared_libs, Iterator) else shared_libs
    headers = _wanted(text)
    functions = [function for _, function in headers.values()]
    target = host_target(functions, index_bits)
    is_stated = target.index_bits != index_bits or (not convention and any(map(is_bare, functions)))
    ignores_attributes = is_stated and _ignored_attributes(library)
    target = find_target(None, index_bits) if ignores_attributes else target
    proved = _proved(text, target)
    opened = Library(library, target, headers, open_libraries(paths, target))

    stubs, imports, exports = ModuleOp([]), {}, {}
    plans: dict[str, CallPlan | Uncallable] = {}
    for number, (name, (header, function)) in enumerate(headers.items()):
        conventions = conventions_of(function, convention, ["unrolled"])
        if convention is None:  # A library that has the C symbol was not built with bare pointers.
            conventions = ["c-interface", *(["unrolled"] if ignores_attributes else conventions)]
        if has_local_linkage(function) and opened.address(name) is None:
            continue
        chosen, address = _find(opened, header, conventions, target)
        is_kept = opened.address(KEEPS_TENSORS + name) is not None
        copied = [] if is_kept else _writable_tensors(function)
        _hold_tensors(function)
        try:
            function_abi(signature_of(function), convention=chosen, index_bits=target.index_bits)
        except AbiError as error:
            raise AbiError(f"{header.place}: @{name}: {error}") from None
        plan = _plan(function, target, proved.get(name) if header.has_body else None)
        plans[name] = plan = (
            _with_outs(plan) if results_to_outs and isinstance(plan, CallPlan) else plan
        )
        if chosen == "bare-ptr" and isinstance(plan, CallPlan) and _may_return_aligned(plan, text):
            plans[name] = Uncallable(
                "under 'bare-ptr' upstream returns an allocation with an alignment at the wrong address",
                "build the library with another convention",
            )
        elif isinstance(plan, CallPlan):
            plans[name] = plan = replace(plan, body=f"stub.{number}")
            callee = f"library.{number}"
            add_stub(stubs, function, plan, callee, chosen, copied, results_to_outs)
            imports[find_convention(chosen, target).symbol(callee)] = address
        signature = plan.signature if isinstance(plan, CallPlan) else signature_of(function)
        exports[name] = Export(plans[name], signature, chosen)
    support.declare_called(stubs)
    # Which registers a vector travels in depends on the CPU, and upstream's default is the oldest.
    make = build_functions(stubs, plans, imports, target, copies, cpu="generic")
    options = {
        "library": pinned(library),
        "convention": convention,
        "results_to_outs": bool(results_to_outs),
        "index_bits": target.index_bits,
        "on_mismatch": on_mismatch,
        "shared_libs": list(map(pinned, paths)),
    }
    return Module(Compilation(Recipe("load", text, options), target, exports, make, has_state=True))


def _ignored_attributes(library: LibraryPath) -> bool:
    """Whether an rt-types that did not read a file's ABI attributes built this library.

    Its symbol table gives LLVM's default as the name of the source file.
    """
    with suppress(OSError, TypeError, ValueError), open(os.fspath(library), "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if data.find(b"\0<string>\0") >= 0:
            warnings.warn(
                f"{file.name} was built by an rt-types that ignored llvm.bareptr and dlti.dl_spec, "
                "so it is called as if the signatures had neither\nnote: build it again",
                stacklevel=5,  # Past `load` and its two decorators.
            )
            return True
    return False


def _wanted(text: Text) -> dict[str, tuple[Header, Operation]]:
    """The public definitions, and the declarations that no body calls: those are its imports."""
    headers, wanted = require_headers(text), {}
    code = re.sub(r"//[^\n]*", "", text.content)
    called = {
        name.strip('"')
        for name in re.findall(r'(?:call|constant|callee =|value =)\s+@("[^"]*"|[\w$.]+)', code)
    }
    for header in headers:
        if header.function is None:
            raise ParseError(str(header.error))
        is_import = header.name in called or "rt.custom_call" in header.function.attributes
        if is_public(header.function) if header.has_body else not is_import:
            if header.name in wanted:
                raise ParseError(
                    f"{header.place}: @{header.name} is given twice; remove one of them"
                )
            wanted[header.name] = header, header.function
    if not wanted:
        raise ParseError(
            f"{text.name} has no public func.func\nnote: declare the library's functions"
        )
    return wanted


def _writable_tensors(function: Operation) -> list[int]:
    """Upstream's bufferization updates an argument in place, unless it is told not to."""
    marks = (argument_attributes(function, i) for i in range(len(signature_of(function).inputs)))
    return [
        position
        for position, (type, marked) in enumerate(
            zip(signature_of(function).inputs, marks, strict=True)
        )
        if isinstance(type, AnyTensorType)
        and READ_ONLY not in marked
        and marked.get("bufferization.writable") != BoolAttr.from_bool(False)
    ]


def _hold_tensors(function: Operation) -> None:
    """Give a function the memrefs and the marks that `rt-bufferize` gives one."""
    signature = signature_of(function)
    if any(map(holds_tensor, (*signature.inputs, *signature.outputs))):
        mark_signature(function)
        function.properties["function_type"] = on_memrefs(constrained_signature(function))


def _proved(text: Text, target: Target) -> dict[str, Facts]:
    """What the bodies show. If we cannot read them, they show nothing."""
    try:
        return analyze(read_module(text), target)
    except Error:
        return {}


def _plan(function: Operation, target: Target, proved: Facts | None) -> CallPlan | Uncallable:
    if has_handles(signature_of(function)):
        return Uncallable(
            "its async tokens and values belong to the library's own pool",
            "use rt.compile, or export a function that awaits them",
        )
    try:
        check_call(function)
    except AbiError as error:
        return Uncallable(*str(error).split("\nnote: "))
    declared = declared_effects(function)
    if proved is None:
        return plan_call(function, target, Facts(declared, UNBOUNDED, {}))
    for position, name in enumerate(argument_names(function)):
        if position in proved.effects.freed:
            return Uncallable(
                f"it may free its argument '{name}', whose memory is NumPy's",
                "use rt.compile, under which an argument is only borrowed",
            )
    effects = replace(proved.effects, written=proved.effects.written & declared.written)
    # Another bufferization may return a tensor argument where ours makes a copy.
    marks = (argument_attributes(function, i) for i in range(len(signature_of(function).inputs)))
    tensors = {position for position, marked in enumerate(marks) if WAS_TENSOR in marked}
    effects = replace(effects, viewed=tuple(roots | tensors for roots in effects.viewed))
    return plan_call(function, target, Facts(effects, proved.work, dict.fromkeys(proved.variables)))


def _with_outs(plan: CallPlan) -> CallPlan:
    """Each memref result becomes a written argument. The others are still returned."""
    outs, inputs = outs_of(plan.signature), plan.signature.inputs.data
    added = [
        Parameter(f"out{i}", position, plan.results[i].type, plan.results[i].element, True)
        for position, i in enumerate(outs, len(inputs))
    ]
    results = tuple(result for i, result in enumerate(plan.results) if i not in outs)
    signature = FunctionType.from_lists(
        [*inputs, *(out.type for out in added)], [result.type for result in results]
    )
    return replace(
        plan,
        signature=signature,
        parameters=(*plan.parameters, *added),
        results=results,
        work=UNBOUNDED if outs else plan.work,
    )


def _may_return_aligned(plan: CallPlan, text: Text) -> bool:
    is_fresh = any(isinstance(r.type, MemRefType) and not r.viewed for r in plan.results)
    return is_fresh and re.search(r"memref\.alloc\b[^\n]*alignment", text.content) is not None


def _find(
    library: Library, header: Header, conventions: Sequence[str], target: Target
) -> tuple[str, int]:
    symbols = {name: find_convention(name, target).symbol(header.name) for name in conventions}
    for convention, symbol in symbols.items():
        if (address := library.address(symbol)) is not None:
            return convention, address
    raise CompileError(
        f"{header.place}: {library.name} has no symbol {' or '.join(symbols.values())}\n"
        "note: check the name, and that the function was public when the library was built"
    )
