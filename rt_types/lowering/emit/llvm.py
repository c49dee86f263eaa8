"""The rules for the part of the `llvm` dialect that the passes produce or leave."""

from xdsl.dialects.llvm import GEP_USE_SSA_VAL, LLVMFunctionType
from xdsl.ir import Operation

from rt_types.dialects.common import reading
from rt_types.lowering.emit.rule import Rule, result_type
from rt_types.lowering.emit.types import type_text
from rt_types.lowering.ir import hints
from rt_types.lowering.ir.builder import refuse
from rt_types.native.ir_text import FunctionText, Value, listed, mangled, symbol


def _alignment(op: Operation) -> str:
    if reading.integer(op, "ordering"):
        raise refuse(op, "it is atomic", "use memref.atomic_rmw")
    align_bytes = reading.integer(op, "alignment")
    return f", align {align_bytes}" if align_bytes else ""


def _volatile(op: Operation) -> str:
    return "volatile " * reading.has(op, "volatile_")


def _position(op: Operation) -> str:
    return listed(reading.integers(op, "position"))


def _alloca(f: FunctionText, op: Operation, count: Value) -> Value:
    return f.value(
        "ptr", f"alloca {type_text(op.properties['elem_type'])}, {count}{_alignment(op)}"
    )


def _element_pointer(f: FunctionText, op: Operation, pointer: Value, *dynamic: Value) -> Value:
    remaining, raw = iter(dynamic), reading.integers(op, "rawConstantIndices")
    indices = [next(remaining) if n == GEP_USE_SSA_VAL else Value("i32", str(n)) for n in raw]
    element = type_text(op.properties["elem_type"])
    promise = "inbounds" * reading.has(op, "inbounds")
    return f.value("ptr", f"getelementptr {promise} {element}, {listed([pointer, *indices])}")


def _store(f: FunctionText, op: Operation, value: Value, pointer: Value) -> None:
    if hints.BY_COPY in op.attributes and value.lanes and not value.text.startswith("%"):
        name = f"rt.words.{len(f.module.definitions)}"
        f.module.definitions[name] = f"{symbol(name)} = private constant {value}, align 8"
        source, count = Value("ptr", symbol(name)), Value("i64", str(value.lanes))
        f.call("void", "rt.copy_words", pointer, source, count)
    else:
        f.do(f"store {_volatile(op)}{value}, {pointer}{_alignment(op)}")


def _call(f: FunctionText, op: Operation, *operands: Value) -> Value | None:
    returns = result_type(op) if op.results else "void"
    if isinstance(type := op.properties.get("var_callee_type"), LLVMFunctionType):
        stated = f"{returns} ({listed([*map(type_text, type.inputs), '...'])})"
        call = f"call {stated} {symbol(reading.text(op, 'callee'))}({listed(operands)})"
        if op.results:
            return f.value(returns, call)
        f.do(call)
        return None
    if reading.has(op, "callee"):
        result = f.call_pointer(returns, symbol(reading.text(op, "callee")), *operands)
    else:
        result = f.call_pointer(returns, operands[0].text, *operands[1:])
    return result if op.results else None


def _intrinsic(f: FunctionText, op: Operation, *operands: Value) -> Value | None:
    """The name only has to differ for each signature, since LLVM spells the types out anew."""
    returns = result_type(op) if op.results else "void"
    if op.name.startswith("llvm.intr.mem"):
        operands += (Value("i1", str(reading.integer(op, "isVolatile") % 2)),)
    elif op.name == "llvm.intr.is.fpclass":
        operands += (Value("i32", str(reading.integer(op, "bit") % 1024)),)
    typed = [*operands, Value(returns, "")] if returns[0] not in "v{" else operands
    name = ".".join([op.name.replace(".intr.", "."), *map(mangled, typed)])
    result = f.call(returns, name, *operands)
    return result if op.results else None


def _frexp(f: FunctionText, op: Operation, value: Value) -> Value:
    """It goes through a function of its own, since LLVM can abort once it has vectorised it."""
    name, returns = f"rt.frexp.{value.type}", result_type(op)
    with f.module.function(name, returns, [value.type], traits="noinline") as body:
        body.do(f"ret {_intrinsic(body, op, *body.parameters)}")
    return f.call(returns, name, value)


INTRINSICS = (
    "bitreverse", "bswap", "exp10", "frexp", "fshl", "fshr", "is.fpclass", "ldexp", "memcpy",
    "memmove", "memset", "scmp", "stackrestore", "stacksave", "ucmp",
    *(f"{sign}{op}.sat" for sign in "su" for op in ("add", "sub", "shl")),
    *(f"{sign}{op}.with.overflow" for sign in "su" for op in ("add", "sub", "mul")),
)  # fmt: skip
"""The intrinsics for which no other dialect has an op."""

_RULES: dict[str, Rule] = {
    **{f"intr.{name}": _intrinsic for name in INTRINSICS},
    "alloca": _alloca,
    "bitcast": lambda f, op, a: f.cast("bitcast", a, result_type(op)),
    "call": _call,
    "extractvalue": lambda f, op, a: f.value(result_type(op), f"extractvalue {a}, {_position(op)}"),
    "freeze": lambda f, op, a: f.value(a.type, f"freeze {a}"),
    "getelementptr": _element_pointer,
    "insertvalue": lambda f, op, a, b: f.value(a.type, f"insertvalue {a}, {b}, {_position(op)}"),
    "intr.frexp": _frexp,
    "inttoptr": lambda f, op, a: f.cast("inttoptr", a, "ptr"),
    "load": lambda f, op, a: f.value(
        result_type(op), f"load {_volatile(op)}{result_type(op)}, {a}{_alignment(op)}"
    ),
    "mlir.addressof": lambda f, op: Value("ptr", symbol(reading.text(op, "global_name"))),
    "mlir.zero": lambda f, op: Value(result_type(op), "zeroinitializer"),
    "mlir.undef": lambda f, op: Value(result_type(op), "poison"),
    "ptrtoint": lambda f, op, a: f.cast("ptrtoint", a, result_type(op)),
    "return": lambda f, op, a="void": f.do(f"ret {a}"),
    "store": _store,
    "unreachable": lambda f, op: f.do("unreachable"),
}

RULES = {f"llvm.{name}": rule for name, rule in _RULES.items()}
