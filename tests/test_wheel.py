import os
import shutil
import subprocess
import sys
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder


def test_the_wheel_runs_without_pytorch_beside_a_users_own_agents_and_baselines(tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    (wheel,) = WheelBuilder(str(Path(__file__).parents[1])).build(
        directory=str(tmp_path), versions=["standard"]
    )
    shutil.unpack_archive(wheel, site, "zip")
    for name in ("agents", "baselines"):
        (work / name).mkdir(parents=True)
        (work / name / "__init__.py").write_text("raise SystemExit('shadowed')")
    (work / "torch.py").write_text("raise ImportError('not installed')")

    def python(*arguments):
        variables = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *arguments], cwd=work, env=variables, text=True)

    assert python("-c", "import cloudenvs_agents; print(cloudenvs_agents.__file__)").startswith(str(site))
    assert "ppo" in python("-m", "cloudenvs.cli", "bench", "provisioning", "--policy", "ppo", "--out", "out")
    assert "<table" in (work / "out" / "report.html").read_text()
    python("-m", "cloudenvs.cli", "train", "provisioning", "--algo", "pg", "--steps", "1e5", "--out", "agent")
    assert "agent" in python(
        "-m", "cloudenvs.cli", "suite", "provisioning", "--policy", "agent", "--no-traces"
    )
