"""The base class of every config, and validation of users' values."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from cloudenvs.errors import InputError, make_unknown_choice_error

MAX_SEED = 2**63 - 1
FIRST_TRAINING_SEED = 2**62  # far above any seed that users evaluate on


class Config(BaseModel):
    """A frozen pydantic model that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def merge_overrides(cls, scenario: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values to validate. Subclasses resolve keys that exclude each other here.

        Args:
            scenario: The scenario's changes to the defaults.
            overrides: The user's values, which take precedence.
        """
        return {**scenario, **overrides}


def validate_model[Model: BaseModel](model: type[Model], values: Mapping[str, Any], key_kind: str) -> Model:
    """Build a pydantic model, and turn its first validation error into an `InputError`.

    Args:
        model: The class to build.
        values: Its field values.
        key_kind: What messages call a key, such as "config key".
    """
    for key in values:
        if key not in model.model_fields:
            raise make_unknown_choice_error(key_kind, key, model.model_fields)
    try:
        return model(**values)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "value_error":
            raise InputError(str(first["ctx"]["error"])) from None
        raise InputError(
            f"Bad {key_kind} {first['loc'][0]}={first['input']!r:.80}: {first['msg']}."
        ) from None


def validate_int_range(name: str, value: Any, minimum: int, maximum: int) -> int:
    """Return the parameter `name`'s `value` as an int, if it is an integer from `minimum` to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise InputError(f"{name} must be an integer from {minimum:,} to {maximum:,}, not {value!r}.")
    return int(value)
