"""Fits the job generator to episodes drawn from Google's 2011 trace, and compares the two.

    python scripts/fit_jobs.py TASK_EVENTS_DIRECTORY

Policies see episodes, so the fit compares episodes: thinned, and each normalized by its own means.
"""

import sys
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.optimize import minimize

import cloudenvs

EPISODE_COUNT, QUANTILES, WINDOWS = 100, (10, 50, 90, 99), (10, 50)  # windows in mean interarrival times
FITS = {  # config keys: (initial values, the prefix of the statistics that they are fitted to)
    ("duration_spread",): ([1.0], "Duration"),
    ("burstiness", "burst_jobs"): ([0.5, 20.0], "Arrivals"),
    ("cpu_spread",): ([0.7], "CPU,"),
    ("memory_spread",): ([0.7], "Memory,"),
    ("demand_correlation",): ([0.3], "Correlation"),
}


def compute_statistics(**settings: Any) -> dict[str, float]:
    """Return mean statistics of consolidation episodes with `settings`, at a load that caps no request."""
    env: Any = gym.make("cloudenvs/Consolidation-v0", load=0.001, **settings).unwrapped
    rows = []
    for seed in range(EPISODE_COUNT):
        env.reset(seed=seed)
        state, row = env.engine.states, {}
        for name, values in (
            ("Duration", state.duration_s),
            ("CPU", state.job_cpu),
            ("Memory", state.job_memory),
        ):
            for quantile, value in zip(
                QUANTILES, np.percentile(values / values.mean(), QUANTILES), strict=True
            ):
                row[f"{name}, {quantile}th percentile over the mean"] = value
        row["Correlation of CPU and memory"] = np.corrcoef(state.job_cpu, state.job_memory)[0, 1]
        for window in WINDOWS:
            counts = np.histogram(state.arrival_s, len(state.arrival_s) // window)[0]
            row[f"Arrivals in {window} mean gaps, variance over mean"] = counts.var() / counts.mean()
        rows.append(row)
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def fit_parameters(observed: dict[str, float]) -> dict[str, float]:
    """Return the config values whose generated statistics are closest to `observed`."""
    fitted: dict[str, float] = {}
    for keys, (start, prefix) in FITS.items():

        def compute_loss(values: Any, /, keys: tuple[str, ...] = keys, prefix: str = prefix) -> float:
            try:
                generated = compute_statistics(**fitted, **dict(zip(keys, values, strict=True)))
            except cloudenvs.InputError:
                return np.inf
            return sum(
                np.log(generated[name] / observed[name]) ** 2 for name in observed if name.startswith(prefix)
            )

        best = minimize(compute_loss, start, method="Nelder-Mead", options={"xatol": 0.01, "fatol": 1e-3}).x
        fitted.update({key: round(float(value), 2) for key, value in zip(keys, best, strict=True)})
    return fitted


def format_comparison(observed: dict[str, float]) -> str:
    """Return a Markdown table of the `observed` statistics beside those of the default config."""
    generated = compute_statistics()
    rows = [f"| {name} | {observed[name]:.2f} | {generated[name]:.2f} |\n" for name in observed]
    return "| | Google | Generated |\n| --- | --: | --: |\n" + "".join(rows)


if __name__ == "__main__":
    google = compute_statistics(trace=cloudenvs.load_trace(sys.argv[1], format="google2011"))
    print(fit_parameters(google), format_comparison(google), sep="\n")
