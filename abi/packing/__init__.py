"""Arrays and Buffers as memref descriptors, and back."""
