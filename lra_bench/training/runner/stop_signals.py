"""Requests to stop. A handler only takes note, and training acts at its next step boundary."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from lra_bench.signal_handling import handling

# In rising priority: a job that is cancelled after Slurm's warning must not be taken for one to requeue.
STOP_SIGNALS = (signal.SIGUSR1, signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class Interrupted(Exception):
    """Raised on every rank at the same boundary, once the checkpoint is safe."""

    def __init__(self, cause: signal.Signals) -> None:
        super().__init__(cause.name)
        self.cause = cause


@contextmanager
def noting_stop_signals() -> Iterator[set[int]]:
    """The stop signals that have arrived so far. Outside the main thread, Python delivers none."""
    received: set[int] = set()
    with handling(STOP_SIGNALS, lambda number, _: received.add(number)):
        yield received


def ignore_stop_signals(_worker: int) -> None:
    """For loader workers: Slurm and the terminal signal them too, and they must last until the save."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
