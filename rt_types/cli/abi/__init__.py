"""The commands on a library's interface, and their tables."""
