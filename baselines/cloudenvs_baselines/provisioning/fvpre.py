"""FVPRE, the policy that the paper proposes."""

from collections.abc import Mapping
from typing import Any

from cloudenvs.engine.rule import LowestScore
from cloudenvs.envs.provisioning.state import CPU, MEMORY, NETWORK, ProvisioningObservable
from cloudenvs.jit import Float64Array, Int64Array, array_field, shared_field
from cloudenvs_baselines.provisioning import fuzzy_system
from cloudenvs_baselines.provisioning.mamdani import infer_output


class Fvpre(LowestScore):
    """Kim and Lee's fuzzy VM resource evaluation: maximizes weight x speed / (queue length + 1).

    Both rule tables increase in every input, so each input is oriented so that higher is better.
    """

    vm_state_table: Int64Array = shared_field(3)
    availability_table: Int64Array = shared_field(3)

    vm_state_strengths: Float64Array = array_field("vm_state_terms")
    availability_strengths: Float64Array = array_field("availability_terms")
    vm_state: Float64Array = array_field("vms")
    cached_speed: Float64Array = array_field("vms")  # the readings that `vm_state` was computed from
    cached_cpu_load: Float64Array = array_field("vms")
    max_speed: float
    max_queue_length: int

    @classmethod
    def compute_sizes(cls, env_sizes: Mapping[str, int], parameters: Mapping[str, Any]) -> dict[str, int]:
        return {**env_sizes, "vm_state_terms": 5, "availability_terms": 7}

    @classmethod
    def build_constants(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "vm_state_table": fuzzy_system.build_consequent_table(fuzzy_system.build_vm_state_rules()),
            "availability_table": fuzzy_system.build_consequent_table(
                fuzzy_system.build_availability_rules()
            ),
        }

    def select_action(self, state: ProvisioningObservable) -> int:
        self.max_speed, self.max_queue_length = 0.0, 1
        for vm in range(state.action_count):
            self.max_speed = max(self.max_speed, state.speed[vm])
            self.max_queue_length = max(self.max_queue_length, state.queue_length[vm])
            load = state.reported_load[vm]
            if self.cached_speed[vm] != state.speed[vm] or self.cached_cpu_load[vm] != load[CPU]:
                self.cached_speed[vm], self.cached_cpu_load[vm] = state.speed[vm], load[CPU]
                self.vm_state[vm] = infer_output(
                    self.vm_state_table,
                    self.vm_state_strengths,
                    1 - load[CPU],
                    1 - load[MEMORY],
                    1 - load[NETWORK],
                )
        return self.find_best_action(state, 0)

    def score(self, state: ProvisioningObservable, vm: int) -> float:
        speed, queue = state.speed[vm], state.queue_length[vm]
        headroom = 1.0 - queue / self.max_queue_length
        weight = infer_output(
            self.availability_table,
            self.availability_strengths,
            speed / self.max_speed,
            headroom,
            self.vm_state[vm],
        )
        return -weight * speed / (queue + 1)
