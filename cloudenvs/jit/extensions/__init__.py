"""Extensions that use Numba's private API. Review these files when upgrading Numba."""
