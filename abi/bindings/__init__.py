"""Source code through which other languages call a library."""
