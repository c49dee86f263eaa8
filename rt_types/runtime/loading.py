"""`rt.load`: calling a library that others built.

Each function gets a stub that does nothing but call the library, and the stubs are compiled like
any module. So a loaded function has the checks, the ownership and the speed of a compiled one.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from xdsl.dialects.builtin import MemRefType, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, Region

from rt_types.abi import function_abi
from rt_types.abi.conventions import find_convention
from rt_types.abi.targets import Target, find_target
from rt_types.dialects.func import argument_names, is_public, signature_of
from rt_types.dialects.printer import print_module
from rt_types.dialects.registry import op_class
from rt_types.dialects.signatures import Header, require_headers
from rt_types.dialects.source import Source, Text, read_module, read_text
from rt_types.errors import AbiError, CompileError, Error, ParseError
from rt_types.lowering.analysis.effects import declared_effects
from rt_types.lowering.analysis.work import UNBOUNDED
from rt_types.lowering.builder import Builder
from rt_types.lowering.declarations import CONVENTION
from rt_types.runtime.functions import build_functions, may_copy
from rt_types.runtime.libraries import Library, LibraryPath, open_libraries
from rt_types.runtime.module import Module
from rt_types.runtime.plan import CallPlan, Facts, Uncallable, analyze, plan_call


def load(
    library: LibraryPath,
    signatures: Source,
    *,
    convention: str | None = None,
    index_bits: int = 64,
    on_mismatch: Literal["copy", "error"] = "copy",
    shared_libs: Iterable[LibraryPath] = (),
) -> Module:
    """The functions of a shared library, which `signatures` declares or defines.

    By default each is called through its `_mlir_ciface_` symbol, or else through its plain one.
    An argument counts as written unless it is marked `rt.readonly`, or a body shows that it is not.
    """
    target, copies = find_target(None, index_bits), may_copy(on_mismatch)
    conventions = ["c-interface", "unrolled"] if convention is None else [convention]
    find_convention(conventions[0], target)
    if convention == "xla":
        raise AbiError(
            "a library cannot be called under 'xla'\nnote: use its plain or its C symbols"
        )
    if isinstance(signatures, ModuleOp):
        signatures = Text(print_module(signatures, generic=True), "<module>")
    text = read_text(signatures)
    headers, proved = _wanted(text), _proved(text, target)
    opened = Library(library, target, headers, open_libraries(shared_libs, target))

    stubs, imports = ModuleOp([]), {}
    plans: dict[str, CallPlan | Uncallable] = {}
    for number, (name, (header, function)) in enumerate(headers.items()):
        chosen, address = _find(opened, header, conventions, target)
        try:
            function_abi(signature_of(function), convention=chosen, index_bits=index_bits)
        except AbiError as error:
            raise AbiError(f"{header.place}: @{name}: {error}") from None
        plans[name] = plan = _plan(function, target, proved.get(name) if header.has_body else None)
        if chosen == "bare-ptr" and isinstance(plan, CallPlan) and _may_return_aligned(plan, text):
            plans[name] = Uncallable(
                "under 'bare-ptr' upstream returns an allocation with an alignment at the wrong address",
                "build the library with another convention",
            )
        elif isinstance(plan, CallPlan):
            plans[name] = replace(plan, body=f"stub.{number}")
            _add_stub(stubs, function, f"stub.{number}", f"library.{number}", chosen)
            imports[find_convention(chosen, target).symbol(f"library.{number}")] = address
    # Which registers a vector travels in depends on the CPU, and upstream's default is the oldest.
    return Module(build_functions(stubs, plans, imports, target, copies, cpu="generic"))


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
        if is_public(header.function) if header.has_body else header.name not in called:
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


def _proved(text: Text, target: Target) -> dict[str, Facts]:
    """What the bodies show. If we cannot read them, they show nothing."""
    try:
        return analyze(read_module(text), target)
    except Error:
        return {}


def _plan(function: Operation, target: Target, proved: Facts | None) -> CallPlan | Uncallable:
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
    return plan_call(function, target, Facts(effects, proved.work, dict.fromkeys(proved.variables)))


def _may_return_aligned(plan: CallPlan, text: Text) -> bool:
    is_fresh = any(isinstance(r.type, MemRefType) and not r.viewed for r in plan.results)
    return is_fresh and re.search(r"memref\.alloc\b[^\n]*alignment", text.content) is not None


def _find(
    library: Library, header: Header, conventions: list[str], target: Target
) -> tuple[str, int]:
    symbols = {name: find_convention(name, target).symbol(header.name) for name in conventions}
    for convention, symbol in symbols.items():
        if (address := library.address(symbol)) is not None:
            return convention, address
    raise CompileError(
        f"{header.place}: {library.name} has no symbol {' or '.join(symbols.values())}\n"
        "note: check the name, and that the function was public when the library was built"
    )


def _add_stub(
    stubs: ModuleOp, function: Operation, name: str, callee: str, convention: str
) -> None:
    signature = signature_of(function)
    declaration = op_class("func.func").create(
        properties={"sym_name": StringAttr(callee), "function_type": signature},
        attributes={CONVENTION: StringAttr(convention)},
        location=function.location,
        regions=[Region()],
    )
    stubs.body.block.add_op(declaration)
    b, body = Builder(declaration), Block(arg_types=signature.inputs)
    b.op("func.func", regions=[Region(body)], sym_name=StringAttr(name), function_type=signature)
    b.move_to(body)
    call = b.op("func.call", body.args, signature.outputs.data, callee=SymbolRefAttr(callee))
    b.op("func.return", call.results)
