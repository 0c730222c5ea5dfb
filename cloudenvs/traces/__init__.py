"""Real workloads: `load_trace` reads a published trace, or your own, into `Jobs` or `Usage`."""

from cloudenvs.traces.base import Trace
from cloudenvs.traces.download import fetch_trace
from cloudenvs.traces.hardware import load_machines, load_vm_sizes
from cloudenvs.traces.jobs import Jobs
from cloudenvs.traces.loading import FORMATS, load_trace
from cloudenvs.traces.split import split_trace
from cloudenvs.traces.usage import Usage, VmSizes

__all__ = [
    "FORMATS",
    "Jobs",
    "Trace",
    "Usage",
    "VmSizes",
    "fetch_trace",
    "load_machines",
    "load_trace",
    "load_vm_sizes",
    "split_trace",
]
