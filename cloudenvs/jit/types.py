"""Lets code outside this package pass its own records to users' compiled functions."""

from collections.abc import Callable
from typing import Any, cast

import numba


def get_value_type(value: object) -> Any:
    """Return the Numba type of `value`, such as a float or a `NamedTuple` of arrays."""
    return numba.typeof(value)


def inline_before_typing[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into its compiled callers, so that it can return array views. A kernel cannot."""
    return cast(Function, numba.njit(inline="always")(function))
