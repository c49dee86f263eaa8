"""From StableHLO to `linalg`, `tensor` and `scf`. It needs jaxlib, so import it only for such a source."""
