"""`rt-types run`."""
