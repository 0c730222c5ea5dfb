"""The registry of named policies. Packages add theirs through the entry-point group `cloudenvs.policies`."""

import ast
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, Literal

from cloudenvs.engine.bound_policy import BoundPolicy
from cloudenvs.engine.engine import Engine
from cloudenvs.engine.rule import Random, Rule
from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.registry import REGISTERED_POLICIES, get_environment_name, load_definition
lazy from cloudenvs.policies.lookahead import lookahead
lazy from cloudenvs.traces.provenance import SeenTrace


@dataclass(frozen=True)
class PolicySpec:
    """A compiled policy. An entry point leads to `{environment name: {policy name: PolicySpec}}`.

    Args:
        rule: A `Rule` subclass, its path as "module:Class", or a function that returns one. The last two
            are resolved only when the policy is used.
        description: One line for `cloudenvs list`.
        kind: The `kind` column of result tables.
        parameters: Values that replace the defaults of the rule's parameters.
        config: Config keys that are part of the policy's definition. `evaluate` applies them.
        constants: The values of the rule's shared fields, such as weights, or a function that returns them.
        in_bench: Whether a benchmark runs it by default.
        label: Its name in tables. A registered policy gets its registered name.
        environment: The only environment that it can run on, or None for any.
        seen_traces: The trace rows that it was trained or validated on, which benchmarks then avoid.
    """

    rule: str | type[Rule] | Callable[[], type[Rule]]
    description: str
    kind: Literal["paper", "heuristic", "learned", "custom"] = "heuristic"
    parameters: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[str, Any] | Callable[[], Mapping[str, Any]] = field(default_factory=dict)
    in_bench: bool = True
    label: str = "custom"
    environment: str | None = None
    seen_traces: tuple[SeenTrace, ...] = ()

    def load(self) -> type[Rule]:
        """Return the rule's class."""
        if isinstance(self.rule, type):
            return self.rule
        return resolve_name(self.rule) if isinstance(self.rule, str) else self.rule()

    def load_constants(self) -> Mapping[str, Any]:
        """Return the values of the rule's shared fields."""
        return self.constants() if callable(self.constants) else self.constants

    def adapt_to_environment(self, environment: str) -> PolicySpec:
        """Return the policy as it applies to `environment`. A subclass may resolve parameters here."""
        return self

    def bind(self, engine: Engine) -> BoundPolicy:
        """Allocate the rule for the environments of `engine`."""
        for key, value in self.config.items():
            if any(getattr(config, key) != value for config in engine.configs):
                raise InputError(f"Policy {self.label!r} needs an environment made with {key}={value!r}.")
        memory = self.load().allocate_memory(
            engine.num_envs, engine.variant_sizes, self.parameters, self.load_constants()
        )
        return BoundPolicy(self.label, memory, engine)


PolicyName = str | os.PathLike[str] | PolicySpec  # a name, a saved agent's path or the policy itself


_RANDOM_POLICY = PolicySpec(Random, "Samples uniformly among the valid actions")


@cache
def _list_entry_points() -> list[EntryPoint]:
    # The built-in packages come first, so that no other package can take one of their names.
    return sorted(
        entry_points(group="cloudenvs.policies"),
        key=lambda entry: (
            entry.module != "cloudenvs_baselines",
            entry.module != "cloudenvs_agents",
            entry.name,
        ),
    )


def _collect_policies(env_id: str) -> dict[str, PolicySpec]:
    """Return the policies of `env_id` by name. It is not cached, since `register_env` can replace them."""
    environment = get_environment_name(env_id)
    specs = dict(REGISTERED_POLICIES.get(environment, {}))
    for entry in _list_entry_points():
        for name, spec in entry.load().get(environment, {}).items():
            specs[f"{entry.name}.{name}" if name in specs else name] = spec
    specs.setdefault("random", _RANDOM_POLICY)
    if load_definition(environment).resample_future:
        specs.setdefault("lookahead", lookahead())
    return specs


