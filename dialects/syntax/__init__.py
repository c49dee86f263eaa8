"""Reading and printing modules."""
