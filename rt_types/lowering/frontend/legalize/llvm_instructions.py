"""The ops in `llvm` helpers, as those of `arith`, `math`, `cf`, `func` and `vector`.

What only LLVM has, such as raw pointers and structs, stays for the emitter. The no-wrap flags
of integer ops are dropped, which changes no defined result.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects import builtin, llvm
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import FunctionType, IntegerType, VectorType, f32, f64, i1, i8, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from rt_types.abi.targets import Target
from rt_types.abi.values import storage_of
from rt_types.dialects.common import reading
from rt_types.dialects.common.elementwise import with_element_type
from rt_types.dialects.registry import op_class
from rt_types.dialects.vector.attributes import KindAttr
from rt_types.lowering.emit.llvm import INTRINSICS
from rt_types.lowering.frontend.legalize import llvm_constants
from rt_types.lowering.ir import builder, llvm_ops
from rt_types.lowering.ir.builder import INDEX, Builder, array_attribute, refuse
from rt_types.lowering.ir.editing import ops_in, replace
from rt_types.lowering.ir.llvm_ops import POINTER
from rt_types.lowering.ir.target_pass import blaming
from rt_types.lowering.legality import left_over
from rt_types.lowering.memref.scratch import may_repeat
from rt_types.lowering.memref.values import Descriptors
from rt_types.types.shaped import lane_type

_ARITH = {
    "add": "addi", "sub": "subi", "mul": "muli", "sdiv": "divsi", "udiv": "divui",
    "srem": "remsi", "urem": "remui", "and": "andi", "or": "ori", "xor": "xori",
    "shl": "shli", "ashr": "shrsi", "lshr": "shrui",
    "fadd": "addf", "fsub": "subf", "fmul": "mulf", "fdiv": "divf", "frem": "remf", "fneg": "negf",
    "sext": "extsi", "zext": "extui", "trunc": "trunci", "fpext": "extf", "fptrunc": "truncf",
    "sitofp": "sitofp", "uitofp": "uitofp", "fptosi": "fptosi", "fptoui": "fptoui",
    "fcmp": "cmpf", "select": "select",
    "intr.smin": "minsi", "intr.smax": "maxsi", "intr.umin": "minui", "intr.umax": "maxui",
    "intr.minimum": "minimumf", "intr.maximum": "maximumf",
    "intr.minnum": "minnumf", "intr.maxnum": "maxnumf",
}  # fmt: skip
_MATH = {
    "abs": "absi", "fabs": "absf", "pow": "powf", "powi": "fpowi",
    "rint": "roundeven", "nearbyint": "roundeven",
    **{name: name for name in ("ceil", "floor", "round", "roundeven", "trunc", "copysign", "fma")},
    **{name: name for name in ("exp", "exp2", "log", "log2", "log10", "sqrt", "sin", "cos", "tan")},
    **{name: name for name in ("asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh")},
    **{name: name for name in ("ctlz", "ctpop", "cttz")},
}  # fmt: skip
_EQUIVALENTS = {
    **{f"llvm.{name}": f"arith.{ours}" for name, ours in _ARITH.items()},
    **{f"llvm.intr.{name}": f"math.{ours}" for name, ours in _MATH.items()},
    **{f"llvm.{name}": f"cf.{name}" for name in ("br", "cond_br", "switch")},
    "llvm.return": "func.return",
    "llvm.shufflevector": "vector.shuffle",
}
_KEPT_PROPERTIES = ("case_operand_segments", "case_values", "operandSegmentSizes", "predicate")
_REDUCTIONS = {
    "add": "add", "fadd": "add", "mul": "mul", "fmul": "mul", "and": "and", "or": "or", "xor": "xor",
    "smin": "minsi", "smax": "maxsi", "umin": "minui", "umax": "maxui",
    "fmin": "minnumf", "fmax": "maxnumf", "fminimum": "minimumf", "fmaximum": "maximumf",
}  # fmt: skip
_HINTS = ("assume", "dbg.declare", "dbg.value", "lifetime.end", "lifetime.start")
_LEGAL = (
    "call_intrinsic", "extractvalue", "freeze", "getelementptr", "insertvalue", "inttoptr", "load",
    "mlir.zero", "ptrtoint", "store", "unreachable",
)  # fmt: skip


@dataclass(frozen=True)
class _Scope:
    symbols: Mapping[str, Operation]
    target: Target


_Rule: TypeAlias = Callable[[Builder, Operation, _Scope], Sequence[SSAValue] | None]
"""Gives the replacements of an op's results, or None if the op is legal."""


