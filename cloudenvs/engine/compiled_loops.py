"""The signatures with which Python calls an environment's loops."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from cloudenvs.engine import loops, optional_loops
from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.engine.rule import Rule
from cloudenvs.jit.cache import compile_entry_point, get_array_type

_INTS, _FLOATS, _BOOLS = get_array_type(int), get_array_type(float), get_array_type(bool)
_FLOAT_ROWS = get_array_type(float, 2)


class CompiledLoops:
    """The loops of one environment `definition`, each compiled or loaded at first use."""

    def __init__(self, definition: EnvDefinition) -> None:
        self.definition = definition

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledLoops, (self.definition,)

    def _compile_loop(self, loop: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
        return compile_entry_point(self.definition.name, loop, self.definition.state_class, *arguments).call

    @staticmethod
    def _get_observation_types(batch_ndim: int) -> tuple[Any, ...]:
        ndim = batch_ndim + 1
        return (
            get_array_type(np.float32, ndim + 1),
            get_array_type(np.float32, ndim),
            get_array_type(np.int8, ndim),
        )

    @cached_property
    def reset_batch(self) -> Callable[..., None]:
        return self._compile_loop(loops.reset_batch, _INTS, _INTS, *self._get_observation_types(1))

    @cached_property
    def step_single(self) -> Callable[..., tuple[float, bool]]:
        return self._compile_loop(loops.step_single, int, *self._get_observation_types(0), _FLOAT_ROWS)

    @cached_property
    def step_batch(self) -> Callable[..., int]:
        outputs = *self._get_observation_types(1), _FLOATS, _BOOLS, _FLOAT_ROWS
        return self._compile_loop(loops.step_batch, int, int, bool, _INTS, *outputs)

    @cached_property
    def write_action_masks(self) -> Callable[..., None]:
        return self._compile_loop(loops.write_action_masks, get_array_type(np.int8, 2))

    @cached_property
    def select_actions(self) -> Callable[..., None]:
        return self._compile_loop(loops.select_actions, int, Rule, _INTS)

    @cached_property
    def run_rollouts(self) -> Callable[..., int]:
        return self._compile_loop(loops.run_rollouts, int, Rule, _INTS, _FLOAT_ROWS, _BOOLS)

    @cached_property
    def add_baseline_rewards(self) -> Callable[..., None]:
        arguments = self.definition.state_class, int, Rule, _FLOAT_ROWS, _FLOATS
        return self._compile_loop(optional_loops.add_baseline_rewards, *arguments)

    @cached_property
    def write_increments(self) -> Callable[..., None]:
        return self._compile_loop(optional_loops.write_increments, _FLOAT_ROWS, _FLOAT_ROWS)

    @cached_property
    def replace_futures(self) -> Callable[..., None]:
        return self._compile_loop(optional_loops.replace_futures, int, int)

    @cached_property
    def replay_actions(self) -> Callable[..., None]:
        return self._compile_loop(optional_loops.replay_actions, int, _INTS, _FLOATS)
