"""Checks whether the applications of one or two VMs fit on the other running VMs."""

from cloudenvs.engine.rule import Rule
from cloudenvs.envs.consolidation.state import (
    ON,
    ConsolidationObservable,
    compute_app_size,
    get_list_head,
    has_capacity,
)
from cloudenvs.jit import Float64Array, Int64Array, array_field
from cloudenvs.kernels import linked_list
from cloudenvs.kernels.sorting import sort_by_key

NO_VM = -1


class FirstFitDecreasingCheck(Rule):
    """Base of policies that test a drain with first-fit decreasing before starting it."""

    added_cpu: Float64Array = array_field("vms")
    added_memory: Float64Array = array_field("vms")
    displaced_apps: Int64Array = array_field("jobs")
    negated_size: Float64Array = array_field("jobs")

    def can_repack_apps(self, state: ConsolidationObservable, first_vm: int, second_vm: int) -> bool:
        """Return whether the applications of `first_vm` and `second_vm` (or NO_VM) fit on the other VMs."""
        app_count = linked_list.copy_nodes(state.links, get_list_head(state, first_vm), self.displaced_apps)
        if second_vm != NO_VM:
            app_count += linked_list.copy_nodes(
                state.links, get_list_head(state, second_vm), self.displaced_apps[app_count:]
            )
        for app in self.displaced_apps[:app_count]:
            self.negated_size[app] = -compute_app_size(state, app)
        sort_by_key(self.displaced_apps[:app_count], self.negated_size)
        self.added_cpu[:] = self.added_memory[:] = 0.0
        for app in self.displaced_apps[:app_count]:
            if not self.reserve_first_fit(state, app, first_vm, second_vm):
                return False
        return True

    def reserve_first_fit(
        self, state: ConsolidationObservable, app: int, first_vm: int, second_vm: int
    ) -> bool:
        """Tentatively put `app` on a running VM other than `first_vm` and `second_vm`; False if none fits."""
        for vm in range(len(state.cpu)):
            cpu, memory = (
                self.added_cpu[vm] + state.app_cpu[app],
                self.added_memory[vm] + state.app_memory[app],
            )
            if (
                (state.status[vm] == ON)
                & (vm != first_vm)
                & (vm != second_vm)
                & has_capacity(state, vm, cpu, memory)
            ):
                self.added_cpu[vm], self.added_memory[vm] = cpu, memory
                return True
        return False
