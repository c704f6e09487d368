"""A folder for each class, of images or text files, perhaps under a folder for each split."""

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lra_bench.data.archives import decode, walk
from lra_bench.data.reading import Example, Reading
from lra_bench.data.sources import images
from lra_bench.data.sources.given_splits import SPLIT_NAMES, paths_by_split
from lra_bench.data.spool import Spool
from lra_bench.errors import UserError

_NOT_TEXT = (*images.SUFFIXES, ".tar", ".tgz", ".zip", ".yaml", ".yml", "/thumbs.db", "/desktop.ini")


def read(reading: Reading) -> Iterator[Example]:
    for split, paths in paths_by_split(reading):
        with Spool(reading.scratch) as spool:
            yield from _examples(reading, split, paths, spool)


def _examples(reading: Reading, given: str | None, paths: list[Path], spool: Spool) -> Iterator[Example]:
    kind = reading.task.input.kind
    files = {
        member.name: (spool.append(member.read()), member.origin)
        for member in walk(paths, _is_image if kind == "pixels" else _is_text)
    }
    below = _below_root(list(files), paths[0] if given and paths[0].is_dir() else None)
    has_splits = not given and any(SPLIT_NAMES.get(parts[0].lower()) == "train" for parts in below.values())
    has_splits = has_splits and max(map(len, below.values())) > 2  # Or else "train" is a class.
    if not any(len(parts) > 1 for parts in below.values()):
        content = "images" if kind == "pixels" else "text files"
        raise UserError(f"{paths[0]} must hold two or more folders of {content}, one for each class.")
    for name in sorted(files, key=below.__getitem__):
        place, origin = files[name]
        parts = below[name]
        split = SPLIT_NAMES.get(parts[0].lower()) if has_splits else given or "train"
        if split is None or len(parts) < 2 + has_splits:
            reading.skipped.append(f"{'/'.join(parts)} (outside the class folders)")
        elif value := _content(spool[place], kind, origin):
            yield Example((value,), parts[has_splits], split, origin)
        else:
            reading.skipped.append(f"{'/'.join(parts)} (empty or unreadable)")


def _is_image(name: str) -> bool:
    return name.lower().endswith(images.SUFFIXES)


def _is_text(name: str) -> bool:
    return not name.lower().endswith(_NOT_TEXT)


def _below_root(names: list[str], root: Path | None) -> dict[str, list[str]]:
    """The parts of each name below `root`, which by default is the deepest folder that holds them all."""
    if root is not None and all(name.startswith(f"{root.as_posix()}/") for name in names):
        prefix = root.as_posix()
    else:
        prefix = posixpath.commonprefix(names).rpartition("/")[0]
    return {name: name[len(prefix) :].lstrip("/").split("/") for name in names}


def _content(content: bytes, kind: str, origin: str) -> Any:
    if kind == "pixels":
        return images.open_image(content)
    text = decode(content, origin).replace("\r\n", "\n")
    return None if text.isspace() else text
