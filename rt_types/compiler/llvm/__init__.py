"""From LLVM IR to object code."""
