"""Calls histogram.mlir from Python, without rt-types. docs/bindings.md has the commands."""

import numpy as np
import stats

library = stats.load("./libstats.so")
values = np.int32([0, 2, 2, 1, 2])

for value, count in enumerate(library.histogram(values, bins=3)):
    print(f"{value}: {count}")

try:
    library.histogram(values, bins=2)
except stats.Error as error:
    print("failed:", error)
