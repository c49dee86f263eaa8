"""JAX's custom calls of LAPACK, which need no handler."""
