import numba
import numpy as np

from cloudenvs.kernels.fast_math import exp, log


def apply_compiled(function, values):
    return numba.vectorize(lambda x: function(x))(values)


def test_exp_matches_numpy_over_its_whole_range():
    values = np.concatenate([np.linspace(-700, 700, 100_001), np.linspace(-1, 1, 100_001)])
    np.testing.assert_allclose(apply_compiled(exp, values), np.exp(values), rtol=1e-15)


def test_log_matches_numpy_over_its_whole_range():
    values = np.concatenate([np.geomspace(1e-307, 1e308, 100_001), 1 - np.geomspace(2**-53, 0.9, 100_001)])
    np.testing.assert_allclose(apply_compiled(log, values), np.log(values), rtol=1e-15)
