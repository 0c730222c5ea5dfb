"""States what an episode simulated."""

from collections.abc import Iterable

from cloudenvs.envs.common.job_description import describe_generated, describe_jobs
from cloudenvs.envs.provisioning.config import ProvisioningConfig
from cloudenvs.envs.provisioning.state import ProvisioningState
lazy from cloudenvs.traces import Trace


def describe_simulation(
    config: ProvisioningConfig, trace: Trace | None, states: Iterable[ProvisioningState]
) -> list[str]:
    """Return sentences on the episodes of `config` and `trace`, averaged over the finished `states`."""
    machines = config.describe_machines(config.vms, "VM")
    jobs = describe_jobs(
        config, trace, states, lambda state: state.duration_s.sum() / state.capacity, machines
    )
    is_generated = {
        "background load": config.background_load,
        "failed runs": config.failure_rate,
        "errors in size estimates": config.estimate_error,
    }
    return [jobs, *describe_generated(is_generated)]
