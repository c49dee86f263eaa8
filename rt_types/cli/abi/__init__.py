"""The report of `rt-types abi`, as data and as tables."""
