"""Every state that a run can be in."""

from enum import StrEnum, auto


class State(StrEnum):
    """Best first: of two copies of one run, a report counts the one whose state comes earlier."""

    COMPLETED = auto()
    DIVERGED = auto()
    PAUSED = auto()  # By successive halving, part of the way through its steps.
    RUNNING = auto()
    QUEUED = auto()
    FAILED = auto()
    INTERRUPTED = auto()
    DAMAGED = auto()  # In reports, a run whose record cannot be read.
    LOST = auto()  # Its process or job is gone, and left no record.
    MISSING = auto()  # Planned, and never started.

    @property
    def is_finished(self) -> bool:
        """Divergence is a result: running again would only repeat it."""
        return self in (State.COMPLETED, State.DIVERGED)

    @property
    def is_live(self) -> bool:
        return self in (State.RUNNING, State.QUEUED)

    @property
    def is_ending(self) -> bool:
        """Whether an attempt can write it into its record."""
        return self.is_finished or self in (State.PAUSED, State.FAILED, State.INTERRUPTED)
