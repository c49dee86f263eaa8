"""The reports of `rt-types layout`, as data, as tables and as pictures."""
