"""The state of every run in a folder, from its own files, the manifests and Slurm. Writes nothing."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lra_bench.config.yaml_file import read_yaml
from lra_bench.errors import UserError
from lra_bench.locks import is_locked
from lra_bench.results.record import RunFolder, RunRecord
from lra_bench.sweeps.attempts import Attempt, find_jobs, read_attempts
from lra_bench.sweeps.manifest import launches

State = Literal["queued", "running", "completed", "diverged", "failed", "interrupted", "lost", "missing"]

_ENDINGS: dict[str, State] = {"FAILED": "failed", "OUT_OF_MEMORY": "failed", "CANCELLED": "interrupted"}


@dataclass
class RunState:
    name: str
    state: State
    config: dict[str, Any] = field(default_factory=dict)
    detail: str = ""
    data: str | None = None  # The fingerprint of a finished run's data.
    array_id: str | None = None  # The Slurm job array of a live run.
    slurm_error: str | None = None  # Why Slurm could not say whether it is still live.

    @property
    def is_live(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def is_finished(self) -> bool:
        return self.state in ("completed", "diverged")


def run_states(folder: Path) -> list[RunState]:
    """Every run that is planned in a manifest or present in `folder`, by name."""
    if not folder.is_dir():
        raise UserError(f"The folder {folder} does not exist. Give the --out folder of a sweep.")
    attempts: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in read_attempts(folder):
        attempts[attempt.entry.name].append(attempt)
    names = attempts.keys() | {path.name for path in folder.iterdir() if _is_run(RunFolder(path))}
    runs = {name: RunFolder(folder / name) for name in sorted(names)}
    states = {name: state for name, run in runs.items() if (state := _finished(run, attempts[name]))}
    unfinished = [name for name in runs if name not in states]
    # Ask who is live before reading these records again, or a run that ends meanwhile would seem lost.
    working = {launch for launch in launches(folder) if is_locked(launch.lock_file)}
    find_jobs([attempt for name in unfinished for attempt in attempts[name]])
    for name in unfinished:
        run, tried = runs[name], attempts[name]
        is_training, is_waiting = is_locked(run.lock_file), bool(tried) and tried[-1].launch in working
        states[name] = _finished(run, tried) or _unfinished(run, tried, is_training, is_waiting)
    return [states[name] for name in runs]


def _is_run(run: RunFolder) -> bool:
    return not run.path.name.startswith((".", "_")) and (run.record_file.exists() or run.config_file.exists())


def _written(path: Path) -> float:
    """Files are ordered by the file system's clock, which all nodes share. An absent one is the oldest."""
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0.0


def _read_record(run: RunFolder) -> RunRecord | None:
    try:
        return run.read_record()
    except UserError as error:
        return RunRecord(run.path.name, "failed", {}, error=str(error))


def _finished(run: RunFolder, attempts: list[Attempt]) -> RunState | None:
    record = _read_record(run)
    if record is None or not record.is_finished:
        return None
    data = record.data.get("fingerprint")
    for latest in attempts[-1:]:
        if data != latest.entry.data and _written(run.record_file) < _written(latest.launch.manifest_file):
            return None  # It is being repeated on new data.
    return RunState(run.path.name, record.status, record.config, record.error or "", data)


def _unfinished(run: RunFolder, attempts: list[Attempt], is_training: bool, is_waiting: bool) -> RunState:
    latest = attempts[-1] if attempts else None
    record = _read_record(run)
    config = latest.entry.config if latest else _config(run, record)
    name = run.path.name
    for job in (attempt.job for attempt in attempts if attempt.job and attempt.job.is_live):
        where = f"job {job.id}" + (f" ({job.reason})" if job.reason else "")
        state: State = "running" if job.state in ("RUNNING", "COMPLETING") else "queued"
        return RunState(name, state, config, _join(_progress(run), where), array_id=job.array_id)
    if is_training:
        return RunState(name, "running", config, _progress(run))
    ending = _ending(run, record, latest)
    if latest and latest.slurm_error and (ending is None or ending[0] != "failed"):
        # Even an interrupted run may have been requeued.
        detail = _join(_progress(run), "not confirmed: Slurm cannot be reached")
        return RunState(name, "queued", config, detail, slurm_error=latest.slurm_error)
    if is_waiting and ending is None:
        return RunState(name, "queued", config, _progress(run))
    state, detail = ending or _silent_ending(run, record, latest)
    return RunState(name, state, config, detail)


def _ending(run: RunFolder, record: RunRecord | None, latest: Attempt | None) -> tuple[State, str] | None:
    """What the latest attempt wrote as it stopped, if it wrote anything."""
    heartbeat, recorded = _written(run.progress_file), _written(run.record_file)
    noted = _written(latest.launch.note_file(latest.index)) if latest else 0
    if latest and noted >= max(heartbeat, recorded) and (note := latest.launch.read_note(latest.index)):
        return note.state, _join(note.detail, _log(run, latest))
    if record and recorded >= max(heartbeat, _written(latest.launch.manifest_file) if latest else 0):
        return _recorded_ending(run, record)
    return None


def _recorded_ending(run: RunFolder, record: RunRecord) -> tuple[State, str]:
    if record.status == "failed":
        return "failed", _join(record.error or "", _log(run, None))
    return "interrupted", _progress(run)


def _silent_ending(run: RunFolder, record: RunRecord | None, latest: Attempt | None) -> tuple[State, str]:
    if latest and latest.job:
        cause = f"job {latest.job.id} ended as {latest.job.state}"
        return _ENDINGS.get(latest.job.state, "lost"), _join(_progress(run), cause, _log(run, latest))
    if latest and latest.slurm_log:
        job = f"job {latest.array_id}_{latest.array_index}"
        if not latest.slurm_log.exists():  # Even accounting has no line for a task cancelled while it waited.
            return "missing", _join(_progress(run), f"{job} left Slurm before it started")
        return "lost", _join(_progress(run), f"{job} left Slurm with no result", _log(run, latest))
    if record and record.is_finished:
        return "missing", "its result is from other data"
    if record and _written(run.record_file) >= _written(run.progress_file):
        return _recorded_ending(run, record)
    if run.config_file.exists() or run.progress_file.exists():
        return "lost", _join(_progress(run), "its process ended with no result", _log(run, None))
    return "missing", "never started"


def _config(run: RunFolder, record: RunRecord | None) -> dict[str, Any]:
    try:
        return record.config if record else read_yaml(run.config_file)
    except (UserError, OSError):
        return {}


def _progress(run: RunFolder) -> str:
    try:
        progress = run.read_progress()
    except UserError:
        return ""
    return f"step {progress.step:,} of {progress.total_steps:,}" if progress else ""


def _log(run: RunFolder, attempt: Attempt | None) -> str:
    log = attempt.slurm_log if attempt and attempt.slurm_log else run.log_file
    return f"see {log}" if log.exists() else ""


def _join(*parts: str) -> str:
    return "; ".join(part.rstrip(".") for part in parts if part)
