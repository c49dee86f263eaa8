"""The loop optimiser. `optimize.py` has the pass, and calls the rest."""
