"""`lookahead`: improves any compiled policy by simulating sampled futures."""

from dataclasses import replace
from os import PathLike
from typing import Any, override

from cloudenvs.engine.bound_policy import BoundPolicy
from cloudenvs.engine.engine import Engine
from cloudenvs.engine.lookahead_rule import Lookahead
from cloudenvs.errors import InputError, add_error_prefix
from cloudenvs.policies.registry import PolicyName, PolicySpec, find_policy, get_paper_policy
from cloudenvs.registry import load_definition


class BoundLookahead(BoundPolicy):
    """A lookahead `memory` on `engine`, which calls the compiled code of the policy `base`."""

    def __init__(self, name: str, memory: Lookahead, engine: Engine, base: BoundPolicy) -> None:
        self.base = base
        super().__init__(name, memory, engine)

    @override
    def _compile_rule(self) -> None:
        super()._compile_rule()
        for offset in self.memory.block_offsets:
            Lookahead(self.memory.rows, self.memory.block[offset:], {}).base_address = self.base.address


class LookaheadSpec(PolicySpec):
    """The specification of a lookahead policy. Its parameter `base` is another policy."""

    def _find_base(self, environment: str) -> PolicySpec:
        base = self.parameters.get("base") or get_paper_policy(environment) or "random"
        with add_error_prefix("In the base of lookahead: "):
            if not isinstance(base, str | PathLike | PolicySpec):
                raise InputError(f"Expected a policy's name, a scorer or an agent, not {base!r:.80}.")
            return find_policy(environment, base)

    @override
    def adapt_to_environment(self, environment: str) -> PolicySpec:
        if load_definition(environment).resample_future is None:
            raise InputError(f"lookahead needs resample_future, which environment {environment!r} lacks.")
        base = self._find_base(environment)
        return replace(self, config=base.config, seen_traces=base.seen_traces)

    @override
    def bind(self, engine: Engine) -> BoundPolicy:
        base = self._find_base(engine.definition.name).bind(engine)
        row_sizes = {"state_words": engine.states.rows.shape[1], "base_words": base.memory.rows.shape[1]}
        sizes = [env_sizes | row_sizes for env_sizes in engine.variant_sizes]
        constants = {"base_address": base.address, "base_block": base.memory.block}
        memory = Lookahead.allocate_memory(engine.num_envs, sizes, self.parameters, constants)
        return BoundLookahead(self.label, memory, engine, base)


def lookahead(base: PolicyName | None = None, **parameters: Any) -> PolicySpec:
    """Make a compiled rollout policy over another policy. It never sees the true future.

    At each decision it simulates several actions on the same sampled futures, and continues each with
    `base`. It is also the registered policy `"lookahead(base=size-aware, rollouts=32)"`.

    Args:
        base: A policy's name, a scorer or an agent. The default is the paper's policy.
        **parameters: `rollouts` (futures per action and round, 16), `horizon` (length of a rollout in
            decisions that advance time, 20), `width` (most actions to try beside the base policy's, 10) and
            `margin` (standard errors by which an action must beat the base policy's, 1.5).
    """
    Lookahead.validate_parameters(parameters)
    label = "lookahead" if base is None else f"lookahead({getattr(base, 'label', base)})"
    description = "Simulates several actions on sampled futures, and continues each with a base policy"
    return LookaheadSpec(
        Lookahead, description, parameters=parameters | {"base": base}, in_bench=False, label=label
    )
