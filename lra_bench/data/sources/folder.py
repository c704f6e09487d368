"""A folder for each class, of images, sounds or text files, perhaps under a folder for each split."""

import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, cast

from lra_bench.config.task_schema import UNLABELLED
from lra_bench.config.task_sources import FolderSource
from lra_bench.data import media
from lra_bench.data.archives import decode, plain_name, walk
from lra_bench.data.reading import Example, Origin, Reading
from lra_bench.data.sources.given_splits import SPLIT_NAMES, paths_by_split, split_in
from lra_bench.data.spool import Spool
from lra_bench.errors import UserError

NOT_EXAMPLES = (".tar", ".tgz", ".zip", ".yaml", ".yml", "/thumbs.db", "/desktop.ini")
CONTENTS = {"pixels": "images", "audio": "WAV or FLAC files"}  # By the kind of input. Any other reads text files.


def read(reading: Reading) -> Iterator[Example]:
    for split, paths in paths_by_split(reading):
        with Spool(reading.scratch) as spool:
            yield from _examples(reading, split, paths, spool)


def _examples(reading: Reading, given: str | None, paths: list[Path], spool: Spool) -> Iterator[Example]:
    task = reading.task
    kind, pattern = task.input.kind, _compiled(cast(FolderSource, task.source).pattern or "*")
    class_levels = 0 if task.objective in UNLABELLED or "label" in pattern.groupindex else 1
    files, others = _spooled(paths, kind, spool)
    root = _root(list(files), paths[0] if given and paths[0].is_dir() else None)
    below = _with_splits_on_top({name: name.removeprefix(root).split("/") for name in files})
    if not any(len(parts) > class_levels for parts in below.values()):
        content = CONTENTS.get(kind, "text files")
        raise UserError(
            f"{paths[0]} must hold two or more folders of {content}, one for each class. If the files' names hold "
            'the class, set source.pattern, as in "{label}_*".'
            if class_levels
            else f"Found no {content} in {paths[0]}."
        )
    splits = {} if given else _split_folders(below.values(), class_levels)
    split_levels = 1 if splits else 0
    reading.skipped += [f"{name.removeprefix(root)} (wrong type of file)" for name in others if name.startswith(root)]
    if not any(map(pattern.search, files)):
        raise UserError(f"source.pattern fits no file in {paths[0]}, such as {min(files).removeprefix(root)}.")
    for name in sorted(files, key=below.__getitem__):
        (place, origin), parts, match = files[name], below[name], pattern.search(name)
        split = splits.get(parts[0]) if splits else given or "train"
        if split is None or len(parts) <= split_levels + class_levels:
            fault = "outside the class folders"
        elif match is None:
            fault = "does not fit source.pattern"
        elif value := file_content(spool[place], kind, origin):
            fields = {"label": parts[split_levels]} | match.groupdict()
            yield Example((value,), fields["label"], split, Origin(origin), fields.get("group"))
            continue
        else:
            fault = "empty or unreadable"
        reading.skipped.append(f"{name.removeprefix(root)} ({fault})")


def _compiled(pattern: str) -> re.Pattern[str]:
    """It matches the end of a file's path, with or without the suffix."""
    wildcards = {"*": "[^/]*", "{label}": "(?P<label>[^/]+?)", "{group}": "(?P<group>[^/]+?)"}
    pieces = re.split(r"(\*|\{label\}|\{group\})", pattern)
    body = "".join(wildcards.get(piece, re.escape(piece)) for piece in pieces)
    return re.compile(rf"(?:^|/){body}(?:\.\w+)?$", re.IGNORECASE)


def _with_splits_on_top(files: dict[str, list[str]]) -> dict[str, list[str]]:
    """Read cat/train/1.png as train/cat/1.png, if every folder on that level is named for a split."""
    second = {SPLIT_NAMES.get(parts[1].lower()) for parts in files.values() if len(parts) > 2}
    if None in second or "train" not in second or len(second) < 2:
        return files
    return {name: [parts[1], parts[0], *parts[2:]] if len(parts) > 2 else parts for name, parts in files.items()}


def _spooled(paths: list[Path], kind: str, spool: Spool) -> tuple[dict[str, tuple[int, str]], list[str]]:
    """The place and origin of each file of the input's kind, by name, and the names of the other files."""
    others = set()

    def is_wanted(name: str) -> bool:
        if name.lower().endswith(NOT_EXAMPLES):
            return False
        is_media = name.lower().endswith(media.SUFFIXES.get(kind, media.ALL_SUFFIXES))
        is_of_kind = is_media == (kind in media.SUFFIXES)
        if not is_of_kind:
            others.add(name)
        return is_of_kind

    files = {member.name: (spool.append(member.read()), member.origin) for member in walk(paths, is_wanted)}
    return files, sorted(others - {plain_name(path.as_posix()) for path in paths})


def _split_folders(files: Collection[list[str]], class_levels: int) -> dict[str, str]:
    """The split that each top folder stands for. Empty if the top folders are classes, of which "train" may be one."""
    tops, nested = ({parts[0] for parts in files if len(parts) > depth} for depth in (1, 1 + class_levels))
    splits = {top: split for top in sorted(tops) if (split := split_in(top))}
    if splits.keys() != tops:  # Among other folders, "toy_train" is more likely a class than a split.
        splits = {top: split for top, split in splits.items() if top.lower() in SPLIT_NAMES}
    if not nested & splits.keys():
        return {}
    if "train" not in splits.values():
        raise UserError(
            f"'{min(nested & splits.keys())}' holds folders and is named like a split, but there is no 'train' "
            "beside it. Move the training classes into train/, or rename it if it is a class."
        )
    return splits


def _root(names: list[str], folder: Path | None) -> str:
    """The start that the names share, with its slash: `folder`, or else the deepest folder that holds them all."""
    if folder is not None and all(name.startswith(f"{folder.as_posix()}/") for name in names):
        return f"{folder.as_posix()}/"
    return "".join(posixpath.commonprefix(names).rpartition("/")[:2])


def file_content(content: bytes, kind: str, origin: str) -> Any:
    """An image, a recording or a text. Nothing if the file is empty or unreadable."""
    if kind in media.SUFFIXES:
        return media.opened(content, kind)
    text = decode(content, origin).replace("\r\n", "\n")
    return None if text.isspace() else text
