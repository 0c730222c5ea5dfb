"""Redraws the demand that policies cannot observe."""

from cloudenvs.envs.common.cpu_usage import sample_usage
from cloudenvs.envs.common.cpu_usage_future import resample_usage
from cloudenvs.envs.thermal_migration.state import ThermalMigrationState
from cloudenvs.jit import kernel


@kernel
def resample_future(state: ThermalMigrationState) -> None:
    """Redraw the demand after the current tick of `state` from `state.seed`, given each VM's history."""
    resample_usage(state, state.history, state.history_length, state.tick)
    # CloudSim's clock reads the demand just after each sample, which reveals the next one.
    is_next_sample_known = state.config.cloudsim_clock and state.tick > 0
    if state.tick + 1 < state.samples and not is_next_sample_known:
        sample_usage(state, state.tick + 1, state.next_sample)
