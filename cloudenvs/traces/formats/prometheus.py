"""The JSON response to a Prometheus range query (`/api/v1/query_range`), with one series per VM."""

import gzip
import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.traces.resampling import Series, resample_usage, validate_percentages
from cloudenvs.traces.usage import MAX_UNIX_TIME_S, MAX_UTILIZATION, Usage, normalize_vm_name

NAME_LABELS = ("vm", "vm_name", "domain", "name", "pod", "instance", "node", "host", "hostname")
MIN_UTILIZATION = -0.05  # 1 - rate(idle time) can be slightly negative, since `rate` extrapolates.
EXAMPLE_QUERY = '100 * (1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[5m])))'


def read_trace(
    files: Sequence[Path],
    name: str,
    interval: float | None = None,
    columns: Mapping[str, str | None] | None = None,
    usage_unit: Fraction | None = None,
    long_gaps: str | None = None,
) -> Usage:
    """Read `files`, periods of the same VMs, as the trace `name`. The options are those of `load_trace`."""
    for key in (columns or {}).keys() - {"vm"}:
        raise make_unknown_choice_error("key of columns", key, ["vm"])
    results = {file: _read_result(file) for file in files}
    label = (columns or {}).get("vm") or _choose_name_label(list(results.values()))
    parts_by_vm = defaultdict(list)
    for file, result in results.items():
        for vm, (_, samples) in zip(_get_vm_names(file, result, label), result, strict=True):
            utilization = samples[:, 1] / float(100 / (usage_unit or 1))
            for time_s, value in samples[(utilization < MIN_UTILIZATION) | (utilization > MAX_UTILIZATION)][
                :1
            ]:
                raise InputError(
                    f"{file}: series {vm!r} has {value:g} at time {time_s:.0f}, which is not a CPU "
                    f"utilization. Query one, such as {EXAMPLE_QUERY}."
                )
            parts_by_vm[vm].append((samples[:, 0], np.maximum(utilization, 0)))
    series_by_vm = {
        vm: Series(*map(np.concatenate, zip(*parts, strict=True))) for vm, parts in parts_by_vm.items()
    }
    if not usage_unit:
        validate_percentages(name, series_by_vm)
    return resample_usage(series_by_vm, name, interval, long_gaps, {})


type _Result = list[tuple[dict[str, str], np.ndarray]]  # each series' labels, and its rows of time and value


def _read_result(file: Path) -> _Result:
    def convert_samples(record: dict[str, Any]) -> dict[str, Any]:
        # Converting each series as it is parsed keeps one series' Python objects in memory, not all.
        if isinstance(record.get("values"), list):
            record["values"] = np.array(record["values"], np.float64).reshape(len(record["values"]), 2)
        return record

    try:
        content = gzip.decompress(file.read_bytes()) if file.suffix.lower() == ".gz" else file.read_bytes()
        response = json.loads(content, object_hook=convert_samples)
        if response.get("status") == "error":
            raise InputError(f"{file} is the response to a query that failed: {response.get('error')!s:.200}")
        for warning in response.get("warnings") or ():
            warnings.warn(f"{file}: Prometheus warned: {warning!r:.200}", stacklevel=2)
        data = response.get("data", response)
        if data["resultType"] != "matrix":
            raise InputError(
                f"{file} has the result type {data['resultType']!r:.40}, not 'matrix'. Query "
                "/api/v1/query_range."
            )
        result = [(dict(series["metric"]), series["values"]) for series in data["result"]]
        if not result or not all(
            len(samples) and (abs(samples[:, 0]) <= MAX_UNIX_TIME_S).all() for _, samples in result
        ):
            raise InputError(f"{file} needs at least one series, each with samples at Unix times in seconds.")
    except InputError:
        raise
    except (json.JSONDecodeError, UnicodeError) as error:
        raise InputError(
            f"{file} is not JSON ({error}). For a table, give format='usage-csv' (--trace-format)."
        ) from error
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{file} is JSON, but not the response to a Prometheus range query ({error!r:.100})."
        ) from error
    return result


def _choose_name_label(results: Sequence[_Result]) -> str | None:
    """Return the first of `NAME_LABELS` that identifies each series, or else the likeliest label."""
    labels = {label for result in results for metric, _ in result for label in metric} - {"__name__"}
    candidates = [label for label in NAME_LABELS if label in labels] or sorted(labels)
    for label in candidates:
        if all(
            len({str(metric[label]) for metric, _ in result if label in metric}) == len(result)
            for result in results
        ):
            return label
    return next(iter(candidates), None)


def _get_vm_names(file: Path, result: _Result, label: str | None) -> list[str]:
    for metric, _ in result:
        if label and label not in metric:
            raise InputError(
                f"{file} has a series without the label {label!r}; it has {', '.join(metric)[:200]!r}."
            )
    names = [normalize_vm_name(str(metric[label])) if label else "vm0" for metric, _ in result]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{file} has {count} series with {label}={name!r}. Aggregate them, as in {EXAMPLE_QUERY}, or "
            "name the label that identifies a VM: columns= (--columns) with vm=LABEL."
        )
    return names
