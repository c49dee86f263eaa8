"""Flattening vectors. `lower.py` has the pass."""
