"""From lowered MLIR to the text of LLVM IR."""
