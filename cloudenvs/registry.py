"""The environments' names and Gymnasium ids, and the lazy lookup of their definitions."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

import gymnasium
lazy import cloudpickle

from cloudenvs.errors import InputError, make_unknown_choice_error
lazy from cloudenvs.engine.definition import EnvDefinition

BUILT_IN_NAMES = ("provisioning", "pool-balancing", "edge-clustering", "consolidation", "thermal-migration")
ENVIRONMENTS: dict[str, str] = {}  # the Gymnasium id of each registered name
REGISTERED_POLICIES: dict[str, Mapping[str, Any]] = {}  # of the environments from `register_env`
_loaders: dict[str, Callable[[], EnvDefinition]] = {}


def register_env(definition: EnvDefinition, policies: Mapping[str, Any] | None = None) -> str:
    """Register your own environment in this process, and return its Gymnasium id.

    The name "bin-packing" gets the id "cloudenvs/BinPacking-v0". To use the environment from the command
    line, declare an entry point in the group `cloudenvs.environments` instead.

    Args:
        definition: The environment. Registering a name again replaces its definition.
        policies: Its baselines by name, each a `PolicySpec` or a scorer. Every environment also has `random`.

    Raises:
        InputError: If the name is malformed, or belongs to a built-in environment.
    """
    if not isinstance(definition, EnvDefinition):
        raise InputError(f"definition must be an EnvDefinition, not {definition!r:.80}.")
    REGISTERED_POLICIES[definition.name] = dict(policies or {})
    # Gymnasium sends these arguments to its worker processes, where unpickling registers the definition.
    return _register_loader(definition.name, lambda: definition, definition)


def register_installed_envs() -> None:
    """Register the built-in environments and those of installed packages, without importing them."""
    for name in BUILT_IN_NAMES:
        _register_loader(name, partial(resolve_name, f"cloudenvs.envs.{name.replace('-', '_')}:DEFINITION"))
    for entry_point in entry_points(group="cloudenvs.environments"):
        _register_loader(entry_point.name, entry_point.load)


def _register_loader(name: str, loader: Callable[[], EnvDefinition], definition: Any = None) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or (
        name in BUILT_IN_NAMES and name in _loaders
    ):
        REGISTERED_POLICIES.pop(name, None)
        raise InputError(
            f"Environment name {name!r} must be lowercase, like 'bin-packing', and not built in."
        )
    _loaders[name] = loader
    env_id = ENVIRONMENTS[name] = f"cloudenvs/{name.title().replace('-', '')}-v0"
    gymnasium.registry.pop(env_id, None)
    # The adapters check call order and actions themselves, so Gymnasium's wrappers would only cost time.
    gymnasium.register(
        env_id,
        entry_point="cloudenvs.adapters.gym_env:CloudEnv",
        vector_entry_point="cloudenvs.adapters.gym_vector_env:CloudVectorEnv",
        kwargs={"env_id": definition or env_id},
        order_enforce=False,
        disable_env_checker=True,
    )
    return env_id


def get_environment_name(env_id: str) -> str:
    """Return the short name of an environment, given `env_id`: that name or its Gymnasium id."""
    for name, registered_id in ENVIRONMENTS.items():
        if env_id in (name, registered_id):
            return name
    choices = ENVIRONMENTS.values() if "/" in str(env_id) else ENVIRONMENTS
    raise make_unknown_choice_error("environment", env_id, choices)


def load_definition(env_id: str) -> EnvDefinition:
    """Import and return the definition of the environment whose name or Gymnasium id is `env_id`."""
    name = get_environment_name(env_id)
    definition = _loaders[name]()
    if not isinstance(definition, EnvDefinition) or definition.name != name:
        raise InputError(f"The entry point {name!r} must lead to an EnvDefinition with name={name!r}.")
    return definition


def reduce_definition(definition: EnvDefinition) -> tuple[Any, ...]:
    """Pickle an installed `definition` by name, and any other by value."""
    if definition.name not in REGISTERED_POLICIES and definition.name in _loaders:
        return load_definition, (definition.name,)
    fields = {name: getattr(definition, name) for name in definition.__dataclass_fields__}
    policies = REGISTERED_POLICIES.get(definition.name)
    return _restore_definition, (definition.name, cloudpickle.dumps((fields, policies)))


def _restore_definition(name: str, payload: bytes) -> EnvDefinition:
    if name not in _loaders:
        fields, policies = cloudpickle.loads(payload)
        register_env(EnvDefinition(**fields), policies)
    return load_definition(name)
