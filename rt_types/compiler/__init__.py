"""From source and options to an artifact or a library."""
