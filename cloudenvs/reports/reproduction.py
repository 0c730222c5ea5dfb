"""Tests the papers' claims, and writes `claims.csv` and `claims.html`."""

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from cloudenvs.experiments.recorded_command import format_cli_args
from cloudenvs.experiments.reproduction.runner import load_paper, select_workloads
from cloudenvs.experiments.rollouts import ProgressCallback
from cloudenvs.experiments.trace_selection import TraceSelection, TraceSource
from cloudenvs.filesystem import (
    DEFAULT_RUNS_DIRECTORY,
    create_run_directory,
    validate_output_directory,
    write_files,
)
from cloudenvs.registry import get_environment_name
from cloudenvs.reports import claims_page
from cloudenvs.reports.claims_page import CLAIMS_CSV, CLAIMS_FILES, CLAIMS_HTML, PaperResult


class Reproduction(NamedTuple):
    """The `directory` that holds the files, and the `papers`: one result per paper and trace."""

    directory: Path
    papers: list[PaperResult]


def reproduce_paper(
    env_id: str | Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    trace: TraceSource | TraceSelection | Sequence[TraceSource | TraceSelection] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    threads: int = 1,
    overwrite: bool = False,
    open_progress: Callable[[str], AbstractContextManager[ProgressCallback]] | None = None,
    on_result: Callable[[PaperResult], None] | None = None,
) -> Reproduction:
    """Test a paper's claims and write `claims.csv` and `claims.html`, as `cloudenvs reproduce` does.

    Args:
        env_id: An environment's short name or Gymnasium id, or a list. The default is all that have a paper.
        out: The output directory. The default is a new one in `results/`.
        trace: A trace, its path or a `TraceSelection`, or a list of those. Each trace gets its own table.
            Without one, a paper's own trace is used if it has been fetched, and generated data otherwise.
        episodes: Episodes per policy and setting. The default depends on the paper.
        seed: The first episode's seed.
        threads: The number of threads. Results do not depend on it.
        overwrite: Whether to replace existing claims files in `out`.
        open_progress: Takes an environment's name, and returns a context manager that is open while it
            runs and yields a `progress` callback for `evaluate`.
        on_result: Called with each paper's result as soon as it is complete.

    Raises:
        InputError: If an argument is invalid, an environment has no paper, or none can replay a trace.
    """
    env_ids = [env_id] if isinstance(env_id, str) else env_id or []
    names = list(dict.fromkeys(map(get_environment_name, env_ids)))
    validate_output_directory(
        Path(out or DEFAULT_RUNS_DIRECTORY), CLAIMS_FILES if out and not overwrite else ()
    )
    selections = [
        source if isinstance(source, TraceSelection) else TraceSelection(source)
        for source in (trace if isinstance(trace, Sequence) and not isinstance(trace, str) else [trace])
    ]
    traces = [item for selection in selections for item in selection.select_parts()[0].items()]

    papers, created = [], datetime.now().astimezone()
    for workload in select_workloads(names, traces):
        with open_progress(workload.environment) if open_progress else nullcontext() as progress:
            episode_count = workload.episode_count if episodes is None else episodes
            runner = replace(
                workload, episode_count=episode_count, seed=seed, threads=threads, progress=progress
            )
            papers.append(PaperResult(runner, load_paper(runner.environment).evaluate_claims(runner)))
        if on_result:
            on_result(papers[-1])

    arguments = [argument for selection in selections for argument in selection.to_cli_args()]
    arguments += format_cli_args({"--episodes": episodes, "--seed": seed})
    command = shlex.join(["cloudenvs", "reproduce", *names, *arguments])
    directory = Path(out) if out else create_run_directory(DEFAULT_RUNS_DIRECTORY, created)
    # The measurements are written first, so that a failure in a figure cannot lose them.
    write_files(directory, {CLAIMS_CSV: claims_page.format_claims_csv(papers)})
    write_files(directory, {CLAIMS_HTML: claims_page.render_claims_html(papers, command, created)})
    return Reproduction(directory, papers)
