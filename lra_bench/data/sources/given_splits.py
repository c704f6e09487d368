"""How users say which split a file, folder or row belongs to."""

import posixpath
import re
from pathlib import Path

from lra_bench.data.reading import Origin, Reading, abridged
from lra_bench.errors import UserError

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named(name: object, origin: Origin) -> str:
    if (split := SPLIT_NAMES.get(str(name).strip().lower())) is None:
        raise UserError(f"{origin}: the split '{name}' is not train, val or test.")
    return split


def split_in(file_name: str) -> str | None:
    """The split in a name such as reviews_test.csv."""
    words = "".join(letter if letter.isalpha() else " " for letter in file_name.lower()).split()
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def without_split(name: str) -> str:
    """What is left of a name such as ACSF1_TRAIN, in lower case."""
    return re.sub(rf"[-_. ]?(?<![a-z])({'|'.join(SPLIT_NAMES)})(?![a-z])", "", name.lower()).strip("-_. ")


def splits_in_paths(names: list[str]) -> dict[str, str | None]:
    """The split that each file is named for, or else its nearest folder below the one that holds them all."""
    root = "".join(posixpath.commonprefix(names).rpartition("/")[:2])
    return {name: next(filter(None, map(split_in, name.removeprefix(root).split("/")[::-1])), None) for name in names}


def files_by_split(names: list[str], given: str | None, reading: Reading) -> dict[str, str]:
    """The split of each file that is to be read. Where some are named for splits, no other joins one of those."""
    named = splits_in_paths(names)
    if len(names) == 1 or not any(named.values()):
        return dict.fromkeys(names, given or "train")
    unnamed = [name for name in names if not named[name]]
    if given:
        chosen = dict.fromkeys([name for name in names if named[name] == given] or unnamed or names, given)
    else:
        chosen = {name: split for name, split in named.items() if split}
        if "train" not in chosen.values():
            if len(unnamed) != 1:
                raise UserError(
                    f"None of {abridged(names)} is named for train. Write 'path: {{train: ..., test: ...}}'."
                )
            chosen[unnamed[0]] = "train"
    leave_out([name for name in names if name not in chosen], reading)
    return chosen


def leave_out(names: list[str], reading: Reading) -> None:
    reading.skipped += [f"{name} (in no split)" for name in names]
    if names:
        reading.notes.append(f"Left out, as the source has named splits and these are in none: {abridged(names)}.")


def paths_by_split(reading: Reading) -> list[tuple[str | None, list[Path]]]:
    """The paths for each split that `source.path` names, or else all of them under None."""
    declared = getattr(reading.task.source, "path", None)
    if not isinstance(declared, dict):
        return [(None, reading.paths)]
    if len(declared) != len(reading.paths):
        raise UserError(f"Give --from one path for each of {', '.join(declared)}, in that order.")
    return [(split, [path]) for split, path in zip(declared, reading.paths, strict=True)]
