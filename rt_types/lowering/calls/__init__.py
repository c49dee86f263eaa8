"""Calls and signatures: custom calls, declarations, the context, and exported symbols."""
