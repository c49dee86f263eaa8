"""The index algebra, over ints, NumPy grids, symbols and SSA values alike."""
