"""Calls that are async, or that call back into Python."""
