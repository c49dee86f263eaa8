"""The report of `rt-types explain`, as data and as tables."""
