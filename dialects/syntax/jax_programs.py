"""The bytecode of JAX's `Lowered` and `Exported`, whose `@main` takes all of the function's arguments."""

import io
from collections.abc import Collection, Sequence
from typing import Any, TypeGuard

from rt_types.dialects.syntax.blobs import Bytes

FROM_JAX = "<jax>"
"""The name of such a source in messages."""


def is_jax_program(source: object) -> TypeGuard[Any]:
    return hasattr(source, "compiler_ir") or hasattr(source, "mlir_module_serialized")


def blobs_of(program: Any) -> list[Bytes]:
    """The bytecode, and then the large constants that it refers to, which view the program's own."""
    import jax

    from rt_types.dialects.syntax.jax_constants import detach_constants, finder, reference

    serialized = bytes(getattr(program, "mlir_module_serialized", b""))
    find, blobs = finder(serialized), list[Bytes]()

    def keep(data: Bytes) -> str:
        at = find(data)  # A view of those bytes lets the deserialized module go.
        blobs.append(data if at < 0 else memoryview(serialized)[at : at + len(data)])
        return reference(len(blobs), 0, len(data))

    if hasattr(program, "compiler_ir"):
        module, arguments = program.compiler_ir("stablehlo"), jax.tree.leaves(program.in_avals)
        kept = program._lowering.compile_args.get("kept_var_idx", range(len(arguments)))
        platforms: Sequence[str] = ()
    else:
        arguments, kept = program.in_avals, program.module_kept_var_idx
        platforms = program.platforms
        with jax.interpreters.mlir.make_ir_context():
            module = program.mlir_module(serialized=False)
    copy, stream = module.operation.clone(ip=False), io.BytesIO()
    with module.context, copy.location:
        _restore_arguments(copy, arguments, kept, platforms)
    detach_constants(copy.operation, keep)
    copy.write_bytecode(stream)
    return [stream.getvalue(), *blobs]


def _restore_arguments(
    module: Any, arguments: Sequence[Any], kept: Collection[int], platforms: Sequence[str]
) -> None:
    """JAX drops the unused ones, and for several platforms it puts the index of one in front."""
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    main = ir.SymbolTable(module)["main"]
    block, count = main.entry_block, len(main.arguments)
    marks = main.arg_attrs if "arg_attrs" in main.attributes else [ir.DictAttr.get()] * count
    old = list(zip(block.arguments, marks, strict=True))
    if len(platforms) > 1:
        index, chosen = old.pop(0)[0], platforms.index("cpu") if "cpu" in platforms else 0
        with ir.InsertionPoint.at_block_begin(block):
            constant = stablehlo.constant(ir.Attribute.parse(f"dense<{chosen}> : {index.type}"))
        index.replace_all_uses_with(constant)
    first, new_marks = len(kept) - len(old), []  # Tokens of effects come before the arguments.
    for position in range(first, len(arguments)):
        if position < 0 or position in kept:
            value, mark = old.pop(0)
            value.replace_all_uses_with(block.add_argument(value.type, value.location))
        else:
            mark = ir.DictAttr.get()
            block.add_argument(ir.Type.parse(_type_text(arguments[position])), main.location)
        new_marks.append(mark)
    for _ in range(count):
        block.erase_argument(0)
    type = ir.FunctionType.get(list(block.arguments.types), main.type.results)
    main.attributes["function_type"] = ir.TypeAttr.get(type)
    main.attributes["arg_attrs"] = ir.ArrayAttr.get(new_marks)


def _type_text(array: Any) -> str:
    import jax

    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.eval_shape(jax.random.key_data, array)
    sizes = "".join(f"{size if isinstance(size, int) else '?'}x" for size in array.shape)
    return f"tensor<{sizes}{jax.interpreters.mlir.dtype_to_ir_type(array.dtype)}>"
