"""A compiled policy gradient with input-dependent baselines (Mao et al., 2019).

The arrivals cause most of the variance of a return. So several episodes are sampled with each seed, and each
is compared with the others at the same simulated time. There is no critic, and each sample is used once.
"""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from cloudenvs.engine.engine import Engine
from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.jit import Float64Array
from cloudenvs.jit.cache import compile_entry_point, get_array_type
from cloudenvs.parallel import get_cancellation_flag
from cloudenvs.registry import load_definition
from cloudenvs.validation import Config, validate_model
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.algorithms.optimizers import Shampoo
from cloudenvs_agents.algorithms.trajectories import (
    INVERSE_TEMPERATURE,
    TrajectorySampler,
    compute_group_gradient,
    sample_action,
)
from cloudenvs_agents.network.backward import ScorerGradient
from cloudenvs_agents.network.compiled import compute_padded_sizes
from cloudenvs_agents.storage import Arrays
from cloudenvs_agents.training_setup import TrainingSetup, sample_training_seed
from cloudenvs_agents.weight_space import WeightSpace
from cloudenvs_agents.workers import WorkerPool

NO_OP_FEATURE = "is_pass"
INITIAL_CAPACITY = 2**13  # decisions per group; the buffers double when they are full
ROWS_PER_DECISION = 4


class PgSettings(Config):
    """The hyperparameters of the policy gradient."""

    group_count: int = Field(default=8, ge=1, le=10_000, description="Seeds per update")
    group_size: int = Field(default=4, ge=2, le=100, description="Episodes sampled with each seed")
    learning_rate: float = Field(default=0.008, gt=0, description="The initial learning rate")
    final_lr_fraction: float = Field(
        default=0.02, ge=0, le=1, description="The learning rate falls to this fraction"
    )
    weight_decay: float = Field(default=0.0, ge=0, description="Decoupled weight decay, as in AdamW")
    horizon: float = Field(
        default=10.0, ge=1e-6, description="Time constant of the discount, in episode durations"
    )
    entropy_weight: float = Field(default=0.003, ge=0, description="Initial entropy bonus, which falls to 0")
    no_op_bonus: float = Field(default=0.0, description="Added to the no-op's initial logit")
    no_op_priors: dict[str, Annotated[float, Field(gt=0, lt=1)]] = Field(
        default={}, description="Prior probability of the no-op, by the context flag of a phase"
    )
    prior_weight: float = Field(
        default=0.0, ge=0, description="Initial weight of `no_op_priors`, which falls to 0"
    )
    min_row_weight: float = Field(
        default=0.05,
        ge=0,
        le=1,
        description="Less probable candidates enter the gradient by sampling; 0 is exact",
    )


SETTINGS = {
    "provisioning": PgSettings(horizon=0.25, learning_rate=0.012),
    "pool-balancing": PgSettings(horizon=0.15),
    "edge-clustering": PgSettings(horizon=1.0),
    "consolidation": PgSettings(group_count=4, horizon=0.04, learning_rate=0.01, no_op_bonus=2.0),
    # Random migrations do harm, so without a prior the no-op saturates before good ones are found. In host
    # selection the no-op only cancels a migration, which hides what the selection of its VM was worth.
    "thermal-migration": PgSettings(
        group_count=4,
        horizon=0.1,
        entropy_weight=0.0,
        no_op_bonus=5.5,
        no_op_priors={"picking_vm": 0.7, "picking_host": 0.02},
        prior_weight=0.05,
    ),
}


class GroupTask(NamedTuple):
    """One group: the index of its variant, its episodes' `seed`, and the sampler's scalar `parameters`."""

    variant: int
    seed: int
    parameters: dict[str, float]


