"""Evolution strategies over compiled rollouts: antithetic perturbations with common seeds, and Adam."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from cloudenvs.engine.bound_policy import BoundPolicy
from cloudenvs.jit import Float32Array, Float64Array, Int64Array
from cloudenvs.validation import Config, validate_model
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.algorithms.optimizers import Adam
from cloudenvs_agents.storage import Arrays
from cloudenvs_agents.training_setup import TAIL_METRIC, TrainingSetup, sample_training_seed
from cloudenvs_agents.weight_space import WeightSpace
from cloudenvs_agents.workers import WorkerPool


class EsSettings(Config):
    """The hyperparameters of evolution strategies."""

    pair_count: int = Field(default=64, ge=1, le=100_000, description="Antithetic pairs per generation")
    episode_count: int = Field(default=2, ge=1, le=10_000, description="Episodes for each side of a pair")
    sigma: float = Field(default=0.05, gt=0, description="Standard deviation of a perturbation")
    learning_rate: float = Field(default=0.02, gt=0, description="Adam's initial learning rate")
    final_lr_fraction: float = Field(
        default=0.02, ge=0, le=1, description="The learning rate falls to this fraction"
    )
    weight_decay: float = Field(
        default=0.0, ge=0, description="Bounds the weights, so that sigma stays significant"
    )


SETTINGS = {
    "provisioning": EsSettings(pair_count=128, episode_count=4, sigma=0.03, weight_decay=0.02),
    "pool-balancing": EsSettings(pair_count=128, episode_count=1, sigma=0.04, weight_decay=0.02),
    "edge-clustering": EsSettings(pair_count=256, episode_count=1, learning_rate=0.03, weight_decay=0.04),
    "consolidation": EsSettings(pair_count=128, episode_count=1, weight_decay=0.02),
    "thermal-migration": EsSettings(pair_count=32, episode_count=1, sigma=0.03, learning_rate=0.01),
}


class PairTask(NamedTuple):
    """An antithetic pair: the index of its `variant`, its episodes' `seeds`, and its `perturbation`."""

    variant: int
    seeds: Int64Array
    perturbation: Float32Array


class PairWorker:
    """Rolls out vectors of `space` in the variants of `setup`."""

    def __init__(self, setup: TrainingSetup, space: WeightSpace) -> None:
        self.setup, self.space, self.weights = setup, space, space.initial_vector
        self.policies: dict[int, tuple[BoundPolicy, Callable[[Float64Array], None]]] = {}

    def load_weights(self, weights: Float64Array) -> None:
        """Take the `weights` that the following tasks perturb."""
        self.weights = weights

    def run_task(self, task: PairTask) -> Float64Array:
        """Return the mean metrics of the plus side and of the minus side of `task`."""
        if task.variant not in self.policies:
            policy = self.space.initial.to_policy().bind(self.setup.create_engine(variant=task.variant))
            self.policies[task.variant] = policy, self.space.create_writer(policy.memory)
        (policy, write_weights), metrics = self.policies[task.variant], []
        for weights in (self.weights + task.perturbation, self.weights - task.perturbation):
            write_weights(weights)
            metrics.append(policy.run_rollouts(task.seeds))
        return np.mean(metrics, axis=1)


class EsLearner:
    """Trains an agent by evolution strategies. The result depends on neither the threads nor the executor.

    Args:
        setup: What to train on.
        initial: The agent to start from.
        executor: Runs the rollouts, in place of `setup.threads` threads.
        hyperparameters: Values of `EsSettings` that replace the environment's defaults.
    """

    def __init__(
        self,
        setup: TrainingSetup,
        initial: Agent,
        executor: Executor | None = None,
        hyperparameters: Mapping[str, Any] | None = None,
    ) -> None:
        values = dict(SETTINGS.get(setup.environment, EsSettings()))
        if initial.is_trained:  # large steps would undo the warm start
            values |= {"sigma": 0.6 * values["sigma"], "learning_rate": 0.3 * values["learning_rate"]}
        self.settings = settings = validate_model(
            EsSettings, {**values, **(hyperparameters or {})}, "hyperparameter"
        )
        self.setup, self.space, self.tail_weight = setup, WeightSpace(initial), 0.0
        self.optimizer = Adam(self.space, settings)
        self.pool = WorkerPool(partial(PairWorker, setup, self.space), setup.threads, executor)

    def run_iteration(self, progress: float) -> int:
        """Run one generation, at the fraction `progress` of the run. Return the steps taken."""
        settings, weights = self.settings, self.optimizer.weights
        rng = np.random.default_rng([self.setup.seed, self.optimizer.step_count])
        directions = rng.standard_normal((settings.pair_count, len(weights)), np.float32)
        offsets = np.arange(settings.pair_count * settings.episode_count).reshape(settings.pair_count, -1)
        seeds = sample_training_seed(rng) + offsets
        variants = rng.integers(len(self.setup.variants), size=settings.pair_count).tolist()
        tasks = list(map(PairTask, variants, seeds, settings.sigma * directions, strict=True))
        metrics = np.array(self.pool.run_tasks(weights, tasks))
        gains = np.diff(self._compute_losses(metrics), axis=1)[:, 0]  # of the plus side over the minus side
        gains = np.clip(gains / (np.abs(gains).mean() + 1e-12), -3, 3)  # limits the effect of outliers
        self.optimizer.apply_gradient(np.einsum("p,pw->w", gains, directions) / settings.pair_count, progress)
        return round(metrics[..., 0].sum() * settings.episode_count)

    def _compute_losses(self, metrics: Float64Array) -> Float64Array:
        names = list(self.setup.definition.metric_descriptions)
        costs = metrics[..., names.index("cost")]
        losses = np.log(costs + 1e-12) if costs.min() >= 0 else costs  # a user's costs may be negative
        if self.tail_weight:
            losses = losses + self.tail_weight * np.log(metrics[..., names.index(TAIL_METRIC)] + 1e-12)
        return losses

    def update_tail_penalty(self, excess: float) -> None:
        """Raise the p99's weight in the loss while validation finds an `excess`, and lower it otherwise."""
        self.tail_weight = max(self.tail_weight + (min(0.02 + excess, 0.1) if excess else -0.01), 0.0)

    def get_agent(self) -> Agent:
        """Return the agent at the mean of the search distribution."""
        return self.space.create_agent(self.optimizer.weights)

    def get_state(self) -> Arrays:
        """Return what a checkpoint needs."""
        return self.optimizer.get_state() | {"tail_weight": np.asarray(self.tail_weight)}

    def restore_state(self, state: Arrays) -> None:
        """Continue from a `state` that `get_state` returned."""
        self.optimizer.restore_state(state)
        self.tail_weight = float(state["tail_weight"])
