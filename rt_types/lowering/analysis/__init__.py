"""What can be told of a kernel without running it."""
