"""Legalising what other tools print. `lower.py` has the pass."""
