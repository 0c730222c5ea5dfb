import numpy as np
import pytest
from scipy.linalg import sqrtm

from cloudenvs_agents import SHIPPED_DIRECTORY
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.algorithms.optimizers import DAMPING, Shampoo
from cloudenvs_agents.algorithms.policy_gradient import PgSettings
from cloudenvs_agents.weight_space import WeightSpace


@pytest.fixture
def space():
    return WeightSpace(Agent.load(SHIPPED_DIRECTORY / "provisioning-es.safetensors"))


def test_the_layers_hold_each_weight_once(space):
    layers = space.list_layer_indices()
    assert [layer.shape for layer in layers] == [(3 * 10 + 3 + 1, 32), (32 + 1, 16), (1, 16 + 10)]
    assert sorted(np.concatenate(layers, axis=None)) == list(range(len(space.initial_vector)))


def test_a_shampoo_step_solves_the_kronecker_system(space):
    optimizer, rng = Shampoo(space, PgSettings(learning_rate=1.0)), np.random.default_rng(0)
    gradients = rng.normal(size=(20, len(space.initial_vector))).cumsum(axis=1)  # correlated
    for gradient in gradients:
        previous = optimizer.weights
        optimizer.apply_gradient(gradient, progress=0.0)
    momentum = 0.1 * 0.9 ** np.arange(len(gradients))[::-1] @ gradients
    for indices in space.list_layer_indices():
        matrices = gradients[:, indices]
        left, right = (matrices @ matrices.mT).mean(axis=0), (matrices.mT @ matrices).mean(axis=0)
        roots = [sqrtm(each + DAMPING * each.diagonal().mean() * np.eye(len(each))) for each in (left, right)]
        expected = np.linalg.solve(np.kron(*roots), momentum[indices].ravel()) * np.sqrt(left.trace())
        np.testing.assert_allclose((optimizer.weights - previous)[indices].ravel(), expected, atol=1e-8)


def test_a_zero_gradient_leaves_the_weights_unchanged(space):
    optimizer = Shampoo(space, PgSettings())
    optimizer.apply_gradient(np.zeros_like(space.initial_vector), progress=0.0)
    np.testing.assert_array_equal(optimizer.weights, space.initial_vector)
