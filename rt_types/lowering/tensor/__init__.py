"""From tensors to memrefs: layout assignment, fusion and bufferization."""
