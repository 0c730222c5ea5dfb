"""An executor on a Dask cluster, which reports a missing scheduler or missing workers as an `InputError`."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from distributed import Client, KilledWorker
from distributed.client import ClosedClientError

from cloudenvs.errors import InputError, PolicyError
from cloudenvs.experiments.shared_traces import TracePublisher
from cloudenvs.experiments.task_serialization import SourceBundle, run_task, serialize_task
from cloudenvs.policies.import_scope import ImportScope

CONNECT_TIMEOUT_S = 10
RESPONSE_TIMEOUT_S = 60  # of a connected scheduler, which may be busy
POLL_INTERVAL_S = 1.0
WORKER_TIMEOUT_VARIABLE, DEFAULT_WORKER_TIMEOUT_S = "CLOUDENVS_WORKER_TIMEOUT", 60
logger = logging.getLogger(__name__)
_CONNECTION_ERRORS = (OSError, CancelledError, ClosedClientError)


@contextmanager
def connect_cluster(address: str) -> Iterator[ClusterExecutor]:
    """Yield an executor on the Dask scheduler at `address`."""
    worker_timeout_s = _read_worker_timeout_s()
    with ExitStack() as stack:
        # Dask logs a traceback for each connection error, which the executor reports once.
        for dask_logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(dask_logger.setLevel, dask_logger.level)
            dask_logger.setLevel(logging.CRITICAL)
        try:
            client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from error
        with ClusterExecutor(client, address, worker_timeout_s) as executor, executor.trace_publisher:
            yield executor


def _read_worker_timeout_s() -> float:
    text = os.environ.get(WORKER_TIMEOUT_VARIABLE) or str(DEFAULT_WORKER_TIMEOUT_S)
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise InputError(f"{WORKER_TIMEOUT_VARIABLE} is {text!r}; expected a positive number of seconds, or inf.")


class ClusterExecutor(Executor):
    """Dask's own executor blocks forever without workers, and cannot send a policy file's modules.

    Args:
        client: A connected Dask client.
        address: Its scheduler's address, for messages.
        worker_timeout_s: How long tasks wait while the cluster has no workers.
    """

    def __init__(self, client: Any, address: str, worker_timeout_s: float) -> None:
        self._client, self._address, self._worker_timeout_s = client, address, worker_timeout_s
        self.trace_publisher = TracePublisher(client)
        self._scope: ImportScope | None = None
        self._bundle: SourceBundle | None = None
        self._pending: dict[Future[Any], Any] = {}  # to the Dask future, which must stay referenced
        self._disconnection_message = f"Lost the connection to the Dask scheduler at {address}."
        self._closed = threading.Event()
        threading.Thread(target=self._monitor_cluster, daemon=True).start()

    def set_import_scope(self, scope: ImportScope | None) -> None:
        """Send the modules of `scope` with every later task. It must be active during `submit`."""
        self._scope = scope
        self._bundle = SourceBundle(scope.id, scope.search_path, scope.collect_sources()) if scope else None

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Run `function(*args, **kwargs)` on a worker."""
        payload = serialize_task(
            partial(function, *args, **kwargs), self._scope.modules if self._scope else {}
        )
        try:
            remote = self._client.submit(run_task, payload, self._bundle, pure=False)
        except _CONNECTION_ERRORS as error:
            raise InputError(self._disconnection_message) from error
        future: Future[Any] = Future()
        self._pending[future] = remote
        future.add_done_callback(lambda done: self._pending.pop(done).release())
        remote.add_done_callback(partial(self._copy_outcome, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancel all pending tasks and disconnect, whatever `wait` and `cancel_futures` are."""
        self._closed.set()
        for future in list(self._pending):
            future.cancel()
        with suppress(*_CONNECTION_ERRORS):
            self._client.close()

    def _copy_outcome(self, future: Future[Any], remote: Any) -> None:
        if future.done():
            return
        with suppress(InvalidStateError):  # cancelled in the meantime
            try:
                future.set_result(remote.result())
            except KilledWorker as error:
                future.set_exception(PolicyError(f"Every Dask worker that ran the policy died. {error}"))
            except BaseException as error:
                raised_by_task = remote.status == "error"
                future.set_exception(error if raised_by_task else InputError(self._disconnection_message))

    def _monitor_cluster(self) -> None:
        deadline = None
        while not self._closed.wait(POLL_INTERVAL_S):
            try:
                is_blocked = self._pending and not self._client.nthreads(callback_timeout=RESPONSE_TIMEOUT_S)
            except Exception:  # the type depends on how far the client is through closing
                self._fail_pending(self._disconnection_message)
                continue
            if not is_blocked:
                deadline = None
            elif deadline is None:
                deadline = time.monotonic() + self._worker_timeout_s
                logger.warning(
                    "Waiting up to %g s for a Dask worker to join %s.", self._worker_timeout_s, self._address
                )
            elif time.monotonic() >= deadline:
                self._fail_pending(
                    f"The Dask scheduler at {self._address} had no workers for {self._worker_timeout_s:g} s. "
                    f"Start one, or set {WORKER_TIMEOUT_VARIABLE} to a longer timeout in seconds."
                )

    def _fail_pending(self, message: str) -> None:
        for future in list(self._pending):
            with suppress(InvalidStateError):
                future.set_exception(InputError(message))
