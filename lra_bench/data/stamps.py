"""Notice edits to the files that a task names, without reading them."""

import importlib.machinery
import os
from collections.abc import Iterator
from pathlib import Path

from lra_bench.config.structured import digest
from lra_bench.config.task import Task
from lra_bench.imports import search_path


def declared_paths(task: Task) -> list[Path]:
    path = getattr(task.source, "path", None)
    return [Path(item) for item in (path.values() if isinstance(path, dict) else [path]) if item]


def declared_functions(task: Task) -> list[str]:
    """The import paths of the user's code that shapes the data."""
    return list(filter(None, (getattr(task.source, "function", None), getattr(task.input, "tokenizer", None))))


def stamp(task: Task) -> str | None:
    """Of the names, sizes and times of the task's data and code. None if its data is out of reach."""
    data = declared_paths(task)
    if data and not any(path.exists() for path in data):
        return None
    files = [file for path in data for file in files_under(path) if file.suffix not in (".yaml", ".yml")]
    found = {file: file.stat() for file in [*files, *_modules(task)]}
    return digest([(str(file), status.st_size, status.st_mtime_ns) for file, status in found.items()])


def is_hidden(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or name in ("__MACOSX", "__pycache__")


def files_under(path: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The file itself, or those below a folder, in sorted order. Links are followed, but not in a circle."""
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in _above:
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if not is_hidden(entry.name):
                child = path / entry.name
                yield from [child] if entry.is_file() else files_under(child, _above | {real})


def _modules(task: Task) -> Iterator[Path]:
    """The files of the functions that the task names, found without importing them."""
    for name in declared_functions(task):
        folders = search_path(task.folders)
        for part in name.partition(":")[0].split("."):
            if not part or not (spec := importlib.machinery.PathFinder.find_spec(part, folders)):
                break
            if spec.origin:
                yield Path(spec.origin).resolve()
            folders = list(spec.submodule_search_locations or ())
