"""Sends each trace to a Dask worker once, instead of with every task.

The scheduler holds the trace as a dataset, and a task carries only its name. Dask's own replicas would not
do: it drops them between policies, and scattered data is lost with its worker.
"""

import pickle
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from threading import Lock
from typing import Any, Self
from uuid import uuid4

import cloudpickle
lazy from distributed import get_client

from cloudenvs.errors import InputError
lazy from cloudenvs.traces import Trace

_worker_traces: dict[str, Trace] = {}  # by dataset name
_worker_lock = Lock()


@dataclass(frozen=True)
class _PublishedTrace:
    name: str


class TracePublisher:
    """Publishes traces on the scheduler of the Dask `client`, until its `with` block ends."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._published: dict[int, tuple[Trace, _PublishedTrace]] = {}  # by the id of the trace

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for _trace, published in self._published.values():
            with suppress(Exception):  # the connection may be lost, and the dataset with it
                self._client.unpublish_dataset(published.name)

    def publish_traces(self, engine_arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return `engine_arguments` with a reference in place of each trace. `fetch_traces` reverses it."""
        return _map_traces(self._publish_trace, engine_arguments)

    def _publish_trace(self, trace: Trace) -> _PublishedTrace:
        if id(trace) not in self._published:
            published = _PublishedTrace(f"cloudenvs-trace-{uuid4().hex}")
            payload = cloudpickle.dumps(trace)
            try:
                self._client.publish_dataset(payload, name=published.name)
            except Exception as error:  # the type depends on how far the client is through closing
                raise InputError(
                    f"Cannot send the trace {trace.name} to the Dask scheduler: {error}"
                ) from error
            self._published[id(trace)] = trace, published
        return self._published[id(trace)][1]


def open_trace_publisher(executor: Executor | None) -> AbstractContextManager[TracePublisher | None]:
    """Return a context that yields a publisher if `executor` runs on Dask, and otherwise None."""
    if type(executor).__module__ == "distributed.cfexecutor":  # from Client.get_executor
        return TracePublisher(executor._client)  # type: ignore[union-attr]
    return nullcontext(getattr(executor, "trace_publisher", None))


def fetch_traces(engine_arguments: Mapping[str, Any]) -> dict[str, Any]:
    """On a worker, return `engine_arguments` with the trace in place of each reference to one."""
    return _map_traces(_fetch_trace, engine_arguments)


def _fetch_trace(reference: Trace | _PublishedTrace) -> Trace:
    if not isinstance(reference, _PublishedTrace):
        return reference
    with _worker_lock:
        if reference.name not in _worker_traces:
            client: Any = get_client()
            for name in _worker_traces.keys() - set(client.list_datasets()):  # those of finished runs
                del _worker_traces[name]
            _worker_traces[reference.name] = pickle.loads(client.get_dataset(reference.name))
        return _worker_traces[reference.name]


def _map_traces(function: Any, engine_arguments: Mapping[str, Any]) -> dict[str, Any]:
    def map_trace(trace: Any) -> Any:
        return None if trace is None else function(trace)

    variants = [each._replace(trace=map_trace(each.trace)) for each in engine_arguments["variants"]]
    return {**engine_arguments, "trace": map_trace(engine_arguments["trace"]), "variants": variants}
