"""Bufferization, with reference counts and copy-on-write."""
