from pathlib import Path

import pytest
from hypothesis import settings

from cloudenvs.registry import BUILT_IN_NAMES, ENVIRONMENTS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in BUILT_IN_NAMES])
def name(request):
    """Each environment in turn. One worker gets all of its tests, and so compiles it once."""
    return request.param


@pytest.fixture
def env_id(name):
    return ENVIRONMENTS[name]


@pytest.fixture(scope="session")
def shared():
    """The directory of real traces and reference results, which lies beside the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("needs the real traces in ../shared")
    return directory
