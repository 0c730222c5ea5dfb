"""Mamdani inference (AND = min, aggregate = max, centroid) over evenly spaced triangles, in closed form."""

from cloudenvs.jit import Float64Array, Int64Array, inline_kernel


@inline_kernel
def _fuzzify_input(value: float, term_count: int) -> tuple[int, float]:
    """Return the lower of the two terms that `value` belongs to, and its membership of the upper one."""
    position = min(max(value, 0.0), 1.0) * (term_count - 1)
    lower = min(int(position), term_count - 2)
    return lower, position - lower


@inline_kernel
def infer_output(
    consequents: Int64Array, strength: Float64Array, first: float, second: float, third: float
) -> float:
    """Return the defuzzified output of one stage, for inputs `first`, `second` and `third` in [0, 1].

    `consequents` is the stage's rule table, and `strength` a scratch buffer with one entry per output term.
    """
    a, upper_a = _fuzzify_input(first, consequents.shape[0])
    b, upper_b = _fuzzify_input(second, consequents.shape[1])
    c, upper_c = _fuzzify_input(third, consequents.shape[2])
    strength[:] = 0.0
    for corner in range(8):  # only these rules fire
        step_a, step_b, step_c = corner >> 2, corner >> 1 & 1, corner & 1
        firing = min(
            upper_a if step_a else 1.0 - upper_a,
            upper_b if step_b else 1.0 - upper_b,
            upper_c if step_c else 1.0 - upper_c,
        )
        term = consequents[a + step_a, b + step_b, c + step_c]
        strength[term] = max(strength[term], firing)
    return _compute_centroid(strength)


@inline_kernel
def _compute_centroid(strength: Float64Array) -> float:
    """Integrate between adjacent peaks: a falling and a rising clipped edge, minus their overlap."""
    area = moment = 0.0
    for left in range(len(strength) - 1):
        falling, rising = strength[left], strength[left + 1]
        overlap_height = min(falling, rising, 0.5)
        falling_area, rising_area = falling * (1.0 - 0.5 * falling), rising * (1.0 - 0.5 * rising)
        overlap = overlap_height * (1.0 - overlap_height)
        segment_area = falling_area + rising_area - overlap
        area += segment_area
        moment += (
            left * segment_area
            + rising_area
            - 0.5 * overlap
            + ((1 - rising) ** 3 - (1 - falling) ** 3) * (1 / 6)
        )
    return moment / (area * (len(strength) - 1))
