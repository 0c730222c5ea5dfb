"""`variants=`: the configs and traces from which each episode draws one."""

from collections.abc import Mapping, Sequence
from typing import Any

from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.engine.engine import Variant
from cloudenvs.errors import InputError, add_error_prefix
lazy from cloudenvs.traces import Trace

MAX_VARIANTS = 10_000


def resolve_variants(
    definition: EnvDefinition,
    scenario: str | None,
    trace: Trace | None,
    config: Mapping[str, Any],
    variants: Sequence[Mapping[str, Any]],
) -> list[Variant]:
    """Validate each variant, laid over the settings that all of them share.

    Args:
        definition: The environment.
        scenario: The scenario of variants that name none.
        trace: The trace of variants that name none.
        config: Config keys for all variants.
        variants: Dicts of config keys, `scenario` and `trace`.
    """
    if not isinstance(variants, list | tuple) or not 1 <= len(variants) <= MAX_VARIANTS:
        raise InputError(
            f"variants must be a list of 1 to {MAX_VARIANTS:,} dicts, such as [{{'load': 0.5}}], "
            f"not {variants!r:.80}."
        )
    resolved = []
    for index, variant in enumerate(variants):
        with add_error_prefix(f"In variants[{index}]: "):
            if not isinstance(variant, Mapping):
                raise InputError(f"Expected a dict of config keys, scenario and trace, not {variant!r:.80}.")
            overrides = {**config, **variant}
            variant_scenario, variant_trace = (
                overrides.pop("scenario", scenario),
                overrides.pop("trace", trace),
            )
            variant_scenario = definition.select_scenario(variant_scenario, overrides, variant_trace)
            resolved.append(Variant(definition.create_config(variant_scenario, overrides), variant_trace))
    return resolved
