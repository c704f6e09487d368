"""Each time that a run was launched, and what Slurm knows of its job."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lra_bench.sweeps.manifest import Entry, Launch, launches
from lra_bench.sweeps.slurm import scheduler


@dataclass
class Attempt:
    launch: Launch
    index: int
    entry: Entry
    # The rest is for an attempt under Slurm.
    job_name: str = ""
    array_index: int = 0
    array_id: str | None = None  # None until sbatch has answered.
    job: scheduler.Job | None = None
    slurm_error: str | None = None

    @property
    def slurm_log(self) -> Path | None:
        array_id = self.job.array_id if self.job else self.array_id
        return self.launch.logs / f"{array_id}_{self.array_index}.log" if array_id else None


def read_attempts(out: Path) -> Iterator[Attempt]:
    """Oldest first."""
    for launch in launches(out):
        manifest, job_ids = launch.read_manifest(), launch.read_job_ids()
        attempts = [Attempt(launch, index, entry) for index, entry in enumerate(manifest.entries)]
        for array in manifest.arrays:
            for array_index, attempt in enumerate(attempts[array.first : array.first + array.count]):
                attempt.job_name, attempt.array_index = array.job_name, array_index
                attempt.array_id = job_ids.get(array.job_name)
        yield from attempts


def find_jobs(attempts: list[Attempt]) -> None:
    """Fill in each attempt's `job` or `slurm_error`, with at most one call to squeue and one to sacct."""
    submitted = [attempt for attempt in attempts if attempt.job_name]
    if not submitted:
        return
    try:
        queue = scheduler.queued_jobs({attempt.job_name for attempt in submitted})
    except scheduler.SlurmError as error:
        for attempt in submitted:
            attempt.slurm_error = str(error)
        return
    forgotten = {a.array_id for a in submitted if a.array_id and (a.job_name, a.array_index) not in queue}
    history = scheduler.accounted_jobs(forgotten) if forgotten else {}
    # Accounting lags, so the controller alone says what is live.
    jobs = {key: job for key, job in history.items() if not job.is_live} | queue
    for attempt in submitted:
        attempt.job = jobs.get((attempt.job_name, attempt.array_index))
