"""The `rt` dialect, and its attributes on functions."""
