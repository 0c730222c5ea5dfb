"""Tunes a heuristic's parameters: a coarse grid, and then CMA-ES for mixed variables from its best point."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from cmaes import CatCMAwM

from cloudenvs.errors import InputError
from cloudenvs.experiments.episodes import MAX_EPISODES
from cloudenvs.experiments.evaluation import evaluate
from cloudenvs.experiments.rollouts import ProgressCallback
from cloudenvs.jit import Float64Array
from cloudenvs.traces import Jobs, Trace, Usage
from cloudenvs.validation import validate_int_range
from cloudenvs_agents.parameter_space import Parameters, ParameterSpace
from cloudenvs_agents.training_setup import (
    FIRST_VALIDATION_SEED,
    TrainingSetup,
    create_setup,
    sample_training_seed,
    validate_minutes,
)

POPULATION_SIZE = 12
INITIAL_SIGMA = 0.4  # in the coordinates of `RealDimension`
VALIDATION_FACTOR = 8  # validation episodes per episode of a trial
MAX_TRIALS = 10**9


class TuningResult(NamedTuple):
    """What `tune` returns.

    Attributes:
        policy: The tuned policy as `name(key=value, ...)`, which `evaluate` and `--policy` take.
        parameters: The parameters in `policy`.
        initial_cost: The validation cost before tuning.
        cost: The validation cost of `policy`.
    """

    policy: str
    parameters: dict[str, Any]
    initial_cost: float
    cost: float


@dataclass
class _Search:
    """The stages of one search. Points that are compared with each other run on the same seeds."""

    setup: TrainingSetup
    space: ParameterSpace
    episode_count: int
    trial_count: int | None
    deadline: float
    progress: ProgressCallback | None
    rng: np.random.Generator = field(init=False)

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.setup.seed)

    def compute_costs(
        self, points: Sequence[Parameters], episode_count: int, first_seed: int, trace: Trace | None
    ) -> Float64Array:
        """Return the mean cost of each of `points`, or infinity for one that fails."""
        setup, spec = self.setup, self.space.spec
        specs = {
            str(index): replace(spec, parameters={**spec.parameters, **point})
            for index, point in enumerate(points)
        }
        arguments = episode_count, first_seed, setup.scenario, trace, setup.threads
        table = evaluate(setup.environment, specs, *arguments, **setup.overrides)
        return table.groupby("policy")["cost"].mean().reindex(list(specs), fill_value=math.inf).to_numpy()

    def _compute_training_costs(self, points: Sequence[Parameters], episode_count: int) -> Float64Array:
        return self.compute_costs(points, episode_count, sample_training_seed(self.rng), self.setup.trace)

    def search_grid(self) -> Parameters:
        """Return the best grid point, by successive halving: fewer points get more episodes each round."""
        points, episode_count = self.space.build_grid(), math.ceil(self.episode_count / 2)
        total_costs = np.zeros(len(points))
        while True:
            total_costs += episode_count * self._compute_training_costs(points, episode_count)
            kept = np.argsort(total_costs, kind="stable")[: math.ceil(len(points) / 3)]
            points, total_costs, episode_count = (
                [points[i] for i in kept],
                total_costs[kept],
                2 * episode_count,
            )
            if len(points) == 1 or time.monotonic() >= self.deadline:
                return points[0]

    def run_optimizer(self, start: Parameters) -> list[Parameters]:
        """Run CMA-ES from `start`, and return its estimates of the best point."""
        optimizer = self._create_optimizer(start)
        elites: list[list[Parameters]] = []
        while time.monotonic() < self.deadline and len(elites) * POPULATION_SIZE < (
            self.trial_count or math.inf
        ):
            solutions = [optimizer.ask() for _ in range(POPULATION_SIZE)]
            points = [start | self._decode_solution(solution) for solution in solutions]
            # New seeds for each generation, so that the search cannot overfit a fixed sample.
            costs = self._compute_training_costs(points, self.episode_count)
            optimizer.tell(list(zip(solutions, costs, strict=True)))
            elites.append(
                [points[index] for index in np.argsort(costs, kind="stable")[: POPULATION_SIZE // 3]]
            )
            if self.progress and self.trial_count:
                finished_count = min(len(elites) * POPULATION_SIZE, self.trial_count)
                self.progress(self.space.name, finished_count, self.trial_count)
            if not np.ptp(costs) or optimizer.should_stop():  # converged, perhaps on noise: restart there
                optimizer = self._create_optimizer(elites[-1][0])
        # An average over generations has less noise, but lags while the search is still moving.
        windows = (elites[-1:], elites[len(elites) * 2 // 3 :]) if elites else ()
        return [
            self.space.compute_center([point for elite in window for point in elite]) for window in windows
        ]

    def _create_optimizer(self, start: Parameters) -> Any:
        reals, integers, categories = self.space.reals, self.space.integers, self.space.categories
        mean = [real.encode_value(start[name]) for name, real in reals.items()]
        mean += [start[name] for name in integers]
        widths = [1.0] * len(reals) + [max(np.ptp(values) / 4, 2.0) for values in integers.values()]
        return CatCMAwM(
            [(real.encode_value(real.low), real.encode_value(real.high)) for real in reals.values()] or None,
            list(integers.values()) or None,
            list(map(len, categories.values())) or None,
            POPULATION_SIZE,
            np.array(mean, float),
            INITIAL_SIGMA,
            np.diag(np.square(widths)),
            seed=int(self.rng.integers(2**32)),
        )

    def _decode_solution(self, solution: Any) -> Parameters:
        point: Parameters = {}
        for index, (name, real) in enumerate(self.space.reals.items()):
            point[name] = real.decode_coordinate(solution.x[index])
        for index, name in enumerate(self.space.integers):
            point[name] = int(solution.z[index])
        for index, (name, choices) in enumerate(self.space.categories.items()):
            point[name] = choices[solution.c[index].argmax()]
        return point


def tune(
    env_id: str,
    policy: str,
    *,
    minutes: float | None = None,
    trials: int | None = None,
    episodes: int | None = None,
    scenario: str | None = None,
    trace: Jobs | Usage | None = None,
    split: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    **config: Any,
) -> TuningResult:
    """Tune a heuristic's real, integer and categorical parameters.

    The result is the best on validation episodes of the initial values, the best point of a coarse grid and
    the optimizer's estimates.

    Args:
        env_id: The environment's short name or Gymnasium id.
        policy: The heuristic's name, optionally with initial values: `size-aware(skip=0.5)`.
        minutes: The search time. The default is 1, unless `trials` is given.
        trials: The number of points that the optimizer evaluates after the grid, rounded up to whole
            generations. Without `minutes`, the result does not depend on the machine's speed or `threads`.
        episodes: The episodes per trial. Validation runs eight times as many, which by default is about
            the number that `bench` runs.
        scenario: A named set of config values. The default is that of `train`.
        trace: A trace from `load_trace`, which is split as `train` splits it.
        split: The part of `trace` to use for both search and validation, or "all".
        seed: Seeds the search and its episodes.
        threads: The number of threads. The default is one per core.
        progress: With `trials`, called as `progress(name, finished_count, trials)` after each generation.
        **config: Config keys that override the scenario's.

    Raises:
        InputError: If an argument is invalid, or `policy` has no parameter.
    """
    if isinstance(trace, Mapping | list | tuple) or "variants" in config:
        raise InputError("tune takes one config and one trace. Tune for each of them separately.")
    if trials is None:
        minutes = 1.0 if minutes is None else minutes
    else:
        validate_int_range("trials", trials, 1, MAX_TRIALS)
    if minutes is not None:
        validate_minutes(minutes)
    setup = create_setup(env_id, scenario, trace, split, seed, threads, **config)
    if episodes is None:
        episodes = math.ceil(setup.definition.get_episode_count(setup.scenario) / VALIDATION_FACTOR)
    episodes = validate_int_range("episodes", episodes, 1, MAX_EPISODES // 100)
    space = ParameterSpace(env_id, policy, setup.create_engine().action_count)
    deadline = time.monotonic() + 60 * (minutes or math.inf)
    search = _Search(setup, space, episodes, trials, deadline, progress)
    finalists = [space.initial_parameters, search.search_grid()]
    if space.reals or space.integers:
        finalists += search.run_optimizer(finalists[-1])
    validation_trace = setup.validation_trace or setup.trace
    costs = search.compute_costs(
        finalists, VALIDATION_FACTOR * episodes, FIRST_VALIDATION_SEED, validation_trace
    )
    best = finalists[int(costs.argmin())]
    return TuningResult(space.format_policy(best), best, float(costs[0]), float(costs.min()))
