"""Layout assignment, as a labelling of a constraint graph."""
