"""exp and log as plain arithmetic. LLVM vectorizes a loop over these, but not over the C library's."""

import math

import numpy as np

from cloudenvs.jit import evaluate_polynomial, inline_kernel

_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_LN2 = math.log(2)
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4  # multiples of the first are exact
_ROOT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.int64)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13))
_ATANH_SERIES = tuple(1 / odd for odd in range(1, 23, 2))


@inline_kernel
def exp(x: float) -> float:
    """Return e to the power `x`, for `x` within ±700."""
    exponent = np.floor(x * (1 / _LN2) + 0.5)
    remainder = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    scale = np.int64((np.int64(exponent) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float64)
    return evaluate_polynomial(_EXP_SERIES, remainder) * scale


@inline_kernel
def log(x: float) -> float:
    """Return the natural logarithm of `x`, for `x` above 1e-307."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    tanh = (mantissa - 1.0) / (mantissa + 1.0)
    return exponent * _LN2 + 2.0 * tanh * evaluate_polynomial(_ATANH_SERIES, tanh * tanh)
