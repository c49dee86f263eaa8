"""The passes that reduce front-end dialects to `scf`, `arith`, `memref` and `tensor`."""