def list_policies(env_id: str) -> list[str]:
    """Return the names of an environment's registered policies, without `lookahead`, which is far slower.

    Args:
        env_id: The environment's name or Gymnasium id.
    """
    return [name for name in _collect_policies(env_id) if name != "lookahead"]


def is_policy_name(env_id: str, name: str) -> bool:
    """Return whether `env_id` has a policy called `name`."""
    return name in _collect_policies(env_id)


def list_default_policies(env_id: str) -> list[str]:
    """Return the names of the policies that a benchmark of `env_id` runs by default."""
    return [name for name, spec in _collect_policies(env_id).items() if spec.in_bench]


def get_paper_policy(env_id: str) -> str | None:
    """Return the name of the policy that the paper behind `env_id` proposes, or None if there is none."""
    return next((name for name, spec in _collect_policies(env_id).items() if spec.kind == "paper"), None)


def describe_policies(env_id: str) -> list[tuple[str, str, str]]:
    """Return the name, kind and description of each policy of `env_id`."""
    return [(name, spec.kind, spec.description) for name, spec in _collect_policies(env_id).items()]


def find_policy(env_id: str, policy: PolicyName, /, **parameters: Any) -> PolicySpec:
    """Look up `policy` of `env_id`, as in `threshold(level=0.5)`, and apply and validate `parameters`."""
    environment = get_environment_name(env_id)
    spec = policy if isinstance(policy, PolicySpec) else _find_named_policy(environment, str(policy))
    if spec.environment not in (None, environment):
        raise InputError(f"Policy {spec.label!r} is for {spec.environment}, not {environment}.")
    spec = replace(spec, parameters={**spec.parameters, **parameters})
    spec.load().validate_parameters(spec.parameters)
    return spec.adapt_to_environment(environment)


def _find_named_policy(environment: str, text: str) -> PolicySpec:
    specs = _collect_policies(environment)
    if text not in specs and (text.endswith(".safetensors") or os.path.isdir(text)):  # noqa: PTH112 - never raises
        # A package opens its saved policies with a function `load_policy` in its entry point's module.
        for entry in _list_entry_points():
            if load_policy := getattr(import_module(entry.module), "load_policy", None):
                return load_policy(text)
    name = text.partition("(")[0].strip()
    if name not in specs:
        raise make_unknown_choice_error("policy", name, specs)
    return replace(specs[name], label=text, parameters={**specs[name].parameters, **parse_parameters(text)})


def parse_parameters(text: str) -> dict[str, Any]:
    """Return the keyword arguments in `text`, which is `name` or `name(key=value, ...)`."""
    source = "policy" + ("".join(text.partition("(")[1:]) or "()")

    def read_value(key: str | None, node: ast.expr) -> Any:
        is_text = isinstance(node, ast.Name) or (key == "base" and not isinstance(node, ast.Constant))
        return ast.get_source_segment(source, node) if is_text else ast.literal_eval(node)

    try:
        call = ast.parse(source, mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            return {str(pair.arg): read_value(pair.arg, pair.value) for pair in call.keywords}
    except SyntaxError, ValueError:
        pass
    raise InputError(f"Cannot read the policy {text!r}. Write parameters as name(key=value, key=value).")


def make_policy(name: PolicyName, env: Any, /, **parameters: Any) -> BoundPolicy:
    """Create a compiled policy that acts on one environment. Call it with the current observation.

    Args:
        name: A name from `list_policies`, `"name(key=value)"`, a saved agent's path or a scorer.
        env: A single, vector or SB3 environment, wrapped or not.
        **parameters: Values for the policy's parameters.

    Raises:
        InputError: If the policy or a parameter is unknown, or `env` is not a cloudenvs environment.
    """
    engine = getattr(getattr(env, "unwrapped", None), "engine", None)
    if not isinstance(engine, Engine):
        raise InputError(
            "make_policy needs an environment from gymnasium.make, gymnasium.make_vec (in its default mode) "
            f"or cloudenvs.make_sb3_vec, not {type(env).__name__}."
        )
    return find_policy(engine.definition.name, name, **parameters).bind(engine)
