"""`rt-types explain`: the command, its report, and the report's tables."""
