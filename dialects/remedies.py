"""What to do about an op that we cannot read or cannot compile."""

_TRANSPOSED = "MLIR 22 has dropped it; give the plain op its own indexing_maps"

# By an op's name, or else by its dialect's.
_REMEDIES = {
    "async": "give the module as it was before upstream's --async-to-async-runtime",
    "builtin.module": "compile one module at a time",
    "func": "a function is written func.func, and docs/ops.md lists the other ops of func",
    "llvm": "give the module as it was before its conversion to llvm, or build it and use rt.load",
    "llvm.call": "call a func.func with func.call",
    "llvm.func": "write it as a func.func, and call it with func.call",
    "llvm.mlir.global": "write it as a memref.global",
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
    return known_remedy(name) or "lower it first with mlir-opt, to ops that docs/ops.md lists"
