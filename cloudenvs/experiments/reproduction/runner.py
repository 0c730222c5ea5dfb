"""Finds the papers, selects their workloads, and runs their experiments."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

import pandas as pd

from cloudenvs.adapters.gym_env import CloudEnv
from cloudenvs.errors import InputError
from cloudenvs.experiments.evaluation import evaluate
from cloudenvs.experiments.reproduction.verdicts import ClaimResults
from cloudenvs.experiments.rollouts import ProgressCallback
from cloudenvs.experiments.statistics import get_metric_columns
from cloudenvs.policies.registry import make_policy
from cloudenvs.policies.runners import iterate_episode
from cloudenvs.registry import ENVIRONMENTS, load_definition
from cloudenvs.traces import Trace, load_trace
from cloudenvs.traces.download import locate_trace

PAPER_ENTRY_POINTS = "cloudenvs.papers"  # each is named after an environment, and leads to a `PaperSpec`


@dataclass(frozen=True)
class ReproductionRunner:
    """Runs the episodes on which one paper's claims are tested.

    Args:
        environment: The environment's short name.
        episode_count: Episodes per policy and setting.
        seed: The first episode's seed.
        trace: The workload, or None to generate it.
        threads: The number of threads.
        progress: As in `evaluate`.
        data_source: A description of the trace or the generator.
    """

    environment: str
    episode_count: int
    seed: int = 0
    trace: Trace | None = None
    threads: int = 1
    progress: ProgressCallback | None = None
    data_source: str = "generated data"

    def evaluate_policies(
        self, policies: Sequence[str] | Mapping[str, str], scenario: str = "paper", **config: Any
    ) -> pd.DataFrame:
        """Evaluate `policies` on `scenario` with the overrides in `config`.

        Returns:
            A row per seed. Indexing it by a metric gives a column per policy.
        """
        table = evaluate(
            self.environment,
            policies,
            episodes=self.episode_count,
            seed=self.seed,
            scenario=scenario,
            trace=self.trace,
            threads=self.threads,
            progress=self.progress,
            **config,
        )
        by_seed = table.pivot(index="seed", columns="policy", values=get_metric_columns(table)).astype(float)
        return by_seed.reindex(columns=list(policies), level="policy")

    def iterate_states(self, policy: str) -> Iterator[tuple[Any, int | None]]:
        """Run `policy` on the first `paper` episode. Yield the live state and the next action, or None."""
        env = CloudEnv(self.environment, scenario="paper", trace=self.trace)
        for _, _, action in iterate_episode(env, make_policy(policy, env), self.seed, policy):
            yield env.engine.states, action


@dataclass(frozen=True)
class PaperSpec:
    """How to test one paper's claims.

    Args:
        evaluate_claims: Runs the experiments with the given runner.
        episode_count: The default number of episodes per policy and setting.
        trace_name: The `fetch_trace` name of the paper's trace, or None if it generated its workload.
        day: The day of that trace, if it has several.
    """

    evaluate_claims: Callable[[ReproductionRunner], ClaimResults]
    episode_count: int
    trace_name: str | None = None
    day: str | None = None


def load_paper(environment: str) -> PaperSpec:
    """Return the paper of the environment whose short name is `environment`, or raise `InputError`."""
    papers = entry_points(group=PAPER_ENTRY_POINTS)
    if environment not in papers.names:
        raise InputError(
            f"{environment} has no paper to reproduce. Choose from: {', '.join(sorted(papers.names))}."
        )
    paper: PaperSpec = papers[environment].load()
    return paper


def select_workloads(
    environments: Sequence[str], traces: Sequence[tuple[str, Trace]]
) -> list[ReproductionRunner]:
    """Return a runner for each paper and each source of data on which it runs.

    Args:
        environments: Short names. If empty, all environments that have a paper.
        traces: The user's traces, with their labels. A paper that generated its workload replays them
            only if it is named in `environments`.

    Raises:
        InputError: If an environment has no paper, or if no selected environment can replay a trace.
    """
    workloads, paper_names = [], entry_points(group=PAPER_ENTRY_POINTS).names
    for name in environments or [name for name in ENVIRONMENTS if name in paper_names]:
        paper, definition = load_paper(name), load_definition(name)
        compatible_traces = [
            (label, trace)
            for label, trace in traces
            if isinstance(trace, definition.trace_type or ()) and (environments or paper.trace_name)
        ] or _load_fetched_trace(paper)
        for label, trace in compatible_traces:
            # Validate every trace before the first experiment starts.
            definition.build_allocation_spec(definition.create_config("paper", {}), trace)
            description = f"the trace {label} ({trace.summary().partition(';')[0]})"
            workloads.append(
                ReproductionRunner(name, paper.episode_count, trace=trace, data_source=description)
            )
        if not compatible_traces:
            hint = f"not the paper's trace (cloudenvs fetch {paper.trace_name} gets it)"
            description = f"generated data, {hint if paper.trace_name else 'as the paper did'}"
            workloads.append(ReproductionRunner(name, paper.episode_count, data_source=description))
    if unused := [label for label, trace in traces if all(trace is not used.trace for used in workloads)]:
        raise InputError(
            f"{', '.join(environments)} cannot replay {', '.join(unused)}: "
            "thermal-migration takes usage, the others jobs."
        )
    return workloads


def _load_fetched_trace(paper: PaperSpec) -> list[tuple[str, Trace]]:
    """Return the label and trace of `paper` if the trace is in the cache. Nothing is downloaded."""
    if paper.trace_name is None:
        return []
    try:
        locate_trace(paper.trace_name, None)
    except InputError:
        return []
    loaded = load_trace(paper.trace_name)
    if isinstance(loaded, dict):
        return [(f"{paper.trace_name} {day}", trace) for day, trace in loaded.items() if day == paper.day]
    return [(paper.trace_name, loaded)]
