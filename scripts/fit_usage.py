"""Fit the usage generator to PlanetLab days, and compare what it generates with them.

    python scripts/fit_usage.py 20110303.tar.gz 20110306.tar.gz

prints the constants of cloudenvs/envs/common/cpu_usage_constants.py, then the table of docs/generators.md.
The table describes the constants that are installed: after changing them, run the script again.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e, polynomial
from scipy import optimize, special
from scipy.cluster import hierarchy

from cloudenvs import Usage, load_trace
from cloudenvs.envs.common.cpu_usage import (
    DAY_SAMPLES,
    HOUR_SAMPLES,
    KNOT_STEP,
    LAST_KNOT,
    UsageConfig,
    UsageState,
    build_usage_constants,
    reset_usage,
    sample_usage,
)
from cloudenvs.jit import Float64Array, shared_field
from cloudenvs.jit.cache import compile_entry_point, get_array_type

CLUSTER_COUNT = 32
KNOTS = np.arange(-LAST_KNOT, LAST_KNOT + KNOT_STEP / 2, KNOT_STEP)
LAGS = np.arange(1, 145)
BURST_RISE = 0.2  # above the VM's median
DAY_ANGLE = 2 * np.pi * np.arange(DAY_SAMPLES) / DAY_SAMPLES


def compute_autocovariance(series: Float64Array, lag: int) -> Float64Array:
    """Return the autocovariance at `lag` of each zero-mean row of `series`."""
    return (series[:, lag:] * series[:, : series.shape[1] - lag]).mean(axis=1)


def subtract_means(series: Float64Array) -> Float64Array:
    """Return `series` with each row's mean subtracted."""
    return series - series.mean(axis=1, keepdims=True)


def compute_daily_cycle(series: Float64Array) -> complex:
    """Return the complex amplitude of the daily cosine in the mean row of `series`."""
    return complex(2 * np.mean(series.mean(axis=0) * np.exp(1j * DAY_ANGLE)))


def cluster_vms(series: Float64Array) -> list[Float64Array]:
    """Cluster the rows of `series` by their quantiles, lag-1 autocovariance and mean."""
    shape = np.sqrt(np.quantile(series, [0.05, 0.25, 0.5, 0.75, 0.9, 0.97, 0.995], axis=1))
    lag_one_root = 2 * np.sqrt(np.maximum(compute_autocovariance(subtract_means(series), 1), 0))
    level = 2 * np.sqrt(series.mean(axis=1))
    tree = hierarchy.ward(np.vstack([shape, lag_one_root, level]).T)
    labels = hierarchy.fcluster(tree, CLUSTER_COUNT, "maxclust")
    return sorted((series[labels == label] for label in np.unique(labels)), key=np.mean)


def fit_cluster(series: Float64Array, peak_angle: float) -> tuple[Float64Array, list[float]]:
    """Fit `series`: return the percentage at each knot, and the parameters of a row of `KINDS`."""
    curve = np.quantile(series, special.ndtr(KNOTS))
    # Mehler's formula turns the correlation of two scores into the covariance of their utilizations.
    scores, weights = hermite_e.hermegauss(150)
    orders = np.arange(30)
    terms = (weights / weights.sum() * np.interp(scores, KNOTS, curve)) @ hermite_e.hermevander(scores, 29)
    powers = np.where(orders > 0, terms**2 / special.factorial(orders), 0)
    correlations = np.linspace(-0.2, 1, 601)
    covariances = np.maximum.accumulate(polynomial.polyval(correlations, powers))
    observed = [compute_autocovariance(series - series.mean(), lag).mean() for lag in LAGS.tolist()]
    amplitude = float(
        np.clip((compute_daily_cycle(series) * np.exp(-1j * peak_angle)).real / terms[1], -1, 1)
    )
    residual_correlations = np.interp(observed, covariances, correlations) - amplitude**2 / 2 * np.cos(
        DAY_ANGLE[LAGS]
    )

    def compute_residuals(parameters: Float64Array) -> Float64Array:
        constant_variance, daily_variance, hourly_variance, decaying_variance, persistence = parameters
        model = (
            constant_variance
            + daily_variance * np.cos(DAY_ANGLE[LAGS])
            + decaying_variance * persistence ** (LAGS - 1)
        )
        return (model + hourly_variance * (LAGS % HOUR_SAMPLES == 0) - residual_correlations) / np.sqrt(LAGS)

    fits = [
        optimize.least_squares(compute_residuals, [0.05, 0.05, 0.05, 0.1, x], bounds=(0, 0.99))
        for x in (0.2, 0.95)
    ]
    constant_variance, daily_variance, hourly_variance, decaying_variance, persistence = min(
        fits, key=lambda fit: fit.cost
    ).x
    residual_variance = 1 - constant_variance - daily_variance - hourly_variance - amplitude**2 / 2
    noise, gain = solve_arma_parameters(
        residual_variance,
        min(decaying_variance, 0.99 * residual_variance * (1 + persistence) / 2),
        persistence,
    )
    return 100 * curve, [
        np.sqrt(constant_variance),
        amplitude,
        np.sqrt(daily_variance),
        np.sqrt(hourly_variance),
        noise,
        gain,
        persistence,
    ]


