"""The dialects that we compile, and the remedy to suggest for an op that we cannot."""

from rt_types.errors import CompileError, ParseError

OUR_DIALECTS = (
    "affine", "arith", "async", "bufferization", "cf", "complex", "dlti", "func", "gpu", "index",
    "linalg", "llvm", "math", "memref", "ml_program", "rt", "scf", "tensor", "vector",
)  # fmt: skip


_COMPILED = {*OUR_DIALECTS, "builtin", "ub"} - {"gpu"}


def is_supported(name: str) -> bool:
    """Whether the op of this name belongs to a dialect that we compile."""
    return name.partition(".")[0] in _COMPILED


class UnsupportedError(ParseError, CompileError):
    """An op or a type that can be neither read nor compiled, although it may be well formed."""


_TRANSPOSED = "MLIR 22 has dropped it; give the plain op its own indexing_maps"

_STABLEHLO = "give a program of StableHLO as text or bytecode, and not as a ModuleOp"
_TORCH = "have torch-mlir lower it first, with the output type linalg-on-tensors"

# By an op's name, or else by its dialect's.
_REMEDIES = {
    **dict.fromkeys(
        ("affine.dma_start", "affine.dma_wait"), "lower it first: mlir-opt --lower-affine"
    ),
    "async": "give the module as it was before upstream's --async-to-async-runtime",
    "builtin.module": "compile one module at a time",
    "func": "a function is written func.func, and docs/ops.md lists the other ops of func",
    "gpu": "rt-types runs code on a CPU; give the module as it was before it was mapped to a GPU",
    "llvm": "write it with the llvm ops that docs/ops.md lists, or build the module with upstream's "
    "tools and use rt.load",
    "quant": "lower it first: mlir-opt --lower-quant-ops --strip-func-quant-types --canonicalize",
    "shape": "lower it first: mlir-opt --shape-to-shape-lowering --remove-shape-constraints "
    "--convert-shape-to-std --canonicalize",
    "sparse_tensor": "lower it first: mlir-opt --linalg-generalize-named-ops "
    "--sparsification-and-bufferization --sparse-storage-specifier-to-llvm --canonicalize",
    "tosa": "lower it first: mlir-opt --pass-pipeline='builtin.module(func.func(tosa-to-linalg-named,"
    "tosa-to-linalg,tosa-to-arith{include-apply-rescale},tosa-to-tensor,tosa-to-scf),canonicalize)'",
    **dict.fromkeys(("chlo", "stablehlo", "vhlo"), _STABLEHLO),
    "mhlo": "turn it into StableHLO first: mlir-hlo-opt --hlo-legalize-to-stablehlo",
    **dict.fromkeys(("torch", "torch_c"), _TORCH),
    "tm_tensor": "export the model from torch-mlir with the output type stablehlo",
    "vector.extractelement": "MLIR 22 has dropped it; write vector.extract",
    "vector.insertelement": "MLIR 22 has dropped it; write vector.insert",
    "vector.splat": "MLIR 22 has dropped it; write vector.broadcast",
    **{
        f"linalg.{batch}matmul_transpose_{side}": _TRANSPOSED
        for batch in ("", "batch_")
        for side in "ab"
    },
}


def known_remedy(name: str) -> str | None:
    return _REMEDIES.get(name) or _REMEDIES.get(name.partition(".")[0])


def remedy_for(name: str) -> str:
    otherwise = (
        "rewrite it, or lower it with the tools of its dialect, to ops that docs/ops.md lists"
    )
    return known_remedy(name) or otherwise
