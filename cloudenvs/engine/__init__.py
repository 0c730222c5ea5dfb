"""Runs any environment: the contracts of environments and compiled policies, and the loops around them."""
