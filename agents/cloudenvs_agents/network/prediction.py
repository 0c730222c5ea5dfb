"""Runs the compiled scorer on observations, without an environment."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cloudenvs.errors import InputError
from cloudenvs.jit import Float32Array, Int64Array
from cloudenvs.jit.cache import compile_entry_point, get_array_type
from cloudenvs_agents.network.compiled import Scorer, predict_actions

_ARRAY_TYPES = [get_array_type(*each) for each in ((np.float32, 3), (np.float32, 2), (np.int8, 2), (int, 1))]


class ObservationScorer(threading.local):
    """Selects actions with the weights `tensors`. Each thread has its own memory."""

    def __init__(self, tensors: Mapping[str, Float32Array]) -> None:
        self.tensors, self.scorer = tensors, Scorer.allocate_memory(1, [{"actions": 1}], {}, tensors)
        self.feature_count, self.context_size = len(tensors["from_row"]), len(tensors["from_context"])
        self.predict_actions = compile_entry_point("agent", predict_actions, Scorer, *_ARRAY_TYPES).call

    def __reduce__(self) -> tuple[Any, ...]:
        return ObservationScorer, (self.tensors,)

    def select_actions(self, observation: Any, action_masks: ArrayLike | None) -> Int64Array:
        """Return the actions for `observation` under `action_masks`. `Agent.predict` documents both."""
        try:
            candidates, context, masks = self._parse_observation(observation, action_masks)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"Expected a dict or flat observation with {self.feature_count} features per candidate and "
                f"{self.context_size} context features, or a batch of them: {error!r}."
            ) from None
        action_count, actions = masks.shape[-1], np.empty(masks.shape[:-1], np.int64)
        if action_count > len(self.scorer.scores):
            self.scorer = Scorer.allocate_memory(1, [{"actions": action_count}], {}, self.tensors)
        self.predict_actions(
            self.scorer,
            np.ascontiguousarray(candidates.reshape(-1, action_count, self.feature_count)),
            np.ascontiguousarray(context.reshape(-1, self.context_size)),
            np.ascontiguousarray(masks.reshape(-1, action_count), np.int8),
            actions.reshape(-1),
        )
        return actions

    def _parse_observation(self, observation: Any, masks: Any) -> tuple[Float32Array, Float32Array, Any]:
        if isinstance(observation, Mapping):
            candidates, context = (
                np.asarray(observation[key], np.float32) for key in ("candidates", "context")
            )
            masks = observation.get("action_mask") if masks is None else masks
        else:
            rows, context = np.split(np.asarray(observation, np.float32), [-self.context_size], axis=-1)
            candidates = rows.reshape(*rows.shape[:-1], -1, self.feature_count)
        masks = candidates.any(axis=-1) if masks is None else np.asarray(masks) != 0  # masked rows are zero
        shapes = candidates.shape, context.shape
        expected = (*masks.shape, self.feature_count), (*masks.shape[:-1], self.context_size)
        if shapes != expected or not masks.shape[-1]:
            raise ValueError(f"candidates, context and the mask have shapes {(*shapes, masks.shape)}")
        if not (np.isfinite(candidates).all() and np.isfinite(context).all()):
            raise ValueError("a feature is not finite")
        return candidates, context, masks
