"""The elementary functions, as macros that take an f32, an f64 or a vector of either.

A lane's result depends on nothing but its operands, and on whether the CPU has FMA.
"""
