"""The cache of prepared data.

Each definition of a task's data has a folder. In it, every import is a subfolder that never changes, and
`current.json` names the latest. So a running job keeps its files when the task is imported again.
"""

import os
import shutil
import uuid
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from platformdirs import user_cache_path

from lra_bench.config.structured import departures, digest
from lra_bench.config.task import Task
from lra_bench.data.prepared import FORMAT_VERSION, MANIFEST, PreparedData
from lra_bench.data.stamps import declared_functions, declared_paths, stamp
from lra_bench.errors import UserError
from lra_bench.files import read_versioned_json, write_json
from lra_bench.imports import modules_in
from lra_bench.locks import locked

_CURRENT = "current.json"


def cache_root() -> Path:
    return Path(os.environ.get("LRA_BENCH_DATA") or user_cache_path("lra-bench")).expanduser().resolve()


def prepare(task: Task, sources: Sequence[str | Path] = (), download: bool = True) -> PreparedData:
    """The task's data: imported from `sources` if any are given, else cached, generated, read or downloaded.

    With `download=False` the network is never used.
    """
    if not sources and (data := cached(task)):
        return data
    home = _home(task)
    home.parent.mkdir(parents=True, exist_ok=True)
    with locked(home.parent / f".{_key(task)}.lock"):
        if not sources and (data := cached(task)):
            return data
        return _import(task, [Path(source).expanduser().absolute() for source in sources], download)


def cached(task: Task) -> PreparedData | None:
    """The prepared data, unless there is none or the task's own files have been edited since."""
    pointer = _home(task) / _CURRENT
    if not pointer.is_file():
        return None
    current = read_versioned_json(pointer, FORMAT_VERSION)
    folder = pointer.parent / current["folder"]
    if not folder.is_dir() or stamp(task) not in (None, current["stamp"]):
        return None
    return PreparedData(folder)


def _key(task: Task) -> str:
    """Covers all that shapes the arrays. Tasks that differ only in name or metrics share them."""
    sections = [departures(section) for section in (task.source, task.input, task.splits)]
    paths = getattr(task.source, "path", None)
    code_folders = list(map(str, task.folders)) if declared_functions(task) else []
    return digest([*sections, paths, task.version, task.objective, task.classes, *code_folders])[:12]


def _home(task: Task) -> Path:
    key = _key(task)
    return min(cache_root().glob(f"*-{key}"), default=cache_root() / f"{task.name}-{key}")


def _import(task: Task, paths: list[Path], download: bool) -> PreparedData:
    from lra_bench.data.build import build
    from lra_bench.data.reading import Reading
    from lra_bench.data.sources import locate, read

    before = stamp(task)
    downloads = cache_root() / "downloads"
    paths = locate(task, paths or declared_paths(task), downloads, offline=not download)
    staging = _new_staging_folder(task)
    try:
        reading = Reading(task, paths, staging, downloads, offline=not download)
        with modules_in(task.folders), closing(read(reading)) as examples:
            build(examples, reading, staging)
        folder = _publish(staging, _home(task))
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    write_json(folder.parent / _CURRENT, {"format_version": FORMAT_VERSION, "folder": folder.name, "stamp": before})
    return PreparedData(folder)


def _new_staging_folder(task: Task) -> Path:
    """Each import has its own, so one that was suspended until its lock lapsed cannot write into another's."""
    for abandoned in cache_root().glob(f".{_key(task)}*.partial"):
        shutil.rmtree(abandoned, ignore_errors=True)
    staging = cache_root() / f".{_key(task)}.{uuid.uuid4().hex}.partial"
    staging.mkdir()
    return staging


def _publish(staging: Path, home: Path) -> Path:
    folder = home / digest((staging / MANIFEST).read_text())[:12]
    try:
        PreparedData(folder)
    except UserError:  # It is new, or a damaged copy is in the way.
        shutil.rmtree(folder, ignore_errors=True)
        home.mkdir(exist_ok=True)
        staging.rename(folder)
    return folder
