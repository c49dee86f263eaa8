"""Static analyses of a kernel."""
