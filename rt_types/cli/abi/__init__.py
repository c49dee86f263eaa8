"""`rt-types abi`: the command, its report, and the report's tables."""
