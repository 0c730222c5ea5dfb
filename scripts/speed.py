"""The speed benchmark. It prints the tables of `docs/performance.md`, which gives the method."""

import argparse
from functools import partial
from pathlib import Path

from benchmark import (
    adapters,
    features,
    loading,
    peers,
    policies,
    release,
    scaling,
    startup,
    traces,
    training,
)
from cloudenvs.registry import ENVIRONMENTS

SECTIONS = {
    "peers": peers,
    "adapters": adapters,
    "policies": policies,
    "scaling": scaling,
    "features": features,
    "training": training,
    "startup": startup,
}


def main() -> None:
    """Print the tables that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*SECTIONS, "replay", "suite", "loading", "traces", "release", "bench"],
        help="the tables to print",
    )
    parser.add_argument("--env", nargs="+", choices=ENVIRONMENTS, default=list(ENVIRONMENTS))
    parser.add_argument(
        "--trace",
        nargs=2,
        action="append",
        default=[],
        metavar=("FORMAT", "PATH"),
        help="a real trace to time",
    )
    parser.add_argument(
        "--release", type=Path, metavar="PATH", help="a checkout of a release to compare with"
    )
    options = parser.parse_args()
    tables = {title: partial(section.generate_rows, options.env) for title, section in SECTIONS.items()}
    trace_paths = {file_format: Path(path) for file_format, path in options.trace}
    tables |= {
        "replay": partial(features.generate_replay_rows, options.env),
        "suite": partial(features.generate_suite_rows, options.env),
        "loading": partial(loading.generate_rows, trace_paths),
        "traces": partial(traces.generate_rows, trace_paths, options.env),
    }
    if options.release:
        tables["release"] = partial(release.generate_rows, options.release, options.env)
        tables["bench"] = partial(release.generate_bench_rows, options.release)
    elif {"release", "bench"} & set(options.only or ()):
        parser.error("the tables release and bench need --release")
    for title in options.only or tables:
        print(f"## {title.capitalize()}\n")
        for index, cells in enumerate(tables[title]()):
            print(f"| {' | '.join(cells)} |", flush=True)
            if not index:
                print(f"|{' --- |' * len(cells)}")
        print()


if __name__ == "__main__":
    main()
