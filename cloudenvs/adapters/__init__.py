"""The interfaces that RL libraries expect, each a thin layer over an `Engine`."""
