"""The suite's cases and training distribution are valid, correctly labelled and frozen."""

import hashlib
import json
from dataclasses import asdict

import pytest

import cloudenvs
from cloudenvs.adapters.variants import resolve_variants
from cloudenvs.experiments.suite.cases import SUITE_ENVIRONMENTS, SUITE_VERSION
from cloudenvs.registry import load_definition
from cloudenvs.validation import FIRST_TRAINING_SEED

for_each_environment = pytest.mark.parametrize("environment", SUITE_ENVIRONMENTS)


def resolve_training_configs(environment):
    variants = cloudenvs.get_training_variants(environment)
    return [each.config for each in resolve_variants(load_definition(environment), None, None, {}, variants)]


def create_case_config(environment, case):
    return load_definition(environment).create_config(case.scenario, case.config)


@for_each_environment
def test_every_case_and_variant_can_be_allocated(environment):
    case_configs = [create_case_config(environment, case) for case in cloudenvs.list_suite_cases(environment)]
    for config in case_configs + resolve_training_configs(environment):
        assert load_definition(environment).build_allocation_spec(config, None).action_count > 0


@for_each_environment
def test_inside_cases_are_variants_and_outside_cases_exceed_every_variant(environment):
    configs, cases = resolve_training_configs(environment), cloudenvs.list_suite_cases(environment)
    machine_key = next(key for key in ("hosts", "devices", "vms") if hasattr(configs[0], key))

    def extract_numbers(config):
        numbers = {key: value for key, value in config if isinstance(value, int | float)}
        return numbers | {"horizon": numbers.get("samples") or numbers["jobs"] / numbers[machine_key]}

    points = list(map(extract_numbers, configs))
    assert sum(case.group == "outside" for case in cases) >= 2
    for case in cases:
        config = create_case_config(environment, case)
        is_beyond = any(
            value > max(point.get(key, 0) for point in points)
            for key, value in extract_numbers(config).items()
        )
        assert (config in configs, is_beyond) == (case.group == "inside", case.group == "outside"), case.name


@for_each_environment
def test_test_seeds_are_distinct_and_reserved(environment):
    cases = cloudenvs.list_suite_cases(environment)
    seeds = [seed for case in cases for seed in range(case.first_seed, case.first_seed + case.episodes)]
    assert len(set(seeds)) == len(seeds)
    assert min(seeds) >= 2**60
    assert max(seeds) < 2**61 < FIRST_TRAINING_SEED


def test_suite_is_frozen_for_its_version():
    content = [
        [list(map(asdict, cloudenvs.list_suite_cases(name))), cloudenvs.get_training_variants(name)]
        for name in SUITE_ENVIRONMENTS
    ]
    checksum = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
    assert (SUITE_VERSION, checksum) == (1, "6e47ea3c90dcf665")
