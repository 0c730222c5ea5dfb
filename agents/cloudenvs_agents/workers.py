"""Distributes an iteration's tasks over threads or an executor, with results in a fixed order."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import chain
from typing import Protocol

from cloudenvs.jit import Float64Array
from cloudenvs.parallel import run_interruptibly, split_range

MIN_TASKS_PER_CHUNK = 4  # a chunk on an executor pays for a new worker


class Worker[Task, Result](Protocol):
    """Owns environments and memory, so that only one thread may use it at a time."""

    def load_weights(self, weights: Float64Array) -> None:
        """Take the `weights` for the tasks that follow."""

    def run_task(self, task: Task, /) -> Result:
        """Return a result that depends only on `task` and the weights."""


class WorkerPool[Task, Result]:
    """Runs tasks on workers from `create_worker`: on `executor` if there is one, or else on `threads`."""

    def __init__(
        self, create_worker: Callable[[], Worker[Task, Result]], threads: int, executor: Executor | None
    ) -> None:
        self.create_worker, self.threads, self.executor = create_worker, threads, executor
        self.workers = [create_worker()]  # compiles before the run's timer starts

    def run_tasks(self, weights: Float64Array, tasks: Sequence[Task]) -> list[Result]:
        """Return the result of each of `tasks` under `weights`."""
        if self.executor:
            bounds = split_range(len(tasks), max(len(tasks) // MIN_TASKS_PER_CHUNK, 1))
            chunks = [tasks[start:stop] for start, stop in bounds]
            return list(chain(*self.executor.map(partial(_run_chunk, self.create_worker, weights), chunks)))
        self.workers += [
            self.create_worker() for _ in range(len(self.workers), min(self.threads, len(tasks)))
        ]
        pending = enumerate(tasks)  # shared, so that a thread with short episodes takes more tasks

        def run_pending(worker: Worker[Task, Result]) -> list[tuple[int, Result]]:
            worker.load_weights(weights)
            return [(index, worker.run_task(task)) for index, task in pending]

        results = dict(chain(*run_interruptibly([partial(run_pending, worker) for worker in self.workers])))
        return [results[index] for index in range(len(tasks))]


def _run_chunk[Task, Result](
    create_worker: Callable[[], Worker[Task, Result]], weights: Float64Array, tasks: Sequence[Task]
) -> list[Result]:
    worker = create_worker()
    worker.load_weights(weights)
    return [worker.run_task(task) for task in tasks]
