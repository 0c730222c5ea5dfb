"""The modules that `--policy` files import: isolation, `--resume`, and Dask workers that lack them."""

import shutil
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from cloudenvs import evaluate
from cloudenvs.experiments.task_serialization import SourceBundle, run_task, serialize_task
from cloudenvs.policies.user_files import UserFiles

BENCH = ("bench", "provisioning", "--no-baselines", "--episodes", 2, "--out", "out")
IMPORT_STYLES = {
    "top_level": "import helper\ndef rule(o): return helper.VM",
    "call_time": "def rule(o):\n    import helper\n    return helper.VM",
    "lazy": "lazy import helper\ndef rule(o): return helper.VM",
    "importlib": "import importlib\ndef rule(o): return importlib.import_module('helper').VM",
    "package": "import package\ndef rule(o): return package.get_vm()",
    "namespace_package": "def rule(o):\n    from library import constants\n    return constants.VM",
    "extended_path": (
        "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/library')\n"
        "def rule(o):\n    import constants\n    return constants.VM"
    ),
}


def write_project(directory, vm_index, policy_source):
    files = {
        "policy.py": policy_source,
        "package/__init__.py": "def get_vm():\n    from . import constants\n    return constants.VM",
    }
    files |= dict.fromkeys(["helper.py", "package/constants.py", "library/constants.py"], f"VM = {vm_index}")
    for name, source in files.items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_text(source + "\n")


@pytest.fixture(autouse=True)
def skip_report(monkeypatch):
    monkeypatch.setattr("cloudenvs.reports.benchmark.render_report_html", lambda run: "")


@pytest.mark.parametrize("style", IMPORT_STYLES)
def test_each_policy_file_imports_its_own_modules(cloudenvs, style):
    original_path = list(sys.path)
    for vm_index in (1, 2):
        write_project(f"v{vm_index}", vm_index, IMPORT_STYLES[style])
    outcome = cloudenvs(*BENCH, "--policy", "v1/policy.py:rule", "--policy", "v2/policy.py:rule")
    assert outcome.status == 0, outcome.err
    expected = evaluate("provisioning", {"v1": lambda _: 1, "v2": lambda _: 2}, episodes=2)
    assert pd.read_csv("out/results.csv")["cost"].tolist() == pytest.approx(expected["cost"].tolist())
    assert sys.path == original_path
    assert not {"helper", "package", "library", "constants"} & set(sys.modules)


def test_a_sibling_module_takes_precedence_over_the_working_directory(cloudenvs, monkeypatch):
    write_project(".", 1, "")
    write_project("v2", 2, IMPORT_STYLES["top_level"])
    monkeypatch.syspath_prepend(Path.cwd())  # as `python -m` does
    assert UserFiles().load_object(Path("v2/policy.py"), "rule")[0](None) == 2


@pytest.mark.parametrize(
    ("style", "module_path"),
    [
        ("top_level", "v1/helper.py"),
        ("importlib", "v1/helper.py"),
        ("package", "v1/package/constants.py"),
        ("extended_path", "v1/library/constants.py"),
    ],
)
def test_resume_rejects_an_edited_module(cloudenvs, style, module_path):
    write_project("v1", 1, IMPORT_STYLES[style])
    Path("stop.py").write_text(
        "import os\ndef stop(o):\n    if os.path.exists('stop'): raise KeyboardInterrupt\n    return 0"
    )
    Path("stop").touch()
    command = (*BENCH, "--policy", "v1/policy.py:rule", "--policy", "stop.py:stop", "--resume")
    assert cloudenvs(*command).status == 130
    assert pd.read_csv("out/unfinished.csv")["policy"].tolist() == ["rule", "rule"]
    Path("stop").unlink()
    Path(module_path).write_text("VM = 2  # edited\n")
    outcome = cloudenvs(*command)
    assert (outcome.status, module_path in outcome.err) == (2, True)
    Path(module_path).write_text("VM = 1\n")
    Path("v1/unrelated.py").touch()
    assert cloudenvs(*command).status == 0


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import sys\nsys.exit(0)", "policy.py, line 2: SystemExit: sys.exit(0) was called"),
        ("import sys\nclass rule:\n    def __init__(self): sys.exit(0)", "Cannot make rule. SystemExit"),
    ],
)
def test_sys_exit_while_loading_a_policy_is_an_error(cloudenvs, source, expected):
    Path("policy.py").write_text(source)
    outcome = cloudenvs(*BENCH, "--policy", "policy.py:rule")
    assert (outcome.status, expected in outcome.err) == (2, True)


SENT_POLICIES = {style: source for style, source in IMPORT_STYLES.items() if style != "importlib"} | {
    "modified_state": "import helper\nhelper.N, helper.cycle = 3, helper\ndef rule(o): return helper.N",
    "unpicklable_state": "import helper\nhelper.generator = (x for x in [])\ndef rule(o): return helper.VM",
}


@pytest.mark.parametrize("style", SENT_POLICIES)
def test_a_serialized_task_runs_where_its_modules_are_missing(tmp_path, style):
    write_project(tmp_path / "project", 3, SENT_POLICIES[style])
    rule, scope = UserFiles().load_object(tmp_path / "project/policy.py", "rule")
    bundle = SourceBundle(scope.id, scope.search_path, scope.collect_sources())
    with scope.activate():
        payload = serialize_task(partial(rule, None), scope.modules)
    shutil.rmtree(tmp_path / "project")
    assert run_task(payload, bundle) == 3
