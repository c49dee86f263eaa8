"""XLA's layouts and shapes: their values, text and protos."""
