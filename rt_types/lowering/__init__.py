"""From a verified module to LLVM IR: xDSL passes down to descriptors, and then an emitter."""
