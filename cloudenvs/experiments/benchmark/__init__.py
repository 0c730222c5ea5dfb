"""Ranks policies on the same episodes, with sweeps and resuming."""
