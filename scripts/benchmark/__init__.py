"""The sections of `scripts/speed.py`. Each yields the rows of a table, its header first."""
