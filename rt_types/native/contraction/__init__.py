"""Contractions, as blocked matrix products. One routine serves every op, shape and layout.

structs       the description of a contraction, which the kernel writes
operands      finds a block of an operand, and gathers or scatters it
copies        copies and transposes the elements of a block
microkernels  multiply a tile in registers
blocking      the loops over blocks
entries       the functions that kernels call
"""
