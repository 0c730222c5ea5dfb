import numpy as np

import cloudenvs

_random = np.random.default_rng(0)
JOBS = cloudenvs.Jobs(_random.random(50) * 2e3, _random.random(50) * 600, *_random.random((2, 50)) * 4)
USAGE = cloudenvs.Usage(names=list("abcdefgh"), utilization=_random.random((8, 20)), interval=300)


def perturb_later_jobs(state, *also):
    """Change the second half of the jobs, and of the arrays in `also`. Return when the first of them came."""
    half = len(state.arrival_s) // 2
    change_s = state.arrival_s[half]
    state.arrival_s[half:] *= 1.5
    state.duration_s[half:] *= 3
    for values in also:
        values[half:] /= 2
    return change_s
