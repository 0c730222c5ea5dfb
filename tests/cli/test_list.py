import re
import subprocess
import sys

import pytest

from cloudenvs import list_policies
from cloudenvs.cli.options import Scenario
from cloudenvs.registry import BUILT_IN_NAMES, ENVIRONMENTS, load_definition
from cloudenvs.traces import FORMATS


def test_list_names_every_environment_policy_and_format(cloudenvs):
    status, out, _ = cloudenvs("list")
    policies = [policy for name in ENVIRONMENTS for policy in list_policies(name)]
    assert status == 0
    assert {*ENVIRONMENTS, *ENVIRONMENTS.values(), *policies, *FORMATS} <= set(out.replace(",", " ").split())


@pytest.mark.parametrize("name", BUILT_IN_NAMES)
def test_listing_an_environment_adds_its_config_keys_and_metrics(cloudenvs, name):
    definition = load_definition(name)
    assert {*definition.config_class.model_fields, *definition.metric_descriptions} <= set(
        cloudenvs("list", name).out.split()
    )


def test_help_imports_no_large_library():
    command = [sys.executable, "-X", "importtime", "-m", "cloudenvs.cli", "bench", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in process.stderr.splitlines()}
    assert "Rank policies" in process.stdout
    assert "typer" in imported
    assert not imported & {"numba", "pandas", "matplotlib", "scipy", "duckdb", "torch"}


def test_the_help_of_scenario_names_every_built_in_scenario():
    scenarios = {scenario for name in BUILT_IN_NAMES for scenario in load_definition(name).scenarios}
    assert scenarios <= set(re.findall(r"[\w-]+", Scenario.__metadata__[0].help))
