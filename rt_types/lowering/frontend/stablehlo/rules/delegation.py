"""The ops that jaxlib converts well. It converts each once, alone in a function, which is then copied."""

from collections.abc import Sequence
from functools import cache, lru_cache

from jaxlib.mlir import ir
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Block, SSAValue

from rt_types.dialects.supported import remedy_for
from rt_types.dialects.syntax.source import read_module
from rt_types.errors import Error
from rt_types.lowering.frontend.stablehlo.builder import ArrayBuilder, Values
from rt_types.lowering.frontend.stablehlo.context import new_context, run_passes
from rt_types.lowering.frontend.stablehlo.importer import Importer
from rt_types.lowering.frontend.stablehlo.ops import Op, element_of, type_of
from rt_types.lowering.ir.editing import erase
from rt_types.lowering.ir.loops import inline_copy

_context = cache(new_context)


@lru_cache(maxsize=1024)
def _converted(
    name: str, attributes: str, inputs: tuple[Attribute, ...], outputs: tuple[Attribute, ...]
) -> Block:
    """The body of a function that has just this op."""
    operands = ", ".join(f"%x{n}" for n in range(len(inputs)))
    results = ", ".join(f"%y{n}" for n in range(len(outputs)))
    taken, given = (", ".join(map(str, types)) for types in (inputs, outputs))
    text = f"""func.func @f({", ".join(f"%x{n}: {type}" for n, type in enumerate(inputs))}) -> ({given}) {{
        {results and f"{results} ="} "{name}"({operands}) {{{attributes}}} : ({taken}) -> ({given})
        "func.return"({results}) : ({given}) -> ()
    }}"""
    module = ir.Module.parse(text, _context())
    run_passes(module, "stablehlo-legalize-to-linalg")
    (function,) = read_module(module.operation.get_asm(print_generic_op_form=True)).ops
    for op in list(function.walk()):
        if op.name == "tensor.cast" and op.operand_types == op.result_types:
            op.results[0].replace_all_uses_with(op.operands[0])
            erase(op)
    return function.regions[0].block


def _copied(b: ArrayBuilder, body: Block, arguments: Sequence[SSAValue | None]) -> Values:
    for op in body.walk():
        op.location = b.location
    return inline_copy(b, body, arguments)


def formula(
    b: ArrayBuilder,
    name: str,
    operands: Values,
    types: Sequence[Attribute] = (),
    attributes: str = "",
) -> SSAValue:
    """An elementwise op of StableHLO on scalars.

    `types` are those of the operands and the result, if they are not all that of the first operand.
    """
    *inputs, output = (TensorType(t, []) for t in types or [operands[0].type] * (len(operands) + 1))
    body = _converted(f"stablehlo.{name}", attributes, tuple(inputs), (output,))
    (generic,) = (op for op in body.ops if op.name == "linalg.generic")
    return _copied(b, generic.regions[0].block, [*operands, None])[0]


def attributes_of(op: Op) -> str:
    """Those that may matter to the op itself."""
    return ", ".join(f"{a.name} = {a.attr}" for a in op.attributes if a.name.isidentifier())


def whole(b: Importer, op: Op) -> Values:
    """The rule of an op of another dialect, such as `tensor.cast`, which is kept as it is."""
    inputs = tuple(type_of(operand.type) for operand in op.original.operands)
    is_hlo = "hlo." in op.name
    remedy = "write it with other ops of StableHLO" if is_hlo else remedy_for(op.name)
    if is_hlo or op.original.regions:
        raise op.refuse("it is not among the ops that a StableHLO program may have", remedy)
    try:
        body = _converted(op.name, attributes_of(op), inputs, tuple(op.result_types))
    except (ir.MLIRError, Error):
        kinds = ", ".join(str(element_of(type)) for type in inputs)
        raise op.refuse(f"there is no conversion for it on ({kinds})", remedy) from None
    return _copied(b, body, list(map(b.adapted, op.operands, inputs)))
