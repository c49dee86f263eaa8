"""The support code that needs CPython, and so never goes into a built library."""
