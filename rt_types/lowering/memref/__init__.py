"""Lowering memref ops. `lower.py` has the pass, and most other files a table of its rules."""
