"""Allocation-free algorithms for compiled code, with no knowledge of scheduling."""
