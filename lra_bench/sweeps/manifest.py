"""What one `lra-bench sweep` command set out to run, frozen in `OUT/_sweeps/NUMBER-NAME/`."""

import dataclasses
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lra_bench.errors import UserError
from lra_bench.files import read_versioned_json, write_json, write_text
from lra_bench.locks import locked

FORMAT_VERSION = 1
LAUNCHES = "_sweeps"


@dataclass
class Entry:
    name: str
    config: dict[str, Any]
    data: str  # The fingerprint of the prepared data.


@dataclass
class Array:
    """A Slurm job array, whose task `i` runs the entry `first + i`."""

    job_name: str  # Unique, and stored before submission, so that no job can be live and unknown.
    first: int
    count: int


@dataclass
class Manifest:
    entries: list[Entry]
    arrays: list[Array] = field(default_factory=list)  # Empty for a local launch.
    code: dict[str, str] = field(default_factory=dict)  # The digest of each source file.


@dataclass
class Note:
    """How an attempt at an entry ended, where the run's own record cannot say."""

    state: Literal["failed", "interrupted"]
    detail: str
    stalls: int = 0  # Requeues in a row that saved no new step.


@dataclass(frozen=True)
class Launch:
    path: Path

    @property
    def out(self) -> Path:
        return self.path.parent.parent

    @property
    def manifest_file(self) -> Path:
        return self.path / "manifest.json"

    @property
    def lock_file(self) -> Path:
        """Locked for as long as a local launcher works through the manifest."""
        return self.path / "launcher.lock"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def note_file(self, index: int) -> Path:
        return self.logs / f"entry-{index}.json"

    def write_manifest(self, manifest: Manifest) -> None:
        self.logs.mkdir(parents=True)
        # Unindented, which is several times faster for thousands of entries.
        content = {"format_version": FORMAT_VERSION, **vars(manifest)}
        write_text(self.manifest_file, json.dumps(content, default=vars) + "\n")

    def read_manifest(self) -> Manifest:
        with _stored(self.manifest_file) as content:
            entries = [Entry(**entry) for entry in content["entries"]]
            return Manifest(entries, [Array(**array) for array in content["arrays"]], content["code"])

    def write_job_ids(self, job_ids: dict[str, str]) -> None:
        write_json(self.path / "jobs.json", {"format_version": FORMAT_VERSION, "job_ids": job_ids})

    def read_job_ids(self) -> dict[str, str]:
        """The id that Slurm gave each job name."""
        if not (self.path / "jobs.json").exists():
            return {}
        with _stored(self.path / "jobs.json") as content:
            return dict(content["job_ids"])

    def write_note(self, index: int, note: Note) -> None:
        write_json(self.note_file(index), {"format_version": FORMAT_VERSION, **dataclasses.asdict(note)})

    def read_note(self, index: int) -> Note | None:
        if not self.note_file(index).exists():
            return None
        with _stored(self.note_file(index)) as content:
            return Note(content["state"], content["detail"], content["stalls"])


def launches(out: Path) -> list[Launch]:
    """Oldest first."""
    return [Launch(path) for _, path in _numbered(out) if Launch(path).manifest_file.exists()]


def next_launch(out: Path, sweep_name: str) -> Launch:
    number = max((number for number, _ in _numbered(out)), default=0) + 1
    return Launch(out / LAUNCHES / f"{number:03}-{re.sub(r'[^A-Za-z0-9-]+', '_', sweep_name)[:40]}")


@contextmanager
def claiming_runs(out: Path) -> Iterator[None]:
    """Launchers take turns to see what is left and claim it, so that no two claim one run."""
    (out / LAUNCHES).mkdir(parents=True, exist_ok=True)
    with locked(out / LAUNCHES / "claim.lock"):
        yield


def _numbered(out: Path) -> list[tuple[int, Path]]:
    matches = ((re.match(r"(\d+)-", path.name), path) for path in (out / LAUNCHES).glob("*"))
    return sorted((int(match[1]), path) for match, path in matches if match)


@contextmanager
def _stored(path: Path) -> Iterator[dict[str, Any]]:
    try:
        yield read_versioned_json(path, FORMAT_VERSION)
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or delete its folder.") from error
