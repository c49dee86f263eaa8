"""`rt-types run`: the command, and the values that it reads and prints."""
