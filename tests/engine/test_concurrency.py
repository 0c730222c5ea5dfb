import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest

ID = "cloudenvs/Provisioning-v0"
pytestmark = pytest.mark.xdist_group("provisioning")

# Numba cannot remove this loop, and only a signal ends it.
ENDLESS_POLICY = """
import numba, cloudenvs

@numba.njit(nogil=True)
def loop_forever(value):
    print("spinning")
    while value < 2:
        value = value * 0.5 + 0.25
    return value

compiled = cloudenvs.scorer(lambda row, context: loop_forever(0.0 * row[0]))

def interpreted(observation):
    return loop_forever(0.0)
"""


def test_threads_that_share_a_vector_take_turns():
    shared, alone = gym.make_vec(ID, 64), gym.make_vec(ID, 64)
    actions = np.zeros(64, int)
    for envs in (shared, alone):
        envs.reset(seed=0)
    with ThreadPoolExecutor(2) as pool:
        returns = list(pool.map(lambda _: shared.step(actions)[1].sum(), range(2_000)))
    assert sorted(returns) == sorted(alone.step(actions)[1].sum() for _ in range(2_000))


def test_vectors_with_different_seeds_share_no_later_episode():
    later_seeds = []
    for seed in (0, 1):
        envs = gym.make_vec(ID, 64, jobs=1, autoreset_mode="SameStep")
        envs.reset(seed=seed)
        assert envs.engine.states.get_column("seed").tolist() == list(range(seed, seed + 64))
        for _ in range(3):
            envs.step(np.zeros(64, int))
            later_seeds += envs.engine.states.get_column("seed").tolist()
    assert len(set(later_seeds)) == 2 * 3 * 64
    assert min(later_seeds) >= 2**62


@pytest.mark.parametrize("policy", ["compiled", "interpreted"])
def test_ctrl_c_stops_bench_inside_a_compiled_call_and_keeps_finished_rows(policy, tmp_path):
    (tmp_path / "endless.py").write_text(ENDLESS_POLICY)
    command = [sys.executable, "-u", "-m", "cloudenvs.cli", "bench", "provisioning", "--out", "out"]
    command += ["--episodes", "2", "--policy", "round-robin", "--policy", f"endless.py:{policy}"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            assert "spinning\n" in process.stdout
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
        finally:
            process.kill()
    assert "round-robin" in (tmp_path / "out/unfinished.jsonl").read_text().split("\n", 1)[1]
