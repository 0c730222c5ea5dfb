"""The optimizers of `es` and `pg`. They differ only in how they precondition the momentum."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from cloudenvs.jit import Float64Array
from cloudenvs_agents.storage import Arrays
from cloudenvs_agents.weight_space import WeightSpace

MOMENTUM_RATE, SECOND_MOMENT_RATE = 0.1, 0.01  # the weight of the latest gradient in each moving average
DAMPING = 1e-4  # added to Shampoo's eigenvalues, as a fraction of their mean


class OptimizerSettings(Protocol):
    """The initial `learning_rate`, the fraction of it at the end of the run, and AdamW's `weight_decay`."""

    learning_rate: float
    final_lr_fraction: float
    weight_decay: float


class Optimizer(ABC):
    """Gradient ascent with momentum in `space`, at a learning rate from `settings` that falls linearly."""

    def __init__(self, space: WeightSpace, settings: OptimizerSettings) -> None:
        self.settings, self.weights, self.step_count = settings, space.initial_vector, 0
        self.momentum = np.zeros_like(self.weights)
        self.second_moments: Arrays = {}  # by checkpoint key

    @abstractmethod
    def precondition_momentum(self, gradient: Float64Array) -> Float64Array:
        """Add `gradient` to the second moments, and return the momentum divided by their square root."""

    def update_second_moment(self, key: str, sample: Float64Array) -> Float64Array:
        """Add `sample` to the moving average named `key`, and return that average."""
        average = self.second_moments.get(key, 0.0)
        self.second_moments[key] = average + max(SECOND_MOMENT_RATE, 1 / self.step_count) * (sample - average)
        return self.second_moments[key]

    def apply_gradient(self, gradient: Float64Array, progress: float) -> None:
        """Take a step along `gradient`, at the fraction `progress` of the run."""
        settings = self.settings
        self.step_count += 1
        self.momentum = self.momentum + MOMENTUM_RATE * (gradient - self.momentum)
        learning_rate = settings.learning_rate * (1 - (1 - settings.final_lr_fraction) * min(progress, 1.0))
        step = self.precondition_momentum(gradient) - settings.weight_decay * self.weights
        self.weights = self.weights + learning_rate * step

    def get_state(self) -> Arrays:
        """Return the weights and the moments, under their checkpoint keys."""
        moments = {"momentum": self.momentum, **self.second_moments}
        return {"centre": self.weights, "generation": np.asarray(self.step_count), **moments}

    def restore_state(self, state: Arrays) -> None:
        """Continue from a `state` that `get_state` returned."""
        self.weights, self.momentum = state["centre"], state["momentum"]
        self.step_count = int(state["generation"])
        self.second_moments = {key: values for key, values in state.items() if key.startswith("variance")}


class Adam(Optimizer):
    """Divides each weight's momentum by the root mean square of its gradient."""

    def precondition_momentum(self, gradient: Float64Array) -> Float64Array:
        return self.momentum / (np.sqrt(self.update_second_moment("variance", gradient**2)) + 1e-12)


class Shampoo(Optimizer):
    """Whitens each layer's momentum by the covariances of its gradient's rows and columns.

    This is Shampoo (Gupta et al., 2018) with the exponent 1/2, which scales steps as Adam does. A candidate's
    features are strongly correlated, so Adam is slow to learn what depends on their differences.
    """

    def __init__(self, space: WeightSpace, settings: OptimizerSettings) -> None:
        super().__init__(space, settings)
        self.layer_indices, self.thread_pools = space.list_layer_indices(), ThreadpoolController()

    def apply_gradient(self, gradient: Float64Array, progress: float) -> None:
        # BLAS threads spin after a call, which takes cores from the rollouts that follow.
        with self.thread_pools.limit(limits=1, user_api="blas"):
            super().apply_gradient(gradient, progress)

    def precondition_momentum(self, gradient: Float64Array) -> Float64Array:
        step = np.empty_like(gradient)
        for layer, indices in enumerate(self.layer_indices):
            matrix = gradient[indices]
            left = self.update_second_moment(f"variance.{layer}.left", matrix @ matrix.T)
            right = self.update_second_moment(f"variance.{layer}.right", matrix.T @ matrix)
            whitened = _compute_inverse_sqrt(left) @ self.momentum[indices] @ _compute_inverse_sqrt(right)
            step[indices] = whitened * np.sqrt(left.trace())  # both factors hold the gradient's scale
        return step


def _compute_inverse_sqrt(covariance: Float64Array) -> Float64Array:
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    damped = np.maximum(eigenvalues, 0.0) + DAMPING * eigenvalues.mean() + 1e-30
    return (eigenvectors / np.sqrt(damped)) @ eigenvectors.T
