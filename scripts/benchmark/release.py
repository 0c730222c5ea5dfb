"""This checkout against an earlier release, each case in new processes that take turns."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmark.startup import COMMAND
from benchmark.timing import Rows, format_number, time_subprocess
from cloudenvs.policies.registry import get_paper_policy
from cloudenvs.registry import ENVIRONMENTS

CHECKOUT = Path(__file__).resolve().parents[2]
IMPORTS = "import cloudenvs, gymnasium as gym\n"
VECTOR = """
envs = gym.make_vec({env_id!r}, 256)
policy, observations, actions = cloudenvs.make_policy({policy!r}, envs), envs.reset(seed=0)[0], []
for _ in range(4_000):
    actions.append(policy(observations))
    observations = envs.step(actions[-1])[0]
envs.reset(seed=0)
"""
LARGE_THERMAL = (
    "cloudenvs.evaluate('thermal-migration', [{policy!r}], 1, scenario='large', samples={samples})"
)
SB3_MODEL = """
import torch, sb3_contrib
torch.set_num_threads(1)
model = sb3_contrib.MaskablePPO('MultiInputPolicy', cloudenvs.make_sb3_vec('provisioning'), seed=0)
cloudenvs.evaluate('provisioning', [model], 2)
"""
KEEP_POLICIES = """
import cloudenvs_agents, cloudenvs_baselines
for environment, specs in [*cloudenvs_agents.POLICIES.items(), *cloudenvs_baselines.POLICIES.items()]:
    for name in list(specs):
        if (environment, name) not in {names}:
            del specs[name]
"""


def iterate_cases(names: Sequence[str]) -> Iterator[tuple[str, str, str, int]]:
    """Yield the label, the setup code, the timed code and the repeat count of each case in `names`."""
    for name in names:
        setup = VECTOR.format(env_id=ENVIRONMENTS[name], policy=get_paper_policy(name))
        yield f"{name}, vector of 256", setup, "for action in actions: envs.step(action)", 3
    if "thermal-migration" in names:
        for policy in ("lr-mmt", "thr-mmt", "ta-vmm", "es"):
            setup, timed = (LARGE_THERMAL.format(policy=policy, samples=samples) for samples in (2, 48))
            yield f"thermal-migration `large`, 4 hours, `{policy}`", setup, timed, 1
    if "provisioning" in names:
        timed = "cloudenvs.evaluate('provisioning', [model], 1_000, jobs=50)"
        yield "`evaluate` of an SB3 model, 1,000 episodes of 50 jobs", SB3_MODEL, timed, 1


def build_search_path(checkout: Path) -> str:
    """Return the PYTHONPATH that selects the packages in `checkout`."""
    return os.pathsep.join(str(checkout.resolve() / part) for part in ("", "baselines", "agents"))


def format_row(label: str, release_s: float, current_s: float) -> Sequence[str]:
    """Return the cells of the case `label`, which took `release_s` and now takes `current_s`."""
    return label, *map(format_number, (release_s, current_s, release_s / current_s))


def generate_rows(release: Path, names: Sequence[str]) -> Rows:
    """Yield the table for the environments `names`, against the checkout at `release`."""
    yield "Case", "Release, s", "Now, s", "Speedup"
    paths = [build_search_path(checkout) for checkout in (release, CHECKOUT)]
    for label, setup, timed, repeat_count in iterate_cases(names):
        seconds = [
            time_subprocess(IMPORTS + setup, timed, PYTHONPATH=path, PYTHONSAFEPATH="1").seconds
            for path in paths * repeat_count
        ]
        yield format_row(label, min(seconds[0::2]), min(seconds[1::2]))


def generate_bench_rows(release: Path) -> Rows:
    """Yield the times of `cloudenvs bench`, against the checkout at `release` and with its policies."""
    yield "Case", "Release, s", "Now, s", "Speedup"
    with TemporaryDirectory() as directory:

        def time_bench(name: str, checkout: Path, code: str) -> float:
            return time_subprocess(
                "",
                code,
                *("bench", "--out", f"{directory}/{name}", "--overwrite"),
                PYTHONPATH=build_search_path(checkout),
                PYTHONSAFEPATH="1",
                CLOUDENVS_CACHE=f"{directory}/{name}-cache",
            ).seconds

        for label, repeat_count in (("cold", 1), ("warm", 3)):
            pairs = []
            for _ in range(repeat_count):
                release_s = time_bench("release", release, COMMAND)
                rows = pd.read_csv(f"{directory}/release/results.csv")
                names = set(zip(rows["environment"], rows["policy"], strict=True))
                code = f"exec({KEEP_POLICIES.format(names=names)!r}); {COMMAND}"
                pairs.append((release_s, time_bench("current", CHECKOUT, code)))
            yield format_row(f"`cloudenvs bench`, {label}", *map(min, zip(*pairs, strict=True)))
