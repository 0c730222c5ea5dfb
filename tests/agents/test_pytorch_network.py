from dataclasses import replace

import numpy as np
import pytest
import torch

from cloudenvs import make_policy
from cloudenvs.adapters.gym_vector_env import CloudVectorEnv
from cloudenvs.registry import ENVIRONMENTS
from cloudenvs_agents.network.compiled import TRAINED_TENSORS
from cloudenvs_agents.network.pytorch import MASKED_SCORE, CandidateScorer
from cloudenvs_agents.training_setup import TrainingSetup


def create_random_agent(environment):
    agent, random = TrainingSetup(environment).initialize_agent(), np.random.default_rng(0)
    noise = {
        name: random.normal(0, 0.3, agent.tensors[name].shape).astype(np.float32) for name in TRAINED_TENSORS
    }
    return replace(agent, tensors=agent.tensors | noise)


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_pytorch_scores_and_chooses_as_the_compiled_scorer_does(environment):
    agent, envs = create_random_agent(environment), CloudVectorEnv(environment, 1, autoreset_mode="SameStep")
    compiled, scorer = make_policy(agent.to_policy(), envs), CandidateScorer.from_agent(agent)
    observations, _ = envs.reset(seed=0)
    choice_count = 0
    for _ in range(600):
        actions, valid = compiled(observations), observations["action_mask"][0] == 1
        scores = scorer(observations).detach().numpy()[0]
        assert scores[actions[0]] == pytest.approx(scores.max(), abs=1e-4)
        if valid.sum() > 1:
            expected = np.ravel(compiled.memory.scores)[: valid.sum()]
            np.testing.assert_allclose(scores[valid], expected, atol=1e-4)
            choice_count += 1
        observations = envs.step(actions)[0]
    assert choice_count > 50


def test_a_round_trip_through_pytorch_is_exact_and_shares_no_memory():
    agent = create_random_agent("provisioning")
    scorer = CandidateScorer.from_agent(agent)
    returned = scorer.to_agent("provisioning")
    torch.nn.init.zeros_(scorer.weights["output"])
    assert agent.tensors["output"].all()
    np.testing.assert_equal(dict(returned.tensors), dict(agent.tensors))


def create_observations(seed):
    rng = np.random.default_rng(seed)
    candidates = rng.normal([5.0, -3.0, 0.0], [10.0, 0.1, 1.0], (200, 6, 3)).astype(np.float32)
    candidates[..., 2] = np.arange(6) == 0
    masks = (rng.random((200, 6)) < 0.6) | (np.arange(6) < 2)
    context = rng.normal(7.0, 2.0, (200, 2)).astype(np.float32)
    return {"candidates": candidates, "context": context, "action_mask": masks.astype(np.int8)}


@pytest.mark.parametrize("layer_widths", [[8], [8, 4], [8, 4, 5]])
def test_scores_follow_a_permutation_and_ignore_masked_rows(layer_widths):
    scorer, observations = CandidateScorer(3, 2, layer_widths), create_observations(0)
    for weights in scorer.parameters():
        torch.nn.init.normal_(weights)
    scores, is_masked = scorer(observations).detach().numpy(), observations["action_mask"] == 0
    order = [3, 0, 5, 1, 4, 2]
    observations["candidates"][is_masked] = np.nan
    permuted = observations | {key: observations[key][:, order] for key in ("candidates", "action_mask")}
    np.testing.assert_allclose(scorer(permuted).detach(), scores[:, order], rtol=1e-4, atol=1e-3)
    assert ((scores == MASKED_SCORE) == is_masked).all()
    single = {key: values[7] for key, values in observations.items()}
    np.testing.assert_allclose(scorer(single).detach(), scores[7], rtol=1e-4, atol=1e-3)


def test_normalization_uses_the_moments_of_the_valid_rows():
    scorer, observations = CandidateScorer(3, 2), create_observations(1)
    scorer.fit_normalization(observations)
    rows = observations["candidates"][observations["action_mask"] == 1]
    np.testing.assert_allclose(scorer.candidate_shift, rows.mean(axis=0), rtol=1e-4)
    np.testing.assert_allclose(scorer.candidate_scale, [*1 / rows.std(axis=0)[:2], 2.0], rtol=1e-4)
    np.testing.assert_allclose(scorer.context_scale, 1 / observations["context"].std(axis=0), rtol=1e-4)


def test_a_flag_bonus_widens_the_score_gap_by_that_amount():
    scorer, observations = CandidateScorer(3, 2), create_observations(2)
    scorer.fit_normalization(observations)
    before = scorer(observations).detach()
    scorer.add_flag_bonus(2, 1.5)
    change = scorer(observations).detach() - before
    np.testing.assert_allclose(change[:, 0] - change[:, 1], 1.5, rtol=1e-4)
