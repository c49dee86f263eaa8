"""Modules, functions and handlers in pickles."""