def legalize_instructions(
    module: builtin.ModuleOp, symbols: Mapping[str, Operation], target: Target
) -> None:
    scope = _Scope(symbols, target)
    for op in ops_in(module):
        if op.dialect_name() != "llvm" or (op.name == "llvm.func" and op.parent_op() is module):
            continue
        if op.name not in RULES:
            raise left_over(op)
        if op.parent_op() is module:
            raise refuse(op, "it stands outside any function", "move it into a func.func")
        for type in (*op.operand_types, *op.result_types):
            is_llvm = llvm.is_compatible_type(type) or type.name.startswith("llvm.")
            if not is_llvm and op.name not in _ANY_TYPE:
                raise refuse(op, f"{type} is no type of LLVM", "use the ops of another dialect")
        with blaming(op):
            if (results := RULES[op.name](Builder(op), op, scope)) is not None:
                replace(op, results)


def _emit(
    b: Builder, op: Operation, name: str, operands: Sequence[SSAValue], **properties: Attribute
) -> Sequence[SSAValue]:
    """An op with the results, the successors and the fast-math flags of `op`."""
    flags = op.get_attr_or_prop("fastmathFlags")
    takes_flags = "fastmath" in op_class(name).get_irdl_definition().properties  # type: ignore[attr-defined]
    if takes_flags and isinstance(flags, llvm.FastMathAttr):
        properties["fastmath"] = FastMathFlagsAttr(flags.data)
    return b.op(name, operands, op.result_types, successors=op.successors, **properties).results  # type: ignore[arg-type]


