"""Lowering `linalg` ops to loops. `lower.py` has the pass."""
