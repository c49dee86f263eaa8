"""The passes that turn higher dialects into `scf` loops and `arith` on memrefs."""
