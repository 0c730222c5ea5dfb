"""The candidate scorer, compiled and in PyTorch."""
