"""The arithmetic that a CPU lacks: complex numbers, small floats and checked division."""
