"""Opens the executor for a scheduler address, without importing Dask unless it is needed."""

from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec

from cloudenvs.errors import InputError
lazy from cloudenvs.experiments.dask_executor import connect_cluster


def open_executor(address: str | None) -> AbstractContextManager[Executor | None]:
    """Return a context that yields an executor on the Dask scheduler at `address`, or None without one."""
    if address is None:
        return nullcontext()
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask: install cloudenvs with its [cluster] extra.")
    return connect_cluster(address)
