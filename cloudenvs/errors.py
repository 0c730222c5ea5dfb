"""The errors that bad input and failing policies raise."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """An argument, option or file cannot be used. The message names the cause."""


class PolicyError(InputError):
    """A policy raised an exception, or returned an action out of range."""


@contextmanager
def add_error_prefix(prefix: str) -> Iterator[None]:
    """Put `prefix` before the message of an `InputError`, to say which of several inputs caused it."""
    try:
        yield
    except InputError as error:
        error.args = (f"{prefix}{error}",)
        raise


def make_unknown_choice_error(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among `choices`. `kind` says what it names."""
    choices = list(choices)
    matches = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices) or '(none)'}.")


def make_policy_error(label: str, seed: int, error: BaseException) -> PolicyError:
    """Return the error for the policy `label`, which raised `error` in the episode of `seed`."""
    cause = (
        str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    )
    return PolicyError(f"Policy {label!r} failed on seed {seed}. {cause}")
