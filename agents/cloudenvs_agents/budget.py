"""How long a run trains, and when it validates."""

from dataclasses import dataclass

from cloudenvs.errors import InputError
from cloudenvs.validation import validate_int_range
from cloudenvs_agents.training_setup import validate_minutes

DEFAULT_MINUTES, MAX_STEPS = 2.0, 10**15
TRAINING_PER_VALIDATION = 8  # training between validations, in multiples of one validation's time or steps
MIN_INTERVAL_S, MAX_INTERVAL_S = 2.0, 15.0
MIN_VALIDATION_COUNT, MAX_VALIDATION_COUNT = 10, 100  # of a step budget


@dataclass(frozen=True)
class Budget:
    """A run's `limit`, in environment steps if `counts_steps` and otherwise in seconds.

    Nothing in a step budget depends on the clock, so such a run is reproducible.
    """

    limit: float
    counts_steps: bool

    def get_position(self, seconds: float, steps: int) -> float:
        """Return whichever of `seconds` and `steps` the budget counts."""
        return steps if self.counts_steps else seconds

    def compute_interval(self, validation_s: float, validation_steps: float) -> float:
        """Return the interval between validations that each take `validation_s` and `validation_steps`."""
        if self.counts_steps:
            interval = max(TRAINING_PER_VALIDATION * validation_steps, self.limit / MAX_VALIDATION_COUNT)
            return min(interval, self.limit / MIN_VALIDATION_COUNT)
        return validation_s + min(max(TRAINING_PER_VALIDATION * validation_s, MIN_INTERVAL_S), MAX_INTERVAL_S)


def create_budget(minutes: float | None, steps: float | None) -> Budget:
    """Validate `minutes` and `steps`, of which at most one may be given."""
    if steps is None:
        validate_minutes(minutes := DEFAULT_MINUTES if minutes is None else minutes)
        return Budget(60 * minutes, counts_steps=False)
    if minutes is not None:
        raise InputError(f"Give one budget, not both minutes={minutes} and steps={steps}.")
    count = int(steps) if isinstance(steps, float) and steps.is_integer() else steps  # such as 1e7
    return Budget(validate_int_range("steps", count, 1, MAX_STEPS), counts_steps=True)
