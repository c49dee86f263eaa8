"""JAX's functions as native code."""
