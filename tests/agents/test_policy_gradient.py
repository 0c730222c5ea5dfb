import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

import cloudenvs
from cloudenvs.adapters.gym_env import CloudEnv
from cloudenvs.kernels.random import random_uniform
from cloudenvs.parallel import run_interruptibly
from cloudenvs_agents import SHIPPED_DIRECTORY
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.algorithms import policy_gradient
from cloudenvs_agents.algorithms.policy_gradient import GroupTask, GroupWorker, PgLearner, PgSettings
from cloudenvs_agents.algorithms.trajectories import ACTION_STREAM, INVERSE_TEMPERATURE
from cloudenvs_agents.network.compiled import TRAINED_TENSORS
from cloudenvs_agents.network.pytorch import CandidateScorer
from cloudenvs_agents.training import train
from cloudenvs_agents.training_setup import TrainingSetup
from cloudenvs_agents.weight_space import WeightSpace

pytestmark = pytest.mark.xdist_group("provisioning")
HORIZON, NO_OP_PRIOR = 0.4, 0.7
REGULARIZERS = {"entropy_weight": 0.2, "prior_weight": 0.3}


def create_worker(setup, layer_widths=(32, 16), min_row_weight=0.0):
    agent, rng = setup.initialize_agent(layer_widths), np.random.default_rng(0)
    noise = {name: rng.normal(0, 0.1, agent.tensors[name].shape).astype("f4") for name in TRAINED_TENSORS}
    settings = PgSettings(
        horizon=HORIZON, no_op_priors={"is_odd_round": NO_OP_PRIOR}, min_row_weight=min_row_weight
    )
    return GroupWorker(setup, WeightSpace(replace(agent, tensors=agent.tensors | noise)), settings)


def sample_episode(env, scorer, seed, first_decision):
    """Return each decision's time, cost so far, log-probability and regularizers, and the total cost."""
    (observation, _), decisions, cost, terminated = env.reset(seed=seed), [], 0.0, False
    while not terminated:
        valid_actions, row = np.flatnonzero(observation["action_mask"]), 0
        if len(valid_actions) > 1:
            logits = INVERSE_TEMPERATURE * scorer(observation)[valid_actions]
            policy = torch.distributions.Categorical(logits=logits.double())
            with np.errstate(over="ignore"):
                draw = random_uniform(seed, ACTION_STREAM, first_decision + len(decisions), 0)
            row = np.searchsorted(policy.probs.detach().numpy().cumsum(), draw)
            regularizer = REGULARIZERS["entropy_weight"] * policy.entropy()
            if valid_actions[0] == 0 and observation["context"][0]:
                prior_term = NO_OP_PRIOR * policy.logits[0] + (1 - NO_OP_PRIOR) * (1 - policy.probs[0]).log()
                regularizer = regularizer + REGULARIZERS["prior_weight"] * prior_term
            decisions.append((env.engine.states.now_s, cost, policy.logits[row], regularizer))
        observation, reward, terminated, _, _ = env.step(valid_actions[row])
        cost -= reward
    return decisions, cost


def interpolate_return(times, returns, time):
    later = np.searchsorted(times, time)
    if later == len(times):
        return 0.0
    return (
        returns[0]
        if later == 0
        else np.interp(time, times[later - 1 : later + 1], returns[later - 1 : later + 1])
    )


@pytest.mark.parametrize(("layer_widths", "has_clock"), [((32, 16), True), ((70, 20), True), ((5, 3), False)])
def test_the_gradient_matches_autograd(wide_environment, layer_widths, has_clock):
    setup, seed = TrainingSetup(wide_environment, overrides={"has_clock": has_clock}), 11
    worker = create_worker(setup, layer_widths)
    scorer, env = CandidateScorer.from_agent(worker.space.initial), CloudEnv(setup.create_engine())
    decisions, times, step_costs = [], [], []
    for _ in range(worker.settings.group_size):
        episode, total_cost = sample_episode(env, scorer, seed, len(decisions))
        decisions += episode
        times.append(np.array([row[0] for row in episode]) if has_clock else np.arange(len(episode)))
        step_costs.append(np.diff([*(row[1] for row in episode), total_cost]))
    duration = np.ptp(np.concatenate(times)) if has_clock else len(decisions) / len(times)
    returns = [
        np.triu(np.exp((each[:, None] - each) / (HORIZON * duration))) @ costs
        for each, costs in zip(times, step_costs, strict=True)
    ]
    advantages = [
        np.mean([interpolate_return(times[j], returns[j], time) for j in range(len(times)) if j != i]) - value
        for i in range(len(times))
        for time, value in zip(times[i], returns[i], strict=True)
    ]
    advantages /= np.sqrt(np.mean(np.square(advantages)))
    objective = sum(weight * row[2] + row[3] for weight, row in zip(advantages, decisions, strict=True))
    (objective / len(decisions)).backward()

    gradient, step_count = worker.run_task(GroupTask(0, seed, REGULARIZERS))
    assert step_count == 4 * 12
    for name, indices in worker.space.slices.items():
        expected = scorer.weights[name].grad.ravel().numpy()
        assert np.abs(expected).max() > 1e-4, name
        np.testing.assert_allclose(gradient[indices], expected, rtol=1e-3, atol=2e-6, err_msg=name)


