"""The state that an environment gains while it is recorded."""

from typing import TYPE_CHECKING, Any

from cloudenvs.jit import Float64Array, State, array_field, store_tuple

EVENT_COLUMNS = ("time_s", "kind", "subject", "source", "destination", "value")
NO_HOST = -1


class EventLog(State):
    """Overrides the empty hooks of `SimulatorState`. Declare `class RecordingState(EventLog, MyState)`.

    The dynamics are compiled again for that class, so recording costs nothing when it is off. The counts
    keep growing once the arrays are full, which tells the caller how much to allocate for a second run.
    """

    logged_event_count: int
    logged_sample_count: int
    logged_events: Float64Array = array_field("logged_events", len(EVENT_COLUMNS))
    logged_samples: Float64Array = array_field("logged_samples", "sample_columns")

    if TYPE_CHECKING:  # a subclass defines it if its dynamics call `record_sample`

        def get_sample(self) -> Any: ...

    def record_event(
        self, time_s: float, kind: int, subject: int, source: int, destination: int, value: float
    ) -> None:
        """Log an event. Events need not come in the order of time.

        Args:
            time_s: When it happened.
            kind: Its index in the recorder's `EVENT_KINDS`.
            subject: The job or VM, or -1.
            source: The host that it leaves, or `NO_HOST`.
            destination: The host that it goes to or happens on, or `NO_HOST`.
            value: A number that the kind's description defines, or 0.
        """
        if self.logged_event_count < len(self.logged_events):
            row = (time_s, kind, subject, source, destination, value)
            store_tuple(self.logged_events[self.logged_event_count], row)
        self.logged_event_count += 1

    def record_sample(self, time_s: float) -> None:
        """Log the named tuple from `get_sample()`, at `time_s`."""
        if self.logged_sample_count < len(self.logged_samples):
            self.logged_samples[self.logged_sample_count, 0] = time_s
            store_tuple(self.logged_samples[self.logged_sample_count, 1:], self.get_sample())
        self.logged_sample_count += 1
