"""Records what happens within an episode, as tables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cloudenvs.engine.definition import AllocationSpec, EnvDefinition, Recorder, read_field_descriptions
from cloudenvs.engine.engine import Engine
from cloudenvs.engine.event_log import EVENT_COLUMNS
from cloudenvs.errors import InputError
from cloudenvs.jit import Int64Array
from cloudenvs.policies.references import Policy, resolve_policy
from cloudenvs.policies.runners import PolicyRunner, iterate_episode
from cloudenvs.registry import load_definition
from cloudenvs.validation import Config
lazy from cloudenvs.traces import Trace


@dataclass(frozen=True)
class EpisodeRecord:
    """One episode in detail. Each environment's page lists its event kinds and columns.

    Attributes:
        metrics: The episode's metrics, as `evaluate` gives them.
        timeline: Rows by ascending `time_s`. Each row's values hold until the next row.
        events: A row per event: `time_s`, `kind`, `subject` (the job or VM), `source` and `destination`
            (hosts) and `value`. An index is -1 where it does not apply.
        jobs: A row per job or VM: `job`, `arrival_s`, `start_s`, `finish_s`, `host`, and more.
    """

    metrics: dict[str, float]
    timeline: pd.DataFrame
    events: pd.DataFrame
    jobs: pd.DataFrame


def record_episode(
    env_id: str,
    policy: Policy,
    seed: int = 0,
    scenario: str | None = None,
    trace: Trace | None = None,
    **config: Any,
) -> EpisodeRecord:
    """Run one episode, and return its metrics, timeline, events and jobs.

    Args:
        env_id: The environment's name or Gymnasium id.
        policy: Any one policy that `evaluate` takes.
        seed: The episode's seed.
        scenario: The named config to start from, as for `evaluate`.
        trace: A trace from `load_trace`, or None to generate the workload.
        **config: Config keys that override the scenario's.
    """
    definition = load_definition(env_id)
    settings = definition.create_config(definition.select_scenario(scenario, config, trace), config)
    return record_runner(definition, settings, trace, resolve_policy(definition, policy), seed)


def record_runner(
    definition: EnvDefinition, config: Config, trace: Trace | None, runner: PolicyRunner, seed: int
) -> EpisodeRecord:
    """Record `runner` in the episode of `seed`, for a resolved `definition`, `config` and `trace`.

    The policy runs in a plain environment. Its actions are then replayed in one that keeps a log.
    """
    if definition.load_recorder is None:
        raise InputError(f"Environment {definition.name!r} has no recorder.")
    recorder = definition.load_recorder()
    with runner.activate_scope():
        env, policy = runner.create_env(definition, config, trace)
        steps = iterate_episode(env, policy, seed, runner.label)
        actions = np.array([int(action) for _, _, action in steps if action is not None], np.int64)
    get_sample = getattr(recorder.RecordingState, "get_sample", None)
    sample_columns = ["time_s", *(read_field_descriptions(get_sample) if get_sample else ())]
    sizes = {"logged_events": 0, "logged_samples": 0, "sample_columns": len(sample_columns)}
    log: Any = _replay_actions(definition, recorder, env.config, trace, sizes, seed, actions).states
    sizes |= {"logged_events": log.logged_event_count, "logged_samples": log.logged_sample_count}
    engine = _replay_actions(definition, recorder, env.config, trace, sizes, seed, actions)
    log = engine.states

    events = pd.DataFrame(log.logged_events, columns=list(EVENT_COLUMNS))
    events = events.astype(dict.fromkeys(EVENT_COLUMNS[1:-1], np.int64))
    events["kind"] = pd.Categorical.from_codes(events["kind"], pd.Index(list(recorder.EVENT_KINDS)))
    events = events.sort_values("time_s", kind="stable", ignore_index=True)
    samples = pd.DataFrame(log.logged_samples, columns=sample_columns)
    timeline, jobs = recorder.build_timeline(log, events, samples), recorder.build_job_table(log, events)
    return EpisodeRecord(engine.label_metrics(engine.metrics[0]), timeline, events, jobs)


def _replay_actions(
    definition: EnvDefinition,
    recorder: Recorder,
    config: Config,
    trace: Trace | None,
    log_sizes: dict[str, int],
    seed: int,
    actions: Int64Array,
) -> Engine:
    """Replay `actions` with logs of `log_sizes`. A run with empty logs finds the sizes that are needed."""

    def build_allocation_spec(config: Config, trace: Trace | None) -> AllocationSpec:
        spec = definition.build_allocation_spec(config, trace)
        return spec._replace(sizes=spec.sizes | log_sizes)

    recording = replace(
        definition, state_class=recorder.RecordingState, build_allocation_spec=build_allocation_spec
    )
    engine = Engine(recording, config, trace)
    engine.loops.replay_actions(engine.states, seed, actions, engine.metrics[0])
    return engine