def _equivalent(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    kept = {name: op.properties[name] for name in _KEPT_PROPERTIES if name in op.properties}
    if op.name == "llvm.shufflevector":
        kept["mask"] = array_attribute(reading.integers(op, "mask"))
    return _emit(b, op, _EQUIVALENTS[op.name], op.operands, **kept)


def _compare(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    is_pointer = isinstance(op.operand_types[0], llvm.LLVMPointerType)
    operands = [llvm_ops.number_of(b, value) if is_pointer else value for value in op.operands]
    return _emit(b, op, "arith.cmpi", operands, predicate=op.properties["predicate"])


def _constant(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    """Zero stands for an undefined value."""
    if "value" in op.properties:
        storage_of(op.result_types[0], scope.target)  # This limits the size.
    return [llvm_constants.materialize(b, op, op.properties.get("value"), op.result_types[0])]


def _bitcast(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue] | None:
    def bits(type: Attribute) -> int | str:
        if not isinstance(lane := lane_type(type), IntegerType | builtin.AnyFloat):
            return "pointer" if isinstance(type, llvm.LLVMPointerType) else str(type)
        return lane.bitwidth * (type.element_count() if isinstance(type, VectorType) else 1)

    (before,), (after,) = op.operand_types, op.result_types
    if bits(before) != bits(after) or (op.name != "llvm.bitcast" and bits(after) != "pointer"):
        raise refuse(op, f"{before} does not have the bits of {after}", "use another cast")
    if op.name == "llvm.bitcast":
        return None
    return [b.value("llvm.inttoptr", [llvm_ops.number_of(b, op.operands[0])], after)]


def _call(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue] | None:
    if not reading.has(op, "callee"):
        raise refuse(op, "it calls through a pointer", "call by name, or use func.call_indirect")
    callee = scope.symbols[reading.text(op, "callee")]
    if not isinstance(callee, llvm.FuncOp):
        return b.call(reading.text(op, "callee"), op.operands, op.result_types)
    op.properties["var_callee_type"] = callee.function_type
    return None


def _pointer_to(b: Builder, memref: SSAValue, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    """An `index` may be too narrow for an address, so this reads the descriptor."""
    if op.result_types != (POINTER,):
        raise refuse(op, f"it gives a {op.result_types[0]}", "use the default address space")
    descriptors = Descriptors(b, scope.target)
    return [descriptors.base(descriptors.unpack(memref)).aligned]


def _address_of(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    name = reading.text(op, "global_name")
    if (symbol := scope.symbols[name]).name != "memref.global":
        reason = f"the function @{name} has no address that C could call"
        raise refuse(op, reason, "call it by name, or use func.constant and func.call_indirect")
    reference = builtin.SymbolRefAttr(name)
    memref = b.value("memref.get_global", (), symbol.properties["type"], name=reference)
    return _pointer_to(b, memref, op, scope)


def _alloca(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue] | None:
    """A `memref.alloca` cannot overflow the stack, but would be the same memory in each iteration."""
    storage = llvm_constants.memory_of(op.properties["elem_type"], scope.target)
    alignment = max(reading.integer(op, "alignment"), storage.align_bytes)
    if may_repeat(op):
        return None
    count, dynamic = reading.constant_integer(op.operands[0]), []
    if count is None or count < 0:
        count, dynamic = builtin.DYNAMIC_INDEX, [b.value("arith.index_castui", op.operands, INDEX)]
    memref = b.value(
        "memref.alloca",
        dynamic,
        builtin.MemRefType(i8, [count, storage.size_bytes]),
        alignment=builder.integer_attribute(alignment),
        operandSegmentSizes=builder.segment_sizes(dynamic, ()),
    )
    return _pointer_to(b, memref, op, scope)


def _lane_access(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    *operands, lane = op.operands
    name = "vector.insert" if op.name == "llvm.insertelement" else "vector.extract"
    operands = [*reversed(operands), b.value("arith.index_castui", [lane], INDEX)]
    return _emit(b, op, name, operands, static_position=array_attribute((builtin.DYNAMIC_INDEX,)))


def _reduction(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    kind = KindAttr(_REDUCTIONS[op.name.rpartition(".")[2]])
    return _emit(b, op, "vector.reduction", op.operands[::-1], kind=kind)


def _multiply_add(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    """LLVM would fuse the two on some CPUs only."""
    (product,) = _emit(b, op, "arith.mulf", op.operands[:2])
    return _emit(b, op, "arith.addf", [product, *op.operands[2:]])


def _round_to_integer(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    name = "math.round" if op.name.endswith("round") else "math.roundeven"
    return _emit(b, op, "arith.fptosi", b.op(name, op.operands, op.operand_types).results)


def _sincos(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    pair = b.op("math.sincos", op.operands, [*op.operand_types] * 2).results
    return [llvm_ops.insert(b, op.result_types[0], [(0,), (1,)], pair)]


def _trap(b: Builder, op: Operation, scope: _Scope) -> Sequence[SSAValue]:
    b.check(False, "llvm.intr.trap was reached")
    return []


def _signature(name: str, op: Operation) -> tuple[Sequence[Attribute], Sequence[Attribute]] | None:
    """The types that an intrinsic must have, given those on which it is overloaded.

    These bypass the emitter's emulation of small floats, and on wide integers LLVM would call
    helpers that some targets lack. So only what every target supports has a signature.
    """
    if name.startswith("stack"):
        return ([], [POINTER]) if name == "stacksave" else ([POINTER], [])
    first, last = op.operand_types[0], op.operand_types[-1]
    lane, result = lane_type(first), op.result_types[0] if op.results else first

    def shaped(element: Attribute) -> Attribute:
        return with_element_type(first, element)

    def pair(element: Attribute) -> list[Attribute]:
        return [llvm.LLVMStructType.from_type_list([first, shaped(element)])]

    if name.startswith("mem"):
        source = i8 if name == "memset" else POINTER
        return [POINTER, source, last if last in (i32, i64) else i64], []
    if name == "is.fpclass":
        return ([first], [shaped(i1)]) if lane in (f32, f64) else None
    if name in ("exp10", "frexp", "ldexp"):
        inputs = [first, i32] if name == "ldexp" else [first]
        return (inputs, pair(i32) if name == "frexp" else [first]) if first in (f32, f64) else None
    if not isinstance(lane, IntegerType) or lane.bitwidth > 64:
        return None
    if name == "bswap" and lane.bitwidth % 16:
        return None
    if name.endswith("cmp"):
        sign = lane_type(result)
        return [first] * 2, [shaped(sign if isinstance(sign, IntegerType) and sign != i1 else i32)]
    arity = 3 if name.startswith("fsh") else 2 if "." in name else 1
    return [first] * arity, pair(i1) if name.endswith("overflow") else [first]


def _intrinsic(b: Builder, op: Operation, scope: _Scope) -> None:
    found = FunctionType.from_lists(op.operand_types, op.result_types)
    wanted = _signature(op.name.removeprefix("llvm.intr."), op)
    if wanted is None or found != FunctionType.from_lists(*wanted):
        remedy = "use f32, f64 or integers of up to 64 bits, as the op requires"
        if wanted:
            remedy = f"write it as {FunctionType.from_lists(*wanted)}"
        raise refuse(op, f"it has no form of the type {found}", remedy)


_ANY_TYPE = ("llvm.call_intrinsic", "llvm.load", "llvm.store", "llvm.mlir.zero", "llvm.mlir.undef")
"""These take any type that is stored as one of LLVM's, such as `index`."""

RULES: dict[str, _Rule] = {
    **dict.fromkeys(_EQUIVALENTS, _equivalent),
    **{f"llvm.{name}": lambda b, op, scope: None for name in _LEGAL},
    **{f"llvm.intr.{name}": lambda b, op, scope: [] for name in _HINTS},
    **{f"llvm.intr.{name}": _intrinsic for name in INTRINSICS},
    **{f"llvm.intr.{name}": _round_to_integer for name in ("llrint", "llround", "lrint", "lround")},
    **{f"llvm.intr.vector.reduce.{name}": _reduction for name in _REDUCTIONS},
    **{f"llvm.mlir.{name}": _constant for name in ("constant", "poison", "undef")},
    "llvm.addrspacecast": _bitcast,
    "llvm.alloca": _alloca,
    "llvm.bitcast": _bitcast,
    "llvm.call": _call,
    "llvm.extractelement": _lane_access,
    "llvm.icmp": _compare,
    "llvm.insertelement": _lane_access,
    "llvm.intr.expect": lambda b, op, scope: op.operands[:1],
    "llvm.intr.fmuladd": _multiply_add,
    "llvm.intr.sincos": _sincos,
    "llvm.intr.trap": _trap,
    "llvm.mlir.addressof": _address_of,
}
