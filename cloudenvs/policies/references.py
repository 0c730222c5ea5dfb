"""Resolves what a user passes as a policy: a name, a saved agent, `file.py:name`, a function or a model."""

import hashlib
import inspect
import os
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from cloudenvs.engine.bound_policy import BoundPolicy
from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.policies.batch_policies import BATCH_MARKER, BatchedPolicy, BatchFunction
from cloudenvs.policies.import_scope import ImportScope
from cloudenvs.policies.observation_options import ObservationOptions
from cloudenvs.policies.predictors import create_predictor
from cloudenvs.policies.registry import PolicyName, PolicySpec, find_policy, is_policy_name, parse_parameters
from cloudenvs.policies.runners import BatchedPolicyRunner, CompiledPolicyRunner, PolicyRunner
from cloudenvs.policies.user_files import REFERENCE, UserFiles


class Model(Protocol):
    """An object with SB3's `predict` method."""

    def predict(self, observation: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """Return the action for `observation`, and the next recurrent state."""


type Policy = PolicyName | Callable[[Any], Any] | Model
type Policies = Policy | Sequence[Policy] | Mapping[str, Policy]


@dataclass(frozen=True)
class PolicyReference:
    """A policy that has been looked up, before its parameters are applied.

    Args:
        label: Its name in tables and messages.
        source: A `PolicySpec`, a function, a model or, from a user's file, a class.
        parameters: The values that the user gave, as in `name(key=value)`.
        file: The user's source file or saved agent.
        scope: The import scope of the source file.
        is_registered: Whether it is one of the environment's named policies.
    """

    label: str
    source: Any
    parameters: Mapping[str, Any] = field(default_factory=dict)
    file: Path | None = None
    scope: ImportScope | None = None
    is_registered: bool = False

    def activate_scope(self) -> AbstractContextManager[None]:
        """Return the context in which the policy must be constructed, compiled and called."""
        return self.scope.activate() if self.scope else nullcontext()

    def list_parameters(self) -> list[str]:
        """Return the names of the policy's parameters. A function's are those after the observation."""
        if isinstance(self.source, PolicySpec):
            with self.activate_scope():
                return list(self.source.load().parameters)
        if inspect.isclass(self.source):
            return list(inspect.signature(self.source).parameters)
        return list(inspect.signature(self.source).parameters)[1:] if inspect.isfunction(self.source) else []

    def create_variant(self, key: str, value_label: str, value: Any) -> PolicyReference:
        """Return a copy whose parameter `key` is `value`, and whose label shows `key=value_label`."""
        if key in self.parameters:
            raise InputError(f"{self.label} sets {key}, and so does --sweep. Leave one out.")
        has_arguments = self.parameters and self.label.endswith(")")
        prefix = f"{self.label[:-1]}, " if has_arguments else f"{self.label.removesuffix('()')}("
        parameters = {**self.parameters, key: value}
        return replace(self, label=f"{prefix}{key}={value_label})", parameters=parameters)

    def create_runner(self, environment: str, options: ObservationOptions | None = None) -> PolicyRunner:
        """Apply the parameters, and return the runner for `environment`. Python policies use `options`."""
        with self.activate_scope():
            if isinstance(self.source, PolicySpec):
                spec = find_policy(environment, replace(self.source, label=self.label), **self.parameters)
                return CompiledPolicyRunner(self.label, spec.kind, spec, self.scope)
            policy = self._apply_parameters()
            if isinstance(policy, BoundPolicy):
                raise InputError(
                    f"make_policy binds a policy to one environment. Pass its name, {policy.name!r}."
                )
            is_function = callable(policy) or hasattr(policy, "start_episode")
            if isinstance(policy, type) or not (is_function or hasattr(policy, "predict")):
                raise InputError(
                    f"A policy is a name, a function of the observation or a model, not {policy!r:.80}."
                )
            options = options or ObservationOptions()
            if getattr(self.source, BATCH_MARKER, False) is True:
                policy = BatchFunction(policy)
            elif hasattr(policy, "predict"):
                policy = create_predictor(self.label, policy, options)
            runner_class = BatchedPolicyRunner if isinstance(policy, BatchedPolicy) else PolicyRunner
            return runner_class(
                self.label, "custom" if is_function else "learned", policy, self.scope, options
            )

    def _apply_parameters(self) -> Any:
        for key in self.parameters:
            if key not in self.list_parameters():
                raise make_unknown_choice_error(f"parameter of {self.label}:", key, self.list_parameters())
        if not (self.file and inspect.isclass(self.source)):
            return partial(self.source, **self.parameters) if self.parameters else self.source
        try:
            return self.source(**self.parameters)
        except (Exception, SystemExit) as error:
            raise InputError(f"Cannot make {self.label}. {type(error).__name__}: {error}") from error

    def compute_checksum(self) -> str:
        """Hash the user's file with the modules that it has imported, or a saved agent's weights."""
        if self.file is None:
            return ""
        paths = sorted(self.file.glob("*.safetensors")) if self.file.is_dir() else [self.file]
        module_checksums = "".join(sorted(self.scope.checksums.values())) if self.scope else ""
        content = b"".join(path.read_bytes() for path in paths)
        return hashlib.sha256(content + module_checksums.encode()).hexdigest()


def get_policy_label(policy: object) -> str:
    """Return the default label of the object `policy`: its own label or name, or else its class's name."""
    return (
        policy.label if isinstance(policy, PolicySpec) else getattr(policy, "__name__", type(policy).__name__)
    )


def list_given_policies(policies: Policies) -> list[Any]:
    """Return `policies`, which is one policy, a list of them or `{label: policy}`, as a list."""
    if isinstance(policies, Mapping):
        return list(policies.values())
    return list(policies) if isinstance(policies, list | tuple) else [policies]


def parse_policy_reference(environment: str, policy: Policy, files: UserFiles) -> PolicyReference:
    """Look up `policy` for `environment`. `files` imports each user's file once."""
    if not isinstance(policy, str | os.PathLike):
        return PolicyReference(get_policy_label(policy), policy)
    text = str(policy)
    if is_policy_name(environment, text.partition("(")[0].strip()):
        return PolicyReference(
            text, find_policy(environment, text), parse_parameters(text), is_registered=True
        )
    if match := REFERENCE.fullmatch(text):
        path, label = Path(match["path"]), text[match.end("path") + 1 :]
        source, scope = files.load_object(path, match["name"])
        return PolicyReference(label, source, parse_parameters(label), path, scope)
    if text.lower().endswith(".zip"):
        raise InputError(
            f"Loading {text} would unpickle it, which can run any code. If you trust the file, write these "
            "two lines in my_model.py, with your algorithm's class, and pass my_model.py:model:\n"
            f"  from sb3_contrib import MaskablePPO\n  model = MaskablePPO.load({text!r})"
        )
    return PolicyReference(text, find_policy(environment, text), file=Path(text))


def parse_policy_references(
    environment: str, policies: Policies, files: UserFiles, reserved_labels: Sequence[str] = ()
) -> list[PolicyReference]:
    """Look up several policies, and give each a distinct label.

    Args:
        environment: The environment's name.
        policies: One policy, a list of them or `{label: policy}`.
        files: Imports each user's file once.
        reserved_labels: Labels that a policy from a file must not take. It then gets its path as a prefix.
    """
    policy_list = list_given_policies(policies)
    references = [parse_policy_reference(environment, policy, files) for policy in policy_list]
    if isinstance(policies, Mapping):
        labels = list(map(str, policies))
    else:
        counts = Counter([*reserved_labels, *(reference.label for reference in references)])
        labels = [
            str(policy) if reference.scope and counts[reference.label] > 1 else reference.label
            for reference, policy in zip(references, policy_list, strict=True)
        ]
    if not policy_list:
        raise InputError("Give at least one policy.")
    return validate_unique_labels(
        [replace(reference, label=label) for reference, label in zip(references, labels, strict=True)]
    )


def validate_unique_labels(references: list[PolicyReference]) -> list[PolicyReference]:
    """Return `references`, if no two have the same label."""
    for label, count in Counter(reference.label for reference in references).items():
        if count > 1:
            raise InputError(f"Two policies are called {label!r}. Pass {{label: policy}} to tell them apart.")
    return references


def create_runners(
    environment: str, references: Sequence[PolicyReference], options: ObservationOptions | None = None
) -> list[PolicyRunner]:
    """Return the runner of each of `references` for `environment`. Python policies use `options`."""
    runners = [reference.create_runner(environment, options) for reference in references]
    if options and options.wrappers and all(isinstance(runner, CompiledPolicyRunner) for runner in runners):
        warnings.warn("wrappers has no effect: every policy is compiled, and reads the state.", stacklevel=4)
    return runners


def resolve_policies(
    definition: EnvDefinition, policies: Policies, options: ObservationOptions | None = None
) -> list[PolicyRunner]:
    """Return a runner on `definition`, with `options`, for each of `policies`, as `evaluate` takes them."""
    return create_runners(
        definition.name, parse_policy_references(definition.name, policies, UserFiles()), options
    )


def resolve_policy(definition: EnvDefinition, policy: Policy) -> PolicyRunner:
    """Return the runner of one `policy` on the environment `definition`."""
    return resolve_policies(definition, [policy])[0]
