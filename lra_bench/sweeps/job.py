"""Inside a Slurm job: train one entry of a manifest, and requeue it if time runs out."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from lra_bench.errors import UserError
from lra_bench.results.record import RunRecord
from lra_bench.sweeps import scheduler
from lra_bench.sweeps.code import require_unchanged
from lra_bench.sweeps.manifest import Entry, Launch, Note

WARNING = signal.SIGUSR1
MAX_STALLS = 2  # Requeues in a row that may save no new step.


class Outcome(Protocol):
    @property
    def record(self) -> RunRecord: ...
    @property
    def signal(self) -> signal.Signals | None: ...
    @property
    def progressed(self) -> bool: ...


def run_job(launch: Launch, index: int, max_requeues: int, train: Callable[[Entry, Path], Outcome]) -> bool:
    """Every rank calls this. Return whether all went well: the run finished, or is back in the queue."""
    hold_warning()
    is_first_rank = os.environ.get("SLURM_PROCID", "0") == "0"
    manifest = launch.read_manifest()
    if not 0 <= index < len(manifest.entries):
        raise UserError(f"{launch.manifest_file} has entries 0 to {len(manifest.entries) - 1}, not {index}.")
    try:
        require_unchanged(manifest.code)
        outcome = train(manifest.entries[index], launch.out)
    except (UserError, OSError) as error:
        # Any rank may be the only one to fail, and srun then ends the others.
        launch.write_note(index, Note("failed", str(error)))
        raise
    finally:
        signal.signal(WARNING, signal.SIG_IGN)
    if not is_first_rank:
        return True  # A failing exit would have srun kill the first rank before it has written the record.
    record = outcome.record
    print(record.name, f"{record.status}: {record.error}" if record.error else record.status, flush=True)
    if record.status == "interrupted" and outcome.signal == WARNING:
        return _requeue(launch, index, max_requeues, outcome.progressed)
    return record.is_finished


def hold_warning() -> None:
    """Keep a warning that comes while torch is being imported, and raise it again once training listens."""
    received = []

    def keep(number: int, _frame: object) -> None:
        received.append(number)

    def pass_on() -> None:
        while signal.getsignal(WARNING) is keep:
            time.sleep(0.05)
        if received:
            os.kill(os.getpid(), WARNING)

    signal.signal(WARNING, keep)
    threading.Thread(target=pass_on, daemon=True).start()


def _requeue(launch: Launch, index: int, max_requeues: int, progressed: bool) -> bool:
    earlier = launch.read_note(index)
    stalls = 0 if progressed else 1 + (earlier.stalls if earlier else 0)
    # Not $SLURM_JOB_ID: for an array's last task, that names the whole array.
    job_id = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    try:
        # scontrol would also bring back a job that was cancelled while the run was saving.
        if not scheduler.is_running(job_id):
            return False
        if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= max_requeues:
            reason = f"it has reached max_requeues: {max_requeues}"
        elif stalls > MAX_STALLS:
            reason = f"{stalls} attempts in a row saved no new step; ask for more time"
        else:
            launch.write_note(index, Note("interrupted", "it was requeued, and did not start again", stalls))
            print(f"Out of time: requeueing job {job_id}.", flush=True)
            scheduler.requeue(job_id)
            return True
    except scheduler.SlurmError as error:
        reason = str(error)
    launch.write_note(index, Note("interrupted", f"not requeued: {reason}", stalls))
    print(f"Not requeued: {reason}. Run the sweep again to resume.", file=sys.stderr)
    return False
