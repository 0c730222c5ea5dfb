"""Runs kernels on threads. They release the GIL; OpenMP is avoided because it breaks after a fork."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

MAX_THREADS = 1024
_thread_local = threading.local()


def get_cancellation_flag() -> NDArray[np.bool_]:
    """Return the one-element array that tells this thread's kernels to return early."""
    return getattr(_thread_local, "cancelled", np.zeros(1, np.bool_))


def run_interruptibly[Result](functions: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run each of `functions` on a daemon thread, and return their results.

    Python handles no signal while its main thread is in a kernel, so that thread only waits. Ctrl-C, or the
    first error, is raised at once, and the cancellation flag stops the other rollouts at their next decision.
    """
    cancelled = np.zeros(1, np.bool_)
    futures: list[Future[Result]] = [Future() for _ in functions]

    def run_function(function: Callable[[], Result], future: Future[Result]) -> None:
        _thread_local.cancelled = cancelled
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    try:
        for arguments in zip(functions, futures, strict=True):
            threading.Thread(target=run_function, args=arguments, daemon=True).start()
        for future in as_completed(futures):
            future.result()
    finally:
        cancelled[0] = True
    return [future.result() for future in futures]


@cache
def get_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    """Return the process's shared pool of `thread_count` threads."""
    return ThreadPoolExecutor(thread_count, thread_name_prefix="cloudenvs")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=get_thread_pool.cache_clear)  # a child inherits no threads


def split_range(length: int, max_parts: int) -> list[tuple[int, int]]:
    """Split `range(length)` into at most `max_parts` even, non-empty (start, stop) pairs."""
    part_count = min(max_parts, length)
    return list(pairwise(length * part // part_count for part in range(part_count + 1)))