def solve_arma_parameters(variance: float, lag_one: float, persistence: float) -> tuple[float, float]:
    """Return the noise and gain of the ARMA(1, 1) process with `variance`, `lag_one` and `persistence`."""

    def compute_noise(gain: float) -> float:
        return np.sqrt(variance / (1 + gain**2 / (1 - persistence**2)))

    def compute_residual(gain: float) -> float:
        return persistence * (variance - compute_noise(gain) ** 2) + gain * compute_noise(gain) ** 2 - lag_one

    gain = optimize.brentq(compute_residual, 0, 1 + persistence)
    return compute_noise(gain), gain


def format_fitted_constants(series: Float64Array) -> str:
    """Fit the generator to `series`, and return the constants as Python source."""
    peak_angle = float(np.angle(compute_daily_cycle(series)) % (2 * np.pi))
    clusters = cluster_vms(series)
    curves, dynamics = zip(*(fit_cluster(cluster, peak_angle) for cluster in clusters), strict=True)
    lines = [f"PEAK_SAMPLE = {peak_angle / DAY_ANGLE[1]:.0f}", "KINDS = ("]
    for cluster, row in zip(clusters, dynamics, strict=True):
        lines.append(f"    ({len(cluster)}, {', '.join(f'{value:.3f}' for value in row)}),")
    lines += [")", "PERCENT_CURVES = ("]
    lines += [f"    ({', '.join(f'{value:.0f}' for value in curve)})," for curve in curves]
    return "\n".join([*lines, ")"])


class Episode(UsageState):
    """The usage generator's state, outside an environment."""

    samples: int = shared_field()
    interval_s: float = shared_field()


def _write_episode(state: Any, out: Float64Array) -> None:
    reset_usage(state)
    for sample in range(state.samples):
        sample_usage(state, sample, out[sample])


def sample_episode(seed: int, trace: Usage | None = None, **settings: Any) -> Float64Array:
    """Return the (VMs, samples) utilization for `seed`, `trace` and the config `settings`."""
    vms, sizes, constants = build_usage_constants(UsageConfig(**settings), trace)
    state = Episode.allocate(1, sizes | {"terms": 0}, constants | {"cost_weights": [], "reward_weights": []})
    state.seed, out = seed, np.empty((state.samples, vms))
    compile_entry_point("usage", _write_episode, Episode, get_array_type(np.float64, 2)).call(state, out)
    return out.T


def compute_statistics(series: Float64Array) -> dict[str, float]:
    """Return statistics, in percent, of one day of `series`."""
    percent, deviations = 100 * series, subtract_means(100 * series)
    bursting = series > np.median(series, axis=1, keepdims=True) + BURST_RISE + 1e-9
    bursts = (np.diff(bursting.astype(int), prepend=0) == 1).sum()
    daily_cycle = compute_daily_cycle(percent)
    return {
        "Mean, %": percent.mean(),
        "Samples at zero, %": 100 * (series == 0).mean(),
        **{f"Samples: percentile {q}": np.percentile(percent, q) for q in (25, 50, 75, 90, 99)},
        **{f"VM means: percentile {q}": np.percentile(percent.mean(axis=1), q) for q in (10, 50, 90, 99)},
        "Deviation within a VM, root mean square": deviations.std(),
        **{
            f"Autocorrelation at {5 * lag} min": compute_autocovariance(deviations, lag).mean()
            / deviations.var()
            for lag in (1, 2, 6, 12, 48)
        },
        "Bursts per VM and day": bursts / len(series),
        "VMs without a burst, %": 100 * (~bursting.any(axis=1)).mean(),
        "Mean utilization in a burst, %": percent[bursting].mean(),
        "Mean length of a burst, samples": bursting.sum() / bursts,
        "Daily cycle of the mean: amplitude": abs(daily_cycle),
        "Daily cycle of the mean: peak hour": np.angle(daily_cycle) % (2 * np.pi) * 12 / np.pi,
    }


def format_comparison(days: Sequence[Usage]) -> str:
    """Return a Markdown table of the statistics of `days` beside those of a generated day."""
    columns = {day.name: compute_statistics(day.utilization) for day in days}
    columns["Generated"] = compute_statistics(sample_episode(seed=0, vms=20_000))
    lines = [f"| | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    for label in columns["Generated"]:
        lines.append(f"| {label} | {' | '.join(f'{column[label]:.2f}' for column in columns.values())} |")
    return "\n".join(lines)


def load_days(paths: Sequence[Any]) -> list[Any]:
    """Return every PlanetLab day in `paths`."""
    traces = [load_trace(path, format="planetlab") for path in paths]
    return [day for trace in traces for day in (trace.values() if isinstance(trace, dict) else [trace])]


if __name__ == "__main__":
    days = load_days(sys.argv[1:] or sys.exit(__doc__))
    print(
        format_fitted_constants(np.vstack([day.utilization for day in days])),
        format_comparison(days),
        sep="\n\n",
    )