class GroupWorker:
    """Samples groups in the variants of `setup` under `settings`, and returns their gradients in `space`."""

    def __init__(self, setup: TrainingSetup, space: WeightSpace, settings: PgSettings) -> None:
        self.setup, self.space, self.settings, self.weights = setup, space, settings, space.initial_vector
        self.engines: dict[int, Engine] = {0: setup.create_engine(variant=0)}
        self.gradient = ScorerGradient.allocate(1, compute_padded_sizes(space.initial.tensors), {})
        self.gradient_views = space.get_views(self.gradient)
        state_class, sampler_class = setup.definition.state_class, TrajectorySampler
        self.policy_address = compile_entry_point("pg", sample_action, state_class, sampler_class).address
        types = sampler_class, ScorerGradient, get_array_type(float), get_array_type(bool)
        self.compute_gradient = compile_entry_point("pg", compute_group_gradient, *types).call
        self.run_rollouts = self.engines[0].loops.run_rollouts
        self._allocate_sampler(self.engines[0].action_count, INITIAL_CAPACITY)

    def _allocate_sampler(self, action_count: int, capacity: int) -> None:
        settings, self.action_count, self.capacity = self.settings, action_count, capacity
        sizes = {"decisions": capacity, "rows": ROWS_PER_DECISION * capacity, "actions": action_count}
        sizes["episode_bounds"] = settings.group_size + 1
        sampler = self.sampler = TrajectorySampler.allocate_memory(1, [sizes], {}, self.space.initial.tensors)
        sampler.horizon, sampler.min_row_weight = settings.horizon, settings.min_row_weight
        features = self.setup.definition.context_descriptions
        sampler.no_op_priors[:] = [settings.no_op_priors.get(name, 0.0) for name in features]
        self.write_weights = self.space.create_writer(sampler)
        self.write_weights(self.weights)

    def load_weights(self, weights: Float64Array) -> None:
        """Take the `weights` for the tasks that follow."""
        self.weights = weights
        self.write_weights(weights)

    def run_task(self, task: GroupTask) -> tuple[Float64Array, int]:
        """Sample the episodes of `task`, and return their gradient and their step count."""
        if task.variant not in self.engines:
            self.engines[task.variant] = self.setup.create_engine(variant=task.variant)
        engine, cancelled = self.engines[task.variant], get_cancellation_flag()
        if engine.action_count > self.action_count:
            self._allocate_sampler(engine.action_count, self.capacity)
        seeds = np.full(self.settings.group_size, task.seed, np.int64)
        metrics = np.empty((len(seeds), engine.metrics.shape[1]))
        counters = {"noise_seed": task.seed, "episode_count": 0, "decision_count": 0, "saved_row_count": 0}
        while True:
            for name, value in (counters | task.parameters).items():
                setattr(self.sampler, name, value)
            arguments = engine.states, self.policy_address, self.sampler, seeds, metrics, cancelled
            if self.run_rollouts(*arguments) == len(seeds):
                break
            if cancelled[0]:
                raise KeyboardInterrupt
            self._allocate_sampler(self.action_count, 2 * self.capacity)
        self.compute_gradient(self.sampler, self.gradient, metrics[:, 1].copy(), cancelled)
        gradient = np.concatenate(self.gradient_views, axis=None, dtype=float)
        return gradient, int(metrics[:, 0].sum())


def _add_no_op_bonus(agent: Agent, bonus: float) -> Agent:
    """Return `agent` with `bonus` added to the logit of the no-op."""
    features, tensors = list(load_definition(agent.environment).candidate_descriptions), agent.tensors
    if not bonus:
        return agent
    if NO_OP_FEATURE not in features:
        raise InputError(f"no_op_bonus={bonus} needs a candidate feature named {NO_OP_FEATURE!r}.")
    index, direct = features.index(NO_OP_FEATURE), tensors["direct"].copy()
    inputs = (np.arange(2) - tensors["candidate_shift"][index]) * tensors["candidate_scale"][index]
    unset, is_set = inputs / (1 + np.abs(inputs) / 4)
    direct[index] += bonus / INVERSE_TEMPERATURE / (is_set - unset)
    return replace(agent, tensors={**tensors, "direct": direct})


class PgLearner:
    """Trains an agent by the policy gradient. The result depends on neither the threads nor the executor.

    Args:
        setup: What to train on.
        initial: The agent to start from.
        executor: Samples the groups, in place of `setup.threads` threads.
        hyperparameters: Values of `PgSettings` that replace the environment's defaults.
    """

    def __init__(
        self,
        setup: TrainingSetup,
        initial: Agent,
        executor: Executor | None = None,
        hyperparameters: Mapping[str, Any] | None = None,
    ) -> None:
        values = dict(SETTINGS.get(setup.environment, PgSettings()))
        if initial.is_trained:  # large steps and a prior would undo the warm start
            values |= {
                "learning_rate": 0.3 * values["learning_rate"],
                "prior_weight": 0.0,
                "no_op_bonus": 0.0,
            }
        self.settings = settings = validate_model(
            PgSettings, {**values, **(hyperparameters or {})}, "hyperparameter"
        )
        for name in settings.no_op_priors.keys() - setup.definition.context_descriptions.keys():
            raise make_unknown_choice_error("context feature", name, setup.definition.context_descriptions)
        self.setup, self.space = setup, WeightSpace(_add_no_op_bonus(initial, settings.no_op_bonus))
        self.optimizer = Shampoo(self.space, settings)
        self.pool = WorkerPool(partial(GroupWorker, setup, self.space, settings), setup.threads, executor)

    def run_iteration(self, progress: float) -> int:
        """Update the weights once, at the fraction `progress` of the run. Return the steps taken."""
        settings, rng = self.settings, np.random.default_rng([self.setup.seed, self.optimizer.step_count])
        parameters = {
            "entropy_weight": settings.entropy_weight * (1 - progress),
            "prior_weight": settings.prior_weight * (1 - progress),
        }
        variants = rng.integers(len(self.setup.variants), size=settings.group_count).tolist()
        tasks = [GroupTask(variant, sample_training_seed(rng), parameters) for variant in variants]
        gradients, step_counts = zip(*self.pool.run_tasks(self.optimizer.weights, tasks), strict=True)
        self.optimizer.apply_gradient(np.mean(gradients, axis=0), progress)
        return sum(step_counts)

    def update_tail_penalty(self, excess: float) -> None:
        """Ignore `excess`: the return has no tail term, so it only affects which agent is saved."""

    def get_agent(self) -> Agent:
        """Return the current weights."""
        return self.space.create_agent(self.optimizer.weights)

    def get_state(self) -> Arrays:
        """Return what a checkpoint needs."""
        return self.optimizer.get_state()

    def restore_state(self, state: Arrays) -> None:
        """Continue from a `state` that `get_state` returned."""
        self.optimizer.restore_state(state)
