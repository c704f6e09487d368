"""Train a sweep's runs on this machine, each in a process of its own."""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from lra_bench.errors import UserError
from lra_bench.gpus import visible_gpus
from lra_bench.locks import locked
from lra_bench.runs import RunFolder, State
from lra_bench.signal_handling import handling
from lra_bench.sweeps import devices
from lra_bench.sweeps.manifest import Entry, Launch, Manifest, Note, claiming_runs, next_launch
from lra_bench.sweeps.plan import PlannedRun
from lra_bench.sweeps.remaining import Fingerprints, find_remaining

Train = Callable[[Entry, Path], Any]

_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_EXIT_EXPLAINED = 3  # The run's process has left a note.


@dataclass
class _Worker:
    process: BaseProcess
    index: int
    gpus: list[str]


def launch_locally(
    name: str, runs: list[PlannedRun], out: Path, fingerprints: Fingerprints, jobs: int, train: Train
) -> signal.Signals | None:
    """Call `train` for every run that is left, `jobs` at a time. Return the signal that cut this short."""
    with ExitStack() as while_working:
        with claiming_runs(out):
            remaining = find_remaining(runs, out, fingerprints)
            remaining.require_confirmed()
            print(remaining.summary(), flush=True)
            if not remaining.runs:
                return None
            launch, entries = next_launch(out, name), [remaining.entry(run) for run in remaining.runs]
            launch.write_manifest(Manifest(entries))
            while_working.enter_context(locked(launch.lock_file))
        return _Pool(launch, entries, min(jobs, len(entries)), train).run()


class _Pool:
    def __init__(self, launch: Launch, entries: list[Entry], jobs: int, train: Train) -> None:
        self.launch, self.entries, self.jobs, self.train = launch, entries, jobs, train
        self.gpus = visible_gpus()
        self.workers: dict[object, _Worker] = {}  # By the sentinel that signals its end.
        self.ended = 0
        self.stopped_by: signal.Signals | None = None
        # A server that has imported torch once forks every run, which saves seconds each time. CUDA and
        # macOS do not survive a fork.
        self.context: Any = multiprocessing.get_context(
            "forkserver" if sys.platform == "linux" and not self.gpus else "spawn"
        )
        self.context.set_forkserver_preload([train.__module__, "lra_bench.training.run"])

    def run(self) -> signal.Signals | None:
        os.environ.setdefault("OMP_NUM_THREADS", str(devices.threads_per_job(self.jobs)))
        waiting = deque(range(len(self.entries)))
        with handling(_STOP_SIGNALS, self._stop):
            try:
                while self.workers or (waiting and not self.stopped_by):
                    if waiting and not self.stopped_by and len(self.workers) < self.jobs:
                        self._start(waiting.popleft())
                        continue
                    for sentinel in wait([worker.process.sentinel for worker in self.workers.values()]):
                        self._finish(self.workers.pop(sentinel))
            finally:
                for worker in self.workers.values():
                    worker.process.terminate()
        return self.stopped_by

    def _stop(self, number: int, _frame: object) -> None:
        """The first request lets every run save. A second Ctrl-C does not wait for that."""
        is_impatient = self.stopped_by is not None and number == signal.SIGINT
        if self.stopped_by is None:
            with suppress(OSError):  # After a hang-up, the terminal is gone.
                os.write(2, b"\nStopping: each run saves first. Press Ctrl-C again to stop at once.\n")
        self.stopped_by = signal.Signals(number)
        for worker in self.workers.values():
            if is_impatient:
                worker.process.kill()
            else:
                worker.process.terminate()

    def _start(self, index: int) -> None:
        entry = self.entries[index]
        trainer = entry.config["trainer"]
        trainer["progress"] &= self.jobs == 1  # Several bars would overwrite each other.
        in_use = [gpu for worker in self.workers.values() for gpu in worker.gpus]
        gpus = devices.least_busy(self.gpus, in_use, 0 if trainer["accelerator"] == "cpu" else trainer["devices"])
        process = self.context.Process(target=_work, args=(self.train, self.launch, index, entry, gpus))
        with _stop_signals_held():
            process.start()
            self.workers[process.sentinel] = _Worker(process, index, gpus)
        if self.stopped_by:
            process.terminate()

    def _finish(self, worker: _Worker) -> None:
        worker.process.join()
        code, entry = worker.process.exitcode or 0, self.entries[worker.index]
        if code and code != _EXIT_EXPLAINED:
            cause = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
            state = State.INTERRUPTED if self.stopped_by else State.FAILED
            self.launch.write_note(worker.index, entry, Note(state, f"its process {cause}"))
        self.ended += 1
        with suppress(OSError):  # The other runs still need their launcher if the terminal is gone.
            print(f"[{self.ended}/{len(self.entries)}] {entry.name} {self._ending(worker.index)}", flush=True)

    def _ending(self, index: int) -> str:
        entry = self.entries[index]
        folder = RunFolder(self.launch.out / entry.name)
        if folder.attempts() != entry.attempts_before and (record := folder.read_record()):
            return record.ending
        if note := self.launch.read_note(index):
            return f"{note.state}: {note.detail}"
        return "was finished already"


@contextmanager
def _stop_signals_held() -> Iterator[None]:
    """A new process inherits the mask, so a signal waits for `_work` and cannot break into an import."""
    resource_tracker.ensure_running()  # Left to Process.start, this would clear the mask.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)


def _work(train: Train, launch: Launch, index: int, entry: Entry, gpus: list[str]) -> None:
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)  # The launcher passes these on, as SIGTERM.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
    try:
        train(entry, launch.out)
    except (UserError, OSError) as error:
        launch.write_note(index, entry, Note(State.FAILED, str(error)))
        sys.exit(_EXIT_EXPLAINED)
