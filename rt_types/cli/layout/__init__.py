"""`rt-types layout`: the command, its reports, and their tables and pictures."""
