"""The rules for StableHLO's ops, by family. `program.py` has their table."""
