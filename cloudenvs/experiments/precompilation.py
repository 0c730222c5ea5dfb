"""Fills a cold compile cache from several processes, since Numba compiles one function at a time in each."""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import cloudpickle

from cloudenvs.engine.compiled_loops import CompiledLoops
from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.engine.rule import run_policy_step
from cloudenvs.jit.cache import CACHED_PACKAGES, compile_entry_point, listen_for_compilation
from cloudenvs.policies.registry import PolicySpec

MAX_PROCESSES = 8  # each takes about 300 MB
MIN_TASKS_PER_PROCESS = 2  # starting a process takes as long as compiling a small rule
_WORKER_CODE = f"from {__name__} import serve_tasks; serve_tasks()"


class CompileTask(NamedTuple):
    """The rule of `policy` for the environment `definition`, or with None that environment's rollout loop."""

    definition: EnvDefinition
    policy: PolicySpec | None

    def compile_code(self) -> object:
        """Load the machine code from the cache, or compile it and save it there."""
        if self.policy is None:
            return CompiledLoops(self.definition).run_rollouts
        classes = self.definition.observable_class, self.policy.load()
        return compile_entry_point(self.policy.label, run_policy_step, *classes)


class _CacheMissError(Exception):
    pass


def precompile_policies(policies: Iterable[tuple[EnvDefinition, PolicySpec]], process_count: int) -> None:
    """Compile what `policies` need and the cache lacks, in up to `process_count` processes in all.

    It only saves time. What fails here is compiled again where it is used, which reports the error.
    """
    tasks: dict[tuple[object, ...], CompileTask] = {}
    for definition, policy in policies:
        classes = definition.state_class, policy.load()
        if all(cls.__module__.partition(".")[0] in CACHED_PACKAGES for cls in classes):
            tasks.setdefault((definition,), CompileTask(definition, None))
            tasks.setdefault((definition, policy.load()), CompileTask(definition, policy))
    pending = deque(task for task in tasks.values() if not _load_from_cache(task))
    worker_count = min(process_count, MAX_PROCESSES, len(pending) // MIN_TASKS_PER_PROCESS) - 1
    if worker_count > 0:
        _run_tasks(pending, worker_count)


def _load_from_cache(task: CompileTask) -> bool:
    thread = threading.current_thread()

    def abort_compilation(name: str) -> None:
        if threading.current_thread() is thread:
            raise _CacheMissError(name)

    with listen_for_compilation(abort_compilation), suppress(_CacheMissError):
        task.compile_code()
        return True
    return False


def _run_tasks(pending: deque[CompileTask], worker_count: int) -> None:
    # Neighboring tasks share kernels, so this process works from the front and the workers from the back.
    workers: list[subprocess.Popen[bytes]] = []
    try:
        with suppress(OSError):
            workers += (_start_worker() for _ in range(worker_count))
        threads = [
            threading.Thread(target=_feed_worker, args=(worker, pending), daemon=True) for worker in workers
        ]
        for thread in threads:
            thread.start()
        while task := _pop_task(pending, from_front=True):
            with suppress(Exception):
                task.compile_code()
        for thread in threads:
            thread.join()
    finally:
        _stop_workers(workers)


def _pop_task(pending: deque[CompileTask], *, from_front: bool) -> CompileTask | None:
    try:
        return pending.popleft() if from_front else pending.pop()
    except IndexError:
        return None


def _start_worker() -> subprocess.Popen[bytes]:
    # Not multiprocessing, whose workers import the caller's script again.
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _WORKER_CODE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )


def _feed_worker(worker: subprocess.Popen[bytes], pending: deque[CompileTask]) -> None:
    assert worker.stdin is not None
    assert worker.stdout is not None
    with suppress(Exception):
        while worker.stdout.read(1) and (task := _pop_task(pending, from_front=False)):
            cloudpickle.dump(task, worker.stdin)


def _stop_workers(workers: Sequence[subprocess.Popen[bytes]]) -> None:
    for worker in workers:
        with worker:
            worker.kill()


def serve_tasks() -> None:
    """In a worker, compile the tasks on standard input. A byte on standard output asks for the next."""
    requests, sys.stdout = sys.stdout.fileno(), sys.stderr
    while os.write(requests, b"."):
        pickle.load(sys.stdin.buffer).compile_code()
