"""Runs episodes in chunks: on the calling thread, on several threads or on an executor."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cloudenvs.errors import PolicyError
from cloudenvs.experiments.episodes import EpisodeTable
from cloudenvs.experiments.shared_traces import fetch_traces, open_trace_publisher
from cloudenvs.jit import Float64Array, Int64Array
from cloudenvs.parallel import MAX_THREADS, run_interruptibly, split_range
from cloudenvs.policies.runners import PolicyRunner, RolloutFunction, split_seeds
from cloudenvs.validation import validate_int_range

CHUNK_S = 0.05  # the target duration; progress and checkpoints are written between chunks
MAX_CHUNK_GROWTH = 100  # from one chunk's size to the next
MIN_TASK_COUNT = 64  # on an executor, for each policy and trace
MAX_TASK_EPISODES = 1_000  # bounds the work that a lost task repeats

type ProgressCallback = Callable[[str, int, int], None]  # takes the label, the finished count and the total
type ChunkCallback = Callable[[int, int, Int64Array], None]  # takes the indices of runner, trace and seeds


def run_episodes(
    table: EpisodeTable,
    threads: int = 1,
    executor: Executor | None = None,
    progress: ProgressCallback | None = None,
    on_chunk: ChunkCallback | None = None,
) -> None:
    """Run the episodes that `table` lacks, and store their metrics or the policy's failure in it.

    Args:
        table: The resolved config, traces, seeds and policy runners.
        threads: The number of threads for compiled policies.
        executor: Runs the episodes in place of local threads.
        progress: Called before each policy starts on a trace, and after each chunk.
        on_chunk: Called after each chunk is stored.
    """
    threads, episodes = validate_int_range("threads", threads, 1, MAX_THREADS), table.episodes
    finished_count, report_progress = 0, progress or (lambda *_: None)

    def store_chunk(runner_index: int, trace_index: int, seeds: Int64Array, metrics: Float64Array) -> None:
        nonlocal finished_count
        indices = runner_index, trace_index, seeds - episodes.seeds[0]
        table.metrics[indices], table.is_finished[indices] = metrics, True
        finished_count += len(seeds)
        if on_chunk:
            on_chunk(*indices)
        report_progress(table.runners[runner_index].label, finished_count, table.is_finished.size)

    def run_policy(
        runner_index: int, trace_index: int, seeds: Int64Array, arguments: Mapping[str, Any]
    ) -> None:
        runner = table.runners[runner_index]
        store = partial(store_chunk, runner_index, trace_index)
        chunker = _Chunker(seeds, runner, store, runner.get_chunk_size(**arguments))
        with runner.activate_scope():
            if executor is None:
                chunker.run_locally(arguments, threads)
            else:
                chunker.submit_to_executor(
                    publisher.publish_traces(arguments) if publisher else arguments, executor
                )

    with open_trace_publisher(executor) as publisher:
        for runner_index, runner in enumerate(table.runners):
            finished_count = runner_index * table.is_finished[0].size + int(
                table.is_finished[runner_index].sum()
            )
            if set_import_scope := getattr(executor, "set_import_scope", None):
                set_import_scope(runner.scope)
            for trace_index, trace_name in enumerate(episodes.traces):
                seeds = episodes.seeds[~table.is_finished[runner_index, trace_index]]
                if runner.label in table.failures or not len(seeds):
                    continue
                report_progress(runner.label, finished_count, table.is_finished.size)
                try:
                    run_policy(runner_index, trace_index, seeds, episodes.get_engine_arguments(trace_name))
                except PolicyError as error:
                    table.failures[runner.label] = error


def _run_remote_chunk(
    runner: PolicyRunner, engine_arguments: Mapping[str, Any], seeds: Int64Array
) -> Float64Array:
    return runner.create_rollout_function(**fetch_traces(engine_arguments))(seeds)


@dataclass
class _Chunker:
    """Divides the `seeds` of one policy and trace among threads or executor tasks."""

    seeds: Int64Array
    runner: PolicyRunner
    store_chunk: Callable[[Int64Array, Float64Array], None]
    fixed_size: int | None  # of every chunk, if the runner requires one
    claimed_count: int = 0
    is_closed: bool = False  # whether threads discard their chunks and stop
    lock: threading.Lock = field(default_factory=threading.Lock)

    def submit_to_executor(self, engine_arguments: Mapping[str, Any], executor: Executor) -> None:
        if isinstance(executor, ThreadPoolExecutor) and not self.runner.is_thread_safe:
            chunks = [self.seeds]
        elif self.fixed_size:
            chunks = split_seeds(self.seeds, self.fixed_size)
        else:
            task_count = max(MIN_TASK_COUNT, math.ceil(len(self.seeds) / MAX_TASK_EPISODES))
            chunks = [self.seeds[start:stop] for start, stop in split_range(len(self.seeds), task_count)]
        futures = [
            executor.submit(_run_remote_chunk, self.runner, engine_arguments, seeds) for seeds in chunks
        ]
        try:
            # In order, so that a failure names the lowest seed that fails.
            for seeds, future in zip(chunks, futures, strict=True):
                self.store_chunk(seeds, future.result())
        finally:
            for future in futures:
                future.cancel()

    def run_locally(self, engine_arguments: Mapping[str, Any], thread_count: int) -> None:
        create_rollout = partial(self.runner.create_rollout_function, **engine_arguments)
        if self.runner.is_thread_safe:
            thread_count = min(thread_count, len(self.seeds))
            rollouts = [create_rollout() for _ in range(thread_count)]
            try:
                run_interruptibly([partial(self._run_chunks, rollout, thread_count) for rollout in rollouts])
            finally:
                with self.lock:  # after an error or Ctrl-C, the other threads are still running
                    self.is_closed = True
        else:  # on the caller's thread, where its torch.no_grad() and debugger apply
            self._run_chunks(create_rollout(), 1)

    def _run_chunks(self, rollout: RolloutFunction, thread_count: int) -> None:
        size = 1
        while len(seeds := self._claim_seeds(self.fixed_size or size, thread_count)):
            start_s = time.perf_counter()
            metrics = rollout(seeds)
            growth = min(CHUNK_S / (time.perf_counter() - start_s + 1e-9), MAX_CHUNK_GROWTH)
            size = 1 + int(len(seeds) * growth)
            with self.lock:
                if self.is_closed:
                    return
                try:
                    self.store_chunk(seeds, metrics)
                except BaseException:
                    self.is_closed = True  # a checkpoint's truncated line must remain its last
                    raise

    def _claim_seeds(self, size: int, thread_count: int) -> Int64Array:
        with self.lock:
            start = self.claimed_count
            self.claimed_count += min(size, math.ceil((len(self.seeds) - start) / thread_count))
            return self.seeds[start : self.claimed_count]
