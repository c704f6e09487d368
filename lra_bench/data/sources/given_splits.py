"""How users say which split a file, folder or row belongs to."""

from pathlib import Path

from lra_bench.data.reading import Origin, Reading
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


def paths_by_split(reading: Reading) -> list[tuple[str | None, list[Path]]]:
    """The paths for each split that `source.path` names, or else all of them under None."""
    declared = getattr(reading.task.source, "path", None)
    if not isinstance(declared, dict):
        return [(None, reading.paths)]
    if len(declared) != len(reading.paths):
        raise UserError(f"Give --from one path for each of {', '.join(declared)}, in that order.")
    return [(split, [path]) for split, path in zip(declared, reading.paths, strict=True)]
