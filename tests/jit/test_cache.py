import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grimp

import cloudenvs
from cloudenvs.engine.loops import run_rollouts
from cloudenvs.jit.cache import list_root_modules
from cloudenvs.jit.source_hash import find_dependencies
from cloudenvs.policies.registry import find_policy
from cloudenvs.registry import load_definition

FIRST_JOB = """
import gymnasium, cloudenvs
from cloudenvs.jit.cache import listen_for_compilation
compiled = []
with listen_for_compilation(compiled.append):
    observation, _ = gymnasium.make("cloudenvs/Provisioning-v0").reset(seed=0)
print(len(compiled), observation["context"][0])
"""


def run_python(code, directory, **variables):
    environment = (
        os.environ | {"CLOUDENVS_CACHE": str(directory / "cache"), "NUMBA_BOUNDSCHECK": "0"} | variables
    )
    return subprocess.check_output(
        [sys.executable, "-c", code], cwd=directory, env=environment, text=True
    ).split()


def test_the_cache_is_reused_until_a_callee_or_the_bounds_setting_changes(tmp_path):
    shutil.copytree(Path(cloudenvs.__file__).parent, tmp_path / "cloudenvs")
    compiled, size = run_python(FIRST_JOB, tmp_path)
    assert compiled == "1"
    assert run_python(FIRST_JOB, tmp_path) == ["0", size]
    assert run_python(FIRST_JOB, tmp_path, NUMBA_BOUNDSCHECK="1") == ["1", size]

    callee = tmp_path / "cloudenvs/envs/common/jobs.py"
    callee.write_text(
        callee.read_text().replace('get_stream_id("duration")', 'get_stream_id("another duration")')
    )
    compiled, new_size = run_python(FIRST_JOB, tmp_path)
    assert compiled == "1"
    assert new_size != size


def test_processes_that_start_together_on_an_empty_cache_agree(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        sizes = {size for _, size in pool.map(run_python, [FIRST_JOB] * 3, [tmp_path] * 3)}
    assert [["0", size] for size in sizes] == [run_python(FIRST_JOB, tmp_path)]


def test_a_corrupt_entry_is_replaced(tmp_path):
    _, size = run_python(FIRST_JOB, tmp_path)
    (entry,) = (tmp_path / "cache").rglob("*.nbc")
    os.truncate(entry, entry.stat().st_size // 2)
    assert run_python(FIRST_JOB, tmp_path) == ["1", size]
    assert run_python(FIRST_JOB, tmp_path) == ["0", size]


def test_every_project_module_that_a_kernel_imports_is_hashed(name):
    """The expected modules come from grimp, which builds import-linter's graph."""
    graph = grimp.build_graph("cloudenvs", "cloudenvs_baselines", "cloudenvs_agents", cache_dir=None)
    rules = [find_policy(name, policy).load() for policy in cloudenvs.list_policies(name)]
    for cls in (load_definition(name).state_class, *rules):
        hashed = find_dependencies(list_root_modules(run_rollouts, [cls]))
        assert {cls.__module__, "numba", "numpy"} <= hashed
        for module in hashed & graph.modules:
            for imported in graph.find_modules_directly_imported_by(module) - hashed:
                details = graph.get_import_details(importer=module, imported=imported)
                assert all(each["line_contents"].startswith("lazy ") for each in details), (module, imported)


def test_it_runs_without_a_writable_cache(tmp_path):
    (tmp_path / "cache").write_text("a file where the directory should be")
    assert run_python(FIRST_JOB, tmp_path)[0] == "1"


def test_importing_loads_nothing_heavy(tmp_path):
    loaded = run_python("import sys, cloudenvs; print(*sys.modules)", tmp_path)
    assert not {"numba", "pandas", "pydantic", "torch", "duckdb", "scipy"} & set(loaded)
