"""Machine code in this process: kernels, and the support code that they share."""