def test_sampling_improbable_rows_saves_rows_without_bias(wide_environment):
    setup = TrainingSetup(wide_environment, overrides={"offers": 30})
    exact, sampled = create_worker(setup), create_worker(setup, min_row_weight=0.3)
    tasks = [GroupTask(0, seed, REGULARIZERS) for seed in range(400)]
    errors = np.array([sampled.run_task(task)[0] - exact.run_task(task)[0] for task in tasks])
    assert sampled.sampler.saved_row_count < 0.3 * exact.sampler.saved_row_count
    assert np.linalg.norm(errors.mean(axis=0)) < 2 * np.linalg.norm(errors.std(axis=0)) / np.sqrt(len(tasks))


def test_growing_the_buffers_does_not_change_the_gradient(wide_environment, monkeypatch):
    setup, task = TrainingSetup(wide_environment), GroupTask(0, 3, REGULARIZERS)
    expected = create_worker(setup).run_task(task)
    monkeypatch.setattr(policy_gradient, "INITIAL_CAPACITY", 1)
    np.testing.assert_equal(create_worker(setup).run_task(task), expected)


def test_an_interrupt_stops_the_sampling_thread(wide_environment):
    worker, errors = create_worker(TrainingSetup(wide_environment)), []
    is_interrupted, has_stopped = threading.Event(), threading.Event()

    def run_group():
        is_interrupted.wait()
        try:
            worker.run_task(GroupTask(0, 0, {}))
        except KeyboardInterrupt as error:
            errors.append(error)
        has_stopped.set()

    def raise_interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_interruptibly([run_group, raise_interrupt])
    is_interrupted.set()
    has_stopped.wait()
    assert len(errors) == 1
    assert worker.sampler.decision_count <= 1


@pytest.mark.parametrize("algorithm", ["pg", "es"])
def test_a_users_environment_is_learned_to_its_optimum(wide_environment, algorithm, tmp_path):
    agent = train(wide_environment, algorithm=algorithm, steps=200_000, layer_widths=(40, 8), out=tmp_path)
    policies = {
        "agent": tmp_path,
        "random": "random",
        "optimal": lambda observation: observation["candidates"][:, -1].argmax(),
    }
    costs = cloudenvs.evaluate(wide_environment, policies, 50).groupby("policy")["cost"].mean()
    assert agent.layer_widths == (40, 8)
    assert costs["agent"] - costs["optimal"] < 0.05 * (costs["random"] - costs["optimal"])


def test_pg_from_random_weights_beats_the_best_heuristic_in_provisioning():
    setup = TrainingSetup("provisioning")
    learner = PgLearner(setup, setup.initialize_agent())
    for iteration in range(600):
        learner.run_iteration(iteration / 600)
    cost = setup.validate_policy(learner.get_agent().to_policy())["cost"]
    assert cost < setup.validate_policy("size-aware")["cost"]


def test_a_warm_start_stays_ahead_of_the_best_heuristic():
    setup, initial = (
        TrainingSetup("provisioning"),
        Agent.load(SHIPPED_DIRECTORY / "provisioning-es.safetensors"),
    )
    learner = PgLearner(setup, initial)
    np.testing.assert_equal(dict(learner.get_agent().tensors), dict(initial.tensors))
    for iteration in range(50):
        learner.run_iteration(iteration / 50)
    cost = setup.validate_policy(learner.get_agent().to_policy())["cost"]
    assert setup.validate_policy("es")["cost"] != cost < setup.validate_policy("size-aware")["cost"]
