"""States what an experiment simulated: in sentences, and as the config keys that took effect."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from cloudenvs.engine.engine import Variant
from cloudenvs.experiments.episodes import EpisodeSet
from cloudenvs.formatting import format_count
from cloudenvs.policies.registry import PolicySpec
from cloudenvs.policies.runners import CompiledPolicyRunner
from cloudenvs.validation import Config

# Part of a workload is sampled only during its episode, so descriptions and bounds need a finished one.
FIRST_VALID = PolicySpec(
    "cloudenvs.engine.rule:FirstValid", "Completes an episode", label="first valid action"
)
MAX_DESCRIBED_EPISODES = 10
MAX_DESCRIBED_STEPS = 10_000  # no further episode starts after this many steps
MAX_DESCRIBED_VARIANTS = 10

type StateCallback = Callable[
    [int, int, Any], None
]  # takes the indices of trace and seed, and the final state


def describe_simulation(episodes: EpisodeSet, on_state: StateCallback | None = None) -> list[str]:
    """Return a paragraph on what `episodes` simulate, for each trace and each of the first variants.

    It runs the first few episodes. Unless they are variants, `on_state` receives each, to save a second run.
    """
    if (describe := episodes.definition.describe_simulation) is None:
        return []
    paragraphs = []
    for trace_index, (name, trace) in enumerate(episodes.traces.items()):
        variants = episodes.variants.get(name, [Variant(episodes.config, trace)])
        callback = partial(on_state, trace_index) if on_state and not episodes.variants else None
        for index, variant in enumerate(variants[:MAX_DESCRIBED_VARIANTS]):
            labels = [f"Trace {name}"] * (len(episodes.traces) > 1) + [f"variant {index}"] * bool(
                episodes.variants
            )
            text = " ".join(describe(*variant, _iterate_final_states(episodes, variant, callback)))
            paragraphs.append(f"{', '.join(labels)}: {text}" if labels else text)
    if episodes.variants:
        paragraphs.insert(0, f"Each episode drew one of {format_count(len(variants), 'variant')}.")
    return paragraphs


def _iterate_final_states(
    episodes: EpisodeSet, variant: Variant, on_state: Callable[[int, Any], None] | None
) -> Iterator[Any]:
    policy = CompiledPolicyRunner("", "", FIRST_VALID).bind_policy(episodes.definition, *variant)
    state: Any = policy.engine.states
    step_count = 0
    for seed_index in range(min(len(episodes.seeds), MAX_DESCRIBED_EPISODES)):
        policy.run_rollouts(episodes.seeds[seed_index : seed_index + 1])
        step_count += state.step_count
        if on_state:
            on_state(seed_index, state)
        yield state
        if step_count >= MAX_DESCRIBED_STEPS:
            return


def dump_effective_config(config: Config, has_trace: bool) -> dict[str, Any]:
    """Return `config` as JSON values, without keys that its machines replace, or a trace if `has_trace`."""
    replaced = set(getattr(config, "replaced_by_trace", ()) if has_trace else ())
    if machines := getattr(config, "machines", None):
        # A column also replaces the config key of its name, as `idle_w` does.
        replaced |= {*getattr(config, "replaced_by_machines", ()), *machines}
        replaced |= {"domains"} if "domain" in machines else set()
    return config.model_dump(mode="json", exclude=replaced)
