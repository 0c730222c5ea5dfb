"""Tests of papers' claims: estimates, verdict rules and the runner of the experiments."""
