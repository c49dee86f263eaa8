"""`rt-types layout`, and its reports as data, as tables and as pictures."""
