"""What a run leaves behind: its folder, and the versioned `result.json` that every report reads."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from lra_bench.errors import UserError
from lra_bench.files import read_versioned_json, write_json

FORMAT_VERSION = 1

Status = Literal["completed", "diverged", "failed", "interrupted"]


@dataclass
class RunRecord:
    name: str
    status: Status
    config: dict[str, Any]
    # name, version, digest
    task: dict[str, Any] = field(default_factory=dict)
    # fingerprint, official, chance (the accuracy of naming the commonest test class), and how it was encoded
    data: dict[str, Any] = field(default_factory=dict)
    # "val" and "test", each with loss, examples and the task's metrics. A value that is not finite is None.
    metrics: dict[str, dict[str, Any]] = field(default_factory=dict)
    # split, metric, mode ("max" or "min"), and the step and epoch of the checkpoint that was tested
    selection: dict[str, Any] = field(default_factory=dict)
    # parameters, steps, total_steps, train_seconds, examples_per_second, peak_memory_bytes
    cost: dict[str, Any] = field(default_factory=dict)
    # name, reason
    backend: dict[str, str] = field(default_factory=dict)
    # requested, name, reason, and the implementation of each operation that ran
    ops: dict[str, Any] = field(default_factory=dict)
    # versions of lra_bench, python and torch; device, ranks, threads
    environment: dict[str, Any] = field(default_factory=dict)
    # The digest of the module behind each plug-in, by import path
    code: dict[str, str] = field(default_factory=dict)
    # Where the model departs from what its settings name, such as a dropped low-rank term.
    notes: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def is_finished(self) -> bool:
        """Divergence is a result: running again would only repeat it."""
        return self.status in ("completed", "diverged")


@dataclass
class Progress:
    """The heartbeat of a live run."""

    step: int
    total_steps: int
    updated: float  # Seconds since the epoch.
    host: str
    pid: int


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record_file(self) -> Path:
        return self.path / "result.json"

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def curves_file(self) -> Path:
        """Columns: step, epoch, lr, then `train/NAME` and `val/NAME`; a cell is empty where not measured."""
        return self.path / "curves.csv"

    @property
    def progress_file(self) -> Path:
        return self.path / "progress.json"

    @property
    def log_file(self) -> Path:
        return self.path / "run.log"

    @property
    def lock_file(self) -> Path:
        """Locked for as long as a process trains this run."""
        return self.path / "run.lock"

    @property
    def last_checkpoint(self) -> Path:
        return self.path / "last.ckpt"

    @property
    def best_checkpoint(self) -> Path:
        return self.path / "best.ckpt"

    def read_record(self) -> RunRecord | None:
        record = _read(RunRecord, self.record_file, name=self.path.name)
        if record and record.status not in get_args(Status):
            raise UserError(f"{self.record_file} is damaged: its status is {record.status!r}.")
        return record

    def write_record(self, record: RunRecord) -> None:
        _write(record, self.record_file)

    def read_progress(self) -> Progress | None:
        return _read(Progress, self.progress_file)

    def write_progress(self, progress: Progress) -> None:
        _write(progress, self.progress_file)


def _write(instance: Any, path: Path) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, **dataclasses.asdict(instance)})


def _read(schema: Any, path: Path, **defaults: Any) -> Any:
    if not path.exists():
        return None
    try:
        content = defaults | read_versioned_json(path, FORMAT_VERSION)
    except RecursionError as error:
        raise UserError(f"{path} is damaged: it is nested too deeply.") from error
    values = {}
    for each in dataclasses.fields(schema):
        kind = get_origin(each.type) or each.type
        if each.name in content:
            values[each.name] = content[each.name]
            if kind in (str, dict, list) and not isinstance(content[each.name], kind):
                raise UserError(f"{path} is damaged: '{each.name}' is not a {kind.__name__}.")
        elif each.default is each.default_factory is dataclasses.MISSING:
            raise UserError(f"{path} is damaged: it has no '{each.name}'.")
    return schema(**values)
