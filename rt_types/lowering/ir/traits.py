"""The table of what passes know about each op: its purity, memory effects, regions and cost.

It goes by name, so that xDSL's classes serve as well as ours. An op that is missing here gets the
safe assumption: it has side effects, and it writes all of its memref operands.
"""

from xdsl.ir import Operation

from rt_types.types.shaped import AnyMemRefType


def _ops(**by_dialect: str) -> frozenset[str]:
    pairs = ((dialect, name) for dialect, names in by_dialect.items() for name in names.split())
    return frozenset(f"{dialect.rstrip('_')}.{name}" for dialect, name in pairs)


# Regions and calls.

CONDITIONALS = _ops(scf="if index_switch")
RUN_ONCE = CONDITIONALS | _ops(memref="alloca_scope", scf="execute_region")
"""These run at most one of their regions, once."""
LOOPS = _ops(scf="for while")
CALLS = _ops(async_="start", func="call call_indirect")

# Purity.

ARITHMETIC = ("arith", "complex", "math")
"""The dialects whose ops are all pure, and apply elementwise to tensors and vectors."""

SPECULATABLE = _ops(
    arith="addi cmpi constant index_cast index_castui maxsi maxui minsi minui muli select subi",
    llvm="extractvalue",
)
"""Pure ops that are cheap and cannot trap, and so may be hoisted out of a conditional."""

DIVISIONS = _ops(arith="ceildivsi ceildivui divsi divui floordivsi remsi remui")
CHECKED = DIVISIONS | _ops(tensor="extract")
"""Pure ops that can fail under `checked`, even if their results are unused."""

_PURE = SPECULATABLE | CONDITIONALS
_PURE |= _ops(
    builtin="unrealized_conversion_cast",
    linalg="index yield",
    llvm="insertvalue mlir.undef",
    rt="bitcast relayout",
    scf="for yield",
    tensor="cast dim empty extract insert rank yield",
)


def is_pure(op: Operation) -> bool:
    """Whether `op` touches no memory and has no side effect, apart from the ops in its regions."""
    return op.name in _PURE or op.dialect_name() in ARITHMETIC


def is_tensor_computation(op: Operation) -> bool:
    """Whether it only computes tensors and scalars, as all inside it do. It may still fail."""
    is_known = op.dialect_name() in (*ARITHMETIC, "linalg", "tensor") or op.name in _PURE
    inside = (inner for region in op.regions for block in region.blocks for inner in block.ops)
    return (
        is_known
        and not any(isinstance(type, AnyMemRefType) for type in op.operand_types)
        and all(map(is_tensor_computation, inside))
    )


# Memory effects.

VIEWS = _ops(
    arith="bitcast select",
    memref="""assume_alignment cast collapse_shape distinct_objects expand_shape
        extract_strided_metadata memory_space_cast reinterpret_cast reshape subview transpose view""",
    rt="adopt advance borrow lend show view_as",
    vector="type_cast",
)
"""These write nothing, and their results alias their memref operands."""

READS = _ops(
    async_="add_to_group wait",
    bufferization="dealloc",
    memref="dealloc dim load prefetch rank realloc",
    # A unique buffer is never an argument or a global, so `rt.as_unique` does not count as a view.
    rt="address as_unique call is_counted is_dense is_new is_unique load prefetch release retain",
    vector="expandload gather load maskedload transfer_read",
)
"""These write no memref operand, and their results alias none."""

READS_TENSORS = _ops(
    bufferization="materialize_in_destination",
    func="return",
    rt="relayout",
    tensor="dim extract rank",
    vector="gather transfer_read",
)
"""These never update a tensor operand in place."""

WRITTEN_OPERAND = {
    "memref.atomic_rmw": 1,
    "memref.copy": 1,
    "memref.generic_atomic_rmw": 0,
    "memref.store": 1,
    "rt.store": 1,
    "tensor.insert": 1,
    "vector.maskedstore": 0,
    "vector.scatter": 0,
    "vector.store": 1,
    "vector.transfer_write": 1,
}
"""The position of the only memref that an op writes, or of the tensor that it updates."""

# Cost.

UNBOUNDED_TIME = _ops(async_="start wait", func="call_indirect", llvm="call", vector="print")
"""These run unknown code, or may block: a print on a full pipe, and a task on the GIL."""

_COSTS = dict.fromkeys(DIVISIONS | _ops(arith="remf"), 32)
_COSTS |= dict.fromkeys(_ops(arith="divf", math="rsqrt sqrt"), 6)
_COSTS |= dict.fromkeys(_ops(arith="constant", scf="yield"), 0)
_COSTS |= dict.fromkeys(_ops(math="absf absi ceil copysign floor fma round trunc"), 1)


def cost_of(op: Operation) -> int:
    """About how many instructions it takes. The other ops of `math` are polynomials."""
    return _COSTS.get(op.name, 24 if op.dialect_name() == "math" else 1)


def fastmath_flags(op: Operation) -> set[str]:
    return {flag.value for flag in getattr(op.properties.get("fastmath"), "data", ())}
