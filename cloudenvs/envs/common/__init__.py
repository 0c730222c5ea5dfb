"""Workloads, hardware and bounds that several environments share."""
