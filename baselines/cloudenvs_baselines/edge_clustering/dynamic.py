"""Dynamic clustering, the policy that the paper proposes."""

from typing import Annotated

from pydantic import Field

from cloudenvs.engine.rule import Rule
from cloudenvs.envs.edge_clustering.state import (
    SELECT_MASTER,
    SELECT_TASK,
    START,
    WAIT,
    EdgeClusteringObservable,
    is_idle,
)
from cloudenvs_baselines.edge_clustering.clusters import select_first_idle, select_task_by_work


class DynamicClustering(Rule):
    """Assigns the largest task to the fastest idle master.

    The fastest devices are the masters. Masters in excess of the waiting tasks serve as workers.
    """

    masters: int = Field(0, ge=0, le=100_000, description="Number of masters; 0 is half of the devices")
    worker_counts: tuple[Annotated[int, Field(ge=1, le=100_000)], ...] = Field(
        (1, 2), min_length=1, description="The allowed numbers of workers"
    )
    reverse: bool = Field(
        False, description="Give the larger worker count to small tasks, as in section 2.3.2 of the paper"
    )

    target_worker_count: int
    first_worker_rank: int

    def select_action(self, state: EdgeClusteringObservable) -> int:
        master_count = self.masters if self.masters else (len(state.speed) + 1) // 2
        if state.phase == SELECT_TASK:
            if (
                select_first_idle(state, state.devices_by_speed[:master_count]) == START
                and state.running_task_count
            ):
                return WAIT
            return select_task_by_work(state, -1.0)
        if state.phase == SELECT_MASTER:
            self.plan_cluster(state, master_count)
            return select_first_idle(state, state.devices_by_speed)
        return (
            select_first_idle(state, state.devices_by_speed[self.first_worker_rank :])
            if state.worker_count < self.target_worker_count
            else START
        )

    def plan_cluster(self, state: EdgeClusteringObservable, master_count: int) -> None:
        """Set the worker count for the task of `state`, reserving up to `master_count` devices as masters."""
        rank = reserved_count = 0  # idle masters for this task and for the waiting tasks
        while rank < len(state.speed) and (
            reserved_count == 0 or (rank < master_count and reserved_count <= state.waiting_task_count)
        ):
            reserved_count += is_idle(state, state.devices_by_speed[rank])
            rank += 1
        self.first_worker_rank = rank
        max_count = self.find_max_worker_count(state.idle_device_count - reserved_count)
        other_work = 0.0
        for task in state.window[: state.window_task_count]:
            other_work += state.work[task]
        is_complex = state.work[state.task] * state.window_task_count > other_work
        self.target_worker_count = (
            max_count if is_complex != self.reverse else self.find_max_worker_count(max_count - 1)
        )

    def find_max_worker_count(self, limit: int) -> int:
        """Return the largest of `worker_counts` that is at most `limit`, or 0 if there is none."""
        max_count = 0
        for count in self.worker_counts:
            if max_count < count <= limit:
                max_count = count
        return max_count
