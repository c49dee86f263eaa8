"""The `affine` dialect."""
