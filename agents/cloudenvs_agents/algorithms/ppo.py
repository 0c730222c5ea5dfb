"""The MaskablePPO of `make_ppo` as a resumable learner."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cloudenvs.errors import InputError
from cloudenvs.policies.registry import find_policy
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.storage import Arrays
from cloudenvs_agents.training_setup import TrainingSetup

try:
    import sb3_contrib  # noqa: F401
    import torch
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.utils import ConstantSchedule, set_random_seed
    from torch.utils import tensorboard  # noqa: F401 - SB3 would fail later, and less clearly
except ImportError as error:
    raise InputError(f"PPO needs PyTorch: install cloudenvs with its [train] extra ({error}).") from error

from cloudenvs.adapters.sb3_vec_env import CloudVecEnv
from cloudenvs_agents.event_writer import EventWriter
from cloudenvs_agents.network.pytorch import CandidateScorer
from cloudenvs_agents.sb3.model import build_ppo
from cloudenvs_agents.sb3.settings import get_settings

# A warm start's critic first learns alone. The actor then takes small steps, which preserve what it knows.
WARMUP_ROLLOUT_COUNT, WARM_START_LR_FRACTION = 8, 0.05
WARM_START_EXPLORATION = 0.08  # the initial fraction of actions that are not greedy
MAX_STORED_ACTIONS = 8_000_000  # keeps a checkpoint within the file size limit
_CHECKPOINT_KEYS = {"inverse_temperature": "sharpness"}


class PpoLearner:
    """Trains on `setup`, and writes TensorBoard events under `output_directory`.

    It starts from `initial` if that is trained, and otherwise from the random weights of `make_ppo`.
    """

    model: Any  # SB3 types its policy, environment and schedule too broadly

    def __init__(self, setup: TrainingSetup, initial: Agent, output_directory: Path) -> None:
        torch.set_num_threads(1)  # sums, and so the agent, would depend on the thread count
        settings = get_settings(setup.definition.name)
        self.settings = replace(settings, ent_coef=0.0) if initial.is_trained else settings
        self.setup, self.initial, self.output_directory = setup, initial, output_directory
        options = {"policy_kwargs": {"net_arch": {"pi": initial.layer_widths}}}
        self.model = build_ppo(
            self._create_envs, self.settings, setup.seed, settings.reward_baseline, None, options
        )
        self.policy, self.envs = self.model.policy, self.model.env
        if initial.is_trained:
            self._load_actor(initial)
        self.lr_schedule, self.rollout_count = self.model.learning_rate, 0
        self.model.set_logger(Logger(None, [EventWriter(output_directory / "tensorboard")]))
        self._restart_episodes()

    def _create_envs(self, num_envs: int, reward_baseline: str | None) -> CloudVecEnv:
        engine = self.setup.create_engine(num_envs)
        if reward_baseline:
            spec = find_policy(self.setup.environment, reward_baseline)
            engine.reward_baseline = spec.bind(self.setup.create_engine(num_envs))
        return CloudVecEnv(engine, 1, None)

    def _load_actor(self, agent: Agent) -> None:
        self.policy.scorer.load_state_dict(CandidateScorer.from_agent(agent).state_dict())

    def _restart_episodes(self) -> None:
        self.model._last_obs = self.envs.reset()
        self.model._last_episode_starts = np.ones(self.envs.num_envs, np.bool_)
        self.recent_actions = np.zeros((0, self.envs.num_envs), np.int32)  # those of the running episodes

    def run_iteration(self, progress: float) -> int:
        """Learn from one rollout, at the fraction `progress` of the run. Return the steps taken."""
        model, step_count = self.model, self.envs.num_envs * self.model.n_steps
        set_random_seed(int(np.random.default_rng([self.setup.seed, self.rollout_count]).integers(2**32)))
        is_warmup = self.initial.is_trained and self.rollout_count < WARMUP_ROLLOUT_COUNT
        lr_fraction = WARM_START_LR_FRACTION if self.initial.is_trained and not is_warmup else 1.0
        model.lr_schedule = ConstantSchedule(lr_fraction * self.lr_schedule(1 - progress))
        self.policy.scorer.requires_grad_(not is_warmup)
        model.learn(step_count, self._log_episodes, log_interval=None, reset_num_timesteps=False)
        if is_warmup:
            self._calibrate_temperature(next(model.rollout_buffer.get(model.batch_size)).observations)
        self._record_actions(model.rollout_buffer.actions.reshape(model.n_steps, -1).astype(np.int32))
        self.rollout_count += 1
        model.logger.dump(self.rollout_count * step_count)
        return step_count

    def _calibrate_temperature(self, observations: dict[str, torch.Tensor]) -> None:
        """Set the temperature that gives `WARM_START_EXPLORATION` on `observations`."""
        scores = self.policy.scorer(observations)[observations["action_mask"].sum(dim=1) > 1]
        is_not_greedy = scores < scores.amax(dim=1, keepdim=True)
        for inverse_temperature in np.geomspace(0.1, 100, 40):
            self.policy.inverse_temperature.fill_(inverse_temperature)
            probabilities = (self.policy.inverse_temperature * scores).softmax(dim=1)
            if (probabilities * is_not_greedy).sum(dim=1).mean() <= WARM_START_EXPLORATION:
                break

    def _record_actions(self, actions: Any) -> None:
        actions = np.concatenate([self.recent_actions, actions])
        self.recent_actions = actions[len(actions) - self.envs.engine.states.get_column("step_count").max() :]
        if self.recent_actions.size > MAX_STORED_ACTIONS:
            self._restart_episodes()

    def _log_episodes(self, variables: dict[str, Any], _: dict[str, Any]) -> bool:
        for env in np.flatnonzero(variables["dones"]):
            for name, value in variables["infos"][env]["metrics"].items():
                self.model.logger.record_mean(f"episode/{name}", value)
        return True

    def update_tail_penalty(self, excess: float) -> None:
        """Ignore `excess`: the reward has no tail term, so it only affects which agent is saved."""

    def get_agent(self) -> Agent:
        """Return the actor."""
        return self.policy.to_agent(self.setup.environment)

    def _get_network_tensors(self) -> dict[str, torch.Tensor]:
        tensors = self.policy.state_dict()
        return {f"network.{_CHECKPOINT_KEYS.get(name, name)}": values for name, values in tensors.items()}

    def get_state(self) -> Arrays:
        """Return what a checkpoint needs. A running episode is stored as its seed and its actions."""
        tensors, states = self._get_network_tensors(), self.envs.engine.states
        for index, moments in self.policy.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": values for name, values in moments.items()}
        return {name: values.numpy().copy() for name, values in tensors.items()} | {
            "rollouts": np.array(self.rollout_count),
            "episodes.seeds": states.get_column("seed").copy(),
            "episodes.step_counts": states.get_column("step_count").copy(),
            "episodes.actions": self.recent_actions,
        }

    def restore_state(self, state: Arrays) -> None:
        """Continue from a `state` that `get_state` returned."""
        self._load_actor(self.initial)  # the normalization is optional in format version 1, as are episodes
        for name, values in self._get_network_tensors().items():
            values.copy_(torch.tensor(state.get(name, values.numpy())))
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key in (key for key in state if key.startswith("optimizer.")):
            _, index, name = key.split(".")
            moments.setdefault(int(index), {})[name] = torch.tensor(state[key])
        self.policy.optimizer.load_state_dict(self.policy.optimizer.state_dict() | {"state": moments})
        self.rollout_count = int(state["rollouts"])
        if "episodes.seeds" in state:
            self._replay_episodes(state)

    def _replay_episodes(self, state: Arrays) -> None:
        """Start each episode of `state` so that it has taken its last action when the others have."""
        actions, seeds = state["episodes.actions"], state["episodes.seeds"].tolist()
        for step in range(len(actions) + 1):
            if (is_starting := state["episodes.step_counts"] == len(actions) - step).any():
                self.model._last_obs = self.envs._reset_batch(seeds, is_starting)[0]
            if step < len(actions):
                self.model._last_obs = self.envs.step(actions[step])[0]
        self.recent_actions = actions
