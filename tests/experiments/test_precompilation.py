from cloudenvs.experiments import precompilation
from cloudenvs.experiments.precompilation import CompileTask, precompile_policies
from cloudenvs.jit import cache
from cloudenvs.policies.registry import find_policy
from cloudenvs.registry import load_definition


def test_a_worker_fills_a_cold_cache_and_a_warm_one_starts_no_worker(tmp_path, monkeypatch):
    definition = load_definition("provisioning")
    policies = [(definition, find_policy("provisioning", name)) for name in ("round-robin", "least-work")]
    loop = CompileTask(definition, None).compile_code()
    # Only the loop stays compiled in this process, so only the two rules are missing.
    monkeypatch.setattr(
        cache, "_compiled", {key: each for key, each in cache._compiled.items() if each.call is loop}
    )
    monkeypatch.setenv("CLOUDENVS_CACHE", str(tmp_path))
    monkeypatch.setattr(precompilation, "MIN_TASKS_PER_PROCESS", 1)
    workers, start_worker, pop_task = [], precompilation._start_worker, precompilation._pop_task
    monkeypatch.setattr(
        precompilation, "_start_worker", lambda: workers.append(start_worker()) or workers[-1]
    )
    # This process takes no task, so whatever reaches the cache came from the worker.
    monkeypatch.setattr(
        precompilation,
        "_pop_task",
        lambda pending, from_front: None if from_front else pop_task(pending, from_front=False),
    )
    for _ in range(2):
        precompile_policies(policies, 2)
        assert len(list(tmp_path.glob("compiled/*.nbc"))) == 2
        assert [worker.returncode is not None for worker in workers] == [True]


def test_looking_up_a_missing_cache_entry_announces_no_compilation(tmp_path, monkeypatch):
    definition, announced = load_definition("provisioning"), []
    monkeypatch.setattr(cache, "_compiled", {})
    monkeypatch.setenv("CLOUDENVS_CACHE", str(tmp_path))
    with cache.listen_for_compilation(announced.append):
        precompile_policies([(definition, find_policy("provisioning", "round-robin"))], 1)
    assert announced == []
    assert not cache._compiled
