"""Random draws that are pure functions of (seed, stream, entity, counter).

No generator is advanced, so a retry or a boot that one policy causes shifts no other draw. In every function,
`seed` is the episode's, `stream` comes from `get_stream_id`, `entity` is the index of a job or a machine, and
`counter` tells repeated draws for one entity apart.
"""

import math
import zlib
from typing import Any

import numpy as np

from cloudenvs.jit import Float64Array, inline_kernel, kernel
from cloudenvs.kernels.fast_math import exp, log

# Constants are wrapped because uint64 arithmetic with a plain int comes out signed.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_COUNTER_STEP = np.uint64(0xD1B54A32D192ED03)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)
_LAYERS = 256
_TAIL = 3.6541528853610088


def get_stream_id(name: str) -> int:
    """Return the id of the random stream called `name`."""
    return zlib.crc32(name.encode())


@kernel
def _mix_bits(word: Any) -> Any:
    """SplitMix64's finalizer."""
    word = (word ^ (word >> np.uint64(30))) * _MIX_1
    word = (word ^ (word >> np.uint64(27))) * _MIX_2
    return word ^ (word >> np.uint64(31))


@kernel
def random_bits(seed: int, stream: int, entity: int, counter: int) -> Any:
    """Draw 64 random bits."""
    key = _mix_bits(np.uint64(seed) * _GOLDEN + np.uint64(stream) * _COUNTER_STEP)
    return _mix_bits(key + np.uint64(entity) * _GOLDEN + np.uint64(counter) * _COUNTER_STEP)


@kernel
def derive_seed(seed: int, stream: int, entity: int) -> int:
    """Hash `seed` into the training range, which starts at 2**62."""
    return int(np.int64(random_bits(seed, stream, entity, 0) >> np.uint64(2))) | 1 << 62


@kernel
def _to_unit_interval(word: Any) -> float:
    return (float(np.int64(word >> np.uint64(12))) + 0.5) * 2.0**-52


@kernel
def random_uniform(seed: int, stream: int, entity: int, counter: int) -> float:
    """Draw from the open interval (0, 1)."""
    return _to_unit_interval(random_bits(seed, stream, entity, counter))


@kernel
def random_int(limit: int, seed: int, stream: int, entity: int, counter: int) -> int:
    """Draw an integer from 0 to `limit` - 1."""
    return min(int(random_uniform(seed, stream, entity, counter) * limit), limit - 1)


@inline_kernel
def random_exponential(seed: int, stream: int, entity: int, counter: int) -> float:
    """Draw an exponential of mean 1."""
    return -log(random_uniform(seed, stream, entity, counter))


@kernel
def fill_exponential(values: Float64Array, seed: int, stream: int) -> None:
    """Fill `values` with exponentials of mean 1."""
    for entity in range(len(values)):
        values[entity] = random_exponential(seed, stream, entity, 0)


def _compute_ziggurat_edges() -> Float64Array:
    """Cut the area under exp(-x^2 / 2) into equal layers (Marsaglia and Tsang, 2000); return their widths."""
    height = math.exp(-0.5 * _TAIL**2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _compute_ziggurat_edges()
_HEIGHTS = np.exp(-0.5 * _EDGES**2)


@inline_kernel
def random_normal(seed: int, stream: int, entity: int, counter: int) -> float:
    """Draw a standard normal."""
    word = random_bits(seed, stream, entity, counter)
    while True:
        layer = np.int64(word & np.uint64(_LAYERS - 1))
        value = (2.0 * _to_unit_interval(word) - 1.0) * _EDGES[layer]
        if abs(value) < _EDGES[layer + 1]:
            return value
        if layer == 0:
            return math.copysign(_sample_normal_tail(word), value)
        word = _mix_bits(word + _GOLDEN)
        height = _HEIGHTS[layer] + _to_unit_interval(word) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
        if height < math.exp(-0.5 * value * value):
            return value
        word = _mix_bits(word + _GOLDEN)


@kernel
def _sample_normal_tail(word: Any) -> float:
    while True:
        first = _mix_bits(word + _GOLDEN)
        word = _mix_bits(first + _GOLDEN)
        excess = -math.log(_to_unit_interval(first)) / _TAIL
        if -2.0 * math.log(_to_unit_interval(word)) > excess * excess:
            return _TAIL + excess


@kernel
def fill_normal(values: Float64Array, seed: int, stream: int, counter: int) -> None:
    """Fill `values` with standard normals."""
    for entity in range(len(values)):
        values[entity] = random_normal(seed, stream, entity, counter)


@kernel
def convert_to_lognormal(normals: Float64Array, sigma: float) -> None:
    """Turn standard `normals` into log-normals of mean 1 and shape `sigma`, in place."""
    for entity in range(len(normals)):
        normals[entity] = exp(sigma * (normals[entity] - 0.5 * sigma))


@kernel
def fill_lognormal(values: Float64Array, sigma: float, seed: int, stream: int) -> None:
    """Fill `values` with log-normals of mean 1 and shape `sigma`."""
    fill_normal(values, seed, stream, 0)
    convert_to_lognormal(values, sigma)
