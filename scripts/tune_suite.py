"""Tunes the suite's baselines for each case, and rewrites their file."""

import argparse
import json
import math
import shlex

from cloudenvs import list_suite_cases
from cloudenvs.experiments.recorded_command import format_cli_args, format_config_args
from cloudenvs.experiments.suite import tuned_baselines
from cloudenvs.experiments.suite.cases import SUITE_ENVIRONMENTS, SUITE_VERSION, SuiteCase
from cloudenvs.experiments.suite.tuned_baselines import TUNED_HEURISTIC, TUNED_PAPER, TunedBaseline
from cloudenvs.filesystem import write_atomically
from cloudenvs.policies.registry import find_policy, get_paper_policy
from cloudenvs_agents.tuning import tune

STRONG_HEURISTICS = {
    "provisioning": "size-aware",
    "pool-balancing": "thrifty",
    "edge-clustering": "adaptive",
    "consolidation": "best-fit",
    "thermal-migration": "headroom",
}
TRIAL_COUNTS = {TUNED_HEURISTIC: 240, TUNED_PAPER: 96}  # the papers' policies have fewer parameters
TRIAL_EPISODE_FRACTION = 0.1  # of a case's test episodes


def tune_baseline(environment: str, case: SuiteCase, policy: str, trials: int, threads: int) -> TunedBaseline:
    """Tune `policy` on `case` of `environment`, with `trials` and `threads` as in `tune`."""
    if not find_policy(environment, policy).load().parameters:
        return {"policy": policy, "command": None}
    episodes = math.ceil(case.episodes * TRIAL_EPISODE_FRACTION)
    result = tune(
        environment,
        policy,
        trials=trials,
        episodes=episodes,
        scenario=case.scenario,
        threads=threads,
        **case.config,
    )
    print(
        f"{environment} {case.name}: {result.initial_cost:.4g} to {result.cost:.4g}, {result.policy}",
        flush=True,
    )
    arguments = format_config_args(case.scenario, case.config)
    arguments += format_cli_args({"--trials": trials, "--episodes": episodes})
    return {
        "policy": result.policy,
        "command": shlex.join(["cloudenvs", "tune", environment, policy, *arguments]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environments", nargs="*", choices=SUITE_ENVIRONMENTS, metavar="ENV")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    baselines = tuned_baselines.load_tuned_baselines()
    for environment in arguments.environments or SUITE_ENVIRONMENTS:
        policies = {
            TUNED_HEURISTIC: STRONG_HEURISTICS[environment],
            TUNED_PAPER: str(get_paper_policy(environment)),
        }
        baselines[environment] = {
            case.name: {
                label: tune_baseline(environment, case, policy, TRIAL_COUNTS[label], arguments.threads)
                for label, policy in policies.items()
            }
            for case in list_suite_cases(environment)
        }
        versions = {"format_version": tuned_baselines.FORMAT_VERSION, "suite_version": SUITE_VERSION}
        content = json.dumps(versions | {"environments": baselines}, indent=1) + "\n"
        write_atomically({tuned_baselines.TUNED_BASELINES_PATH: content})


if __name__ == "__main__":
    main()
