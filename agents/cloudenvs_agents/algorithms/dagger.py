"""Imitates a baseline by DAgger (Ross et al., 2011): the student acts, and the expert labels its states."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudenvs.errors import InputError
from cloudenvs.policies.registry import find_policy, make_policy
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.training_setup import TrainingSetup, sample_training_seed

try:
    import torch

    from cloudenvs.adapters.sb3_vec_env import CloudVecEnv
except ImportError as error:
    raise InputError("Imitation needs PyTorch: install cloudenvs with its [train] extra.") from error

from cloudenvs_agents.network.pytorch import MASKED_SCORE, CandidateScorer, NormalizedInputs

ROUND_COUNT, UPDATES_PER_ROUND, BATCH_SIZE = 8, 900, 128
STEPS_PER_ROUND, DEMONSTRATIONS_PER_ROUND = 120_000, 16_000
MAX_BUFFER_ROWS = 500_000  # steps are subsampled whenever they hold this many candidate rows
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.03
INVERSE_TEMPERATURE = 8.0  # logits per unit of score, so that small weights can give confident choices

Demonstrations = dict[str, NDArray[Any]]  # a batch of observations, and the expert's `action`


class _Batch(NamedTuple):
    inputs: NormalizedInputs
    actions: torch.Tensor
    is_incorrect: torch.Tensor  # candidates whose features differ from those of the expert's action


def imitate_policy(setup: TrainingSetup, expert: str, initial: Agent) -> Agent:
    """Return the agent `initial`, trained on `setup` to act as the policy `expert` does."""
    torch.set_num_threads(1)  # more threads slow down batches this small
    rng, scorer = np.random.default_rng(setup.seed), CandidateScorer.from_agent(initial)
    optimizer = torch.optim.AdamW(
        scorer.parameters(), LEARNING_RATE, (0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, ROUND_COUNT * UPDATES_PER_ROUND)
    batches: list[_Batch] = []
    for _ in range(ROUND_COUNT):
        samples = _collect_demonstrations(
            setup, expert, scorer.to_agent(setup.environment) if batches else None, rng
        )
        order = rng.permutation(len(samples["action"]))
        starts = range(0, len(order), BATCH_SIZE)
        batches += [_build_batch(scorer, samples, order[start : start + BATCH_SIZE]) for start in starts]
        for index in rng.integers(len(batches), size=UPDATES_PER_ROUND if batches else 0):
            optimizer.zero_grad()
            _compute_loss(scorer, batches[index]).backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(scorer.parameters(), 1.0, foreach=True)
            optimizer.step()
            schedule.step()
    return scorer.to_agent(setup.environment)


def _compute_loss(scorer: CandidateScorer, batch: _Batch) -> torch.Tensor:
    """Return the mean cross-entropy. Candidates with the features of the expert's action count as correct."""
    logits = (INVERSE_TEMPERATURE * scorer.score_inputs(batch.inputs)).log_softmax(dim=1)
    correct_logits = logits.masked_fill(batch.is_incorrect, MASKED_SCORE)
    return (correct_logits.log_softmax(dim=1) - correct_logits).gather(1, batch.actions[:, None]).mean()


def _build_batch(scorer: CandidateScorer, samples: Demonstrations, indices: NDArray[np.int64]) -> _Batch:
    observations = {key: torch.from_numpy(values[indices]) for key, values in samples.items()}
    rows, actions = observations["candidates"], observations.pop("action")
    expert_rows = rows[torch.arange(len(rows)), actions, None]
    return _Batch(scorer.normalize_inputs(observations), actions, (rows != expert_rows).any(dim=2))


def _collect_demonstrations(
    setup: TrainingSetup, expert: str, student: Agent | None, rng: np.random.Generator
) -> Demonstrations:
    """Run about one episode in each of many environments, and return a balanced sample of the steps."""
    seed = sample_training_seed(rng)
    policy = find_policy(setup.environment, expert).bind(setup.create_engine())
    episode_length = int(policy.run_rollouts(np.array([seed]))[0, 0])
    num_envs = int(np.clip(STEPS_PER_ROUND // episode_length, 2, 256))
    engine = setup.create_engine(num_envs)
    steps = islice(_iterate_steps(CloudVecEnv(engine, 1, None), expert, student, seed), episode_length)
    chunk_length = max(MAX_BUFFER_ROWS // (num_envs * engine.action_count), 1)
    sample_count = min(DEMONSTRATIONS_PER_ROUND, 4 * MAX_BUFFER_ROWS // engine.action_count)
    samples = []
    while chunk := list(islice(steps, chunk_length)):
        target_count = sample_count / episode_length * len(chunk)
        samples.append(_sample_steps(setup, _concatenate_batches(chunk), target_count, rng))
    return _concatenate_batches(samples)


def _iterate_steps(
    envs: CloudVecEnv, expert: str, student: Agent | None, seed: int
) -> Iterator[Demonstrations]:
    expert_policy = make_policy(expert, envs)
    student_policy = student and make_policy(student.to_policy(), envs)
    envs.seed(seed)
    observations = envs.reset()
    while True:
        actions = expert_policy.select_action()
        yield observations | {"action": actions}
        observations = envs.step(student_policy.select_action() if student_policy else actions)[0]


def _concatenate_batches(batches: list[Demonstrations]) -> Demonstrations:
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def _sample_steps(
    setup: TrainingSetup, steps: Demonstrations, target_count: float, rng: np.random.Generator
) -> Demonstrations:
    """Sample about `target_count` steps with several valid actions, favoring rare phases and actions."""
    flags = steps["context"][:, np.isin(steps["context"], (0, 1)).all(axis=0)]
    strata = 2 * flags @ 2.0 ** np.arange(flags.shape[1])
    if "is_pass" in (features := list(setup.definition.candidate_descriptions)):
        strata += steps["candidates"][np.arange(len(strata)), steps["action"], features.index("is_pass")]
    indices = np.flatnonzero(steps["action_mask"].sum(axis=1) > 1)
    _, stratum_indices, counts = np.unique(strata[indices], return_inverse=True, return_counts=True)
    weights = counts[stratum_indices] ** -0.5
    selected = indices[rng.random(len(indices)) * weights.sum() < target_count * weights]
    return {key: values[selected] for key, values in steps.items()}
