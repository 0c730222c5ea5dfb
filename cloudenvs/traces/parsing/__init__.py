"""Turns files and DataFrames into columns, for every format."""
