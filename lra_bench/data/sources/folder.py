"""A folder for each class, of images or text files, perhaps under a folder for each split."""

import posixpath
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from lra_bench.data.archives import decode, plain_name, walk
from lra_bench.data.reading import Example, Origin, Reading
from lra_bench.data.sources import images
from lra_bench.data.sources.given_splits import SPLIT_NAMES, paths_by_split, split_in
from lra_bench.data.spool import Spool
from lra_bench.errors import UserError

NOT_EXAMPLES = (".tar", ".tgz", ".zip", ".yaml", ".yml", "/thumbs.db", "/desktop.ini")


def read(reading: Reading) -> Iterator[Example]:
    for split, paths in paths_by_split(reading):
        with Spool(reading.scratch) as spool:
            yield from _examples(reading, split, paths, spool)


def _examples(reading: Reading, given: str | None, paths: list[Path], spool: Spool) -> Iterator[Example]:
    kind = reading.task.input.kind
    content = "images" if kind == "pixels" else "text files"
    files, others = _spooled(paths, kind, spool)
    root = _root(list(files), paths[0] if given and paths[0].is_dir() else None)
    below = {name: name.removeprefix(root).split("/") for name in files}
    if not any(len(parts) > 1 for parts in below.values()):
        raise UserError(f"{paths[0]} must hold two or more folders of {content}, one for each class.")
    splits = {} if given else _split_folders(below.values())
    has_splits = bool(splits)
    reading.skipped += [f"{name.removeprefix(root)} (wrong type of file)" for name in others if name.startswith(root)]
    for name in sorted(files, key=below.__getitem__):
        place, origin = files[name]
        parts = below[name]
        split = splits.get(parts[0]) if has_splits else given or "train"
        if split is None or len(parts) < 2 + has_splits:
            reading.skipped.append(f"{'/'.join(parts)} (outside the class folders)")
        elif value := file_content(spool[place], kind, origin):
            yield Example((value,), parts[has_splits], split, Origin(origin))
        else:
            reading.skipped.append(f"{'/'.join(parts)} (empty or unreadable)")


def _spooled(paths: list[Path], kind: str, spool: Spool) -> tuple[dict[str, tuple[int, str]], list[str]]:
    """The place and origin of each file of the input's kind, by name, and the names of the other files."""
    others = set()

    def is_wanted(name: str) -> bool:
        if name.lower().endswith(NOT_EXAMPLES):
            return False
        is_of_kind = name.lower().endswith(images.SUFFIXES) == (kind == "pixels")
        if not is_of_kind:
            others.add(name)
        return is_of_kind

    files = {member.name: (spool.append(member.read()), member.origin) for member in walk(paths, is_wanted)}
    return files, sorted(others - {plain_name(path.as_posix()) for path in paths})


def _split_folders(files: Collection[list[str]]) -> dict[str, str]:
    """The split that each top folder stands for. Empty if the top folders are classes, of which "train" may be one."""
    tops, nested = ({parts[0] for parts in files if len(parts) > depth} for depth in (1, 2))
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
    """An image or a text. Nothing if the file is empty or unreadable."""
    if kind == "pixels":
        return images.open_image(content)
    text = decode(content, origin).replace("\r\n", "\n")
    return None if text.isspace() else text
