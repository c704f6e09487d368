"""The formats of the UCR, UEA and TSER archives: .ts, .arff, and UCR's .tsv and .txt."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from lra_bench.config.task_sources import TimeSeriesSource
from lra_bench.data.archives import Member, decode, plain_name, walk
from lra_bench.data.reading import Example, Origin, Reading, abridged, at
from lra_bench.data.sources.given_splits import files_by_split, paths_by_split, split_in, without_split
from lra_bench.errors import UserError, describe, suggest

SUFFIXES = (".ts", ".arff", ".tsv", ".txt")  # An archive has each set in several. The first that is there is read.
_ONE_CHANNEL = re.compile(r"dimension\d+$")  # UEA's copies of each channel, beside the whole set.

Series = tuple[Origin, np.ndarray, Any]  # Where it stands, its (length, channels) values, and its target or None.


def read(reading: Reading) -> Iterator[Example]:
    source = cast(TimeSeriesSource, reading.task.source)
    for given, paths in paths_by_split(reading):
        splits = files_by_split(_files_of_one_set(paths, source.name, reading), given, reading)
        for name, split in splits.items():
            for member in walk(paths, name.__eq__):
                for origin, values, target in series_in(member, reading.task.objective):
                    yield Example((values,), target, split, origin)
        if not given and len(splits) == 1 and split_in(Path(*splits).stem):
            reading.notes.append(
                f"Only {Path(*splits).name} is read, so all three splits are cut from it. For the official ones, "
                "name the folder that holds both _TRAIN and _TEST."
            )


def _files_of_one_set(paths: list[Path], wanted: str | None, reading: Reading) -> list[str]:
    explicit = {plain_name(path.as_posix()) for path in paths}
    names = sorted(member.name for member in walk(paths, lambda name: name.lower().endswith(SUFFIXES)))
    names = [
        name for name in names if name in explicit or not name.lower().endswith(".txt") or split_in(Path(name).stem)
    ]
    if not names:
        raise UserError(f"Found no .ts, .arff or .tsv file in {', '.join(map(str, paths))}.")
    sets: dict[str, list[str]] = {}
    for name in names:
        sets.setdefault(without_split(Path(name).stem), []).append(name)
    with_splits = [key for key, files in sets.items() if any(split_in(Path(file).stem) for file in files)]
    candidates = [key for key in with_splits or sets if _ONE_CHANNEL.sub("", key) not in sets.keys() - {key}]
    if wanted is not None and wanted.lower() not in sets:
        raise UserError(f"{paths[0]} has no set '{wanted}'. {suggest(wanted, sets)}")
    if wanted is None and len(candidates) > 1:
        raise UserError(f"{paths[0]} holds several sets: {abridged(candidates)}. Choose one with source.name.")
    own = sets[candidates[0] if wanted is None else wanted.lower()]
    # Each split takes the best format that it has, so that none is lost for being in another.
    best: dict[str | None, int] = {}
    for name in sorted(own, key=_preference):
        best.setdefault(split_in(Path(name).stem), _preference(name))
    chosen = [name for name in own if _preference(name) == best[split_in(Path(name).stem)]]
    if wanted is None:
        reading.skipped += [f"{name} (another format or set)" for name in names if name not in chosen]
    return chosen


def _preference(name: str) -> int:
    return SUFFIXES.index(Path(name).suffix.lower())


def series_in(member: Member, objective: str | None = None, unlabelled_width: int | None = None) -> Iterator[Series]:
    """A row of a UCR file starts with its label, unless it has `unlabelled_width` values."""
    suffix = Path(member.name).suffix.lower()
    if suffix == ".arff":
        found = _arff(member)
    else:
        found = _ts(member, objective) if suffix == ".ts" else _ucr(member, unlabelled_width)
    if (first := next(found, None)) is None:
        raise UserError(f"{member.origin} has no series.")
    yield first
    yield from found


def as_channels(channels: Sequence[Any]) -> np.ndarray:
    """(length, channels). A channel that is shorter than the rest ends in NaNs."""
    values = np.full((max(map(len, channels)), len(channels)), np.nan)
    try:
        for index, channel in enumerate(channels):
            values[: len(channel), index] = channel
    except (TypeError, ValueError) as error:
        raise UserError("each channel must be a flat list of numbers.") from error
    return values


def _lines(member: Member) -> Iterator[tuple[Origin, str]]:
    """Without blank ones and comments."""
    for origin, content in member.lines():
        for line in content.removeprefix(codecs.BOM_UTF8).splitlines():
            if line.strip() and not line.lstrip().startswith((b"#", b"%")):  # A comment may be in any encoding.
                yield origin, decode(line, origin)


def _values(cells: list[str]) -> np.ndarray:
    try:
        return np.array(["nan" if cell.strip() in ("?", "") else cell for cell in cells], float)
    except ValueError as error:
        raise UserError(f"{error!s:.80}. Write each value as 1234.5.") from error


def _ts(member: Member, objective: str | None) -> Iterator[Series]:
    lines, header = _lines(member), {}
    for origin, line in lines:
        key, *words = line.lower().split()
        if key == "@data":
            break
        if not key.startswith("@"):
            raise UserError(f"{origin} comes before @data, and is neither an @ key nor a # comment.")
        header[key] = words[0] if words else ""
    if header.get("@timestamps") == "true":
        raise UserError(f"{member.origin} has time stamps, which are not read. Give its values at even steps.")
    is_regression = header.get("@targetlabel") == "true"
    if is_regression and objective == "classification":
        raise UserError(f"{member.origin} has real targets (@targetlabel). Set 'objective: regression'.")
    has_target = is_regression or header.get("@classlabel") == "true"
    for origin, line in lines:
        channels = line.split(":")
        target = channels.pop() if has_target else None
        with at(origin):
            if not channels:
                raise UserError("it has no colon before its target, so the file may be cut off.")
            values = as_channels([_values(channel.split(",")) for channel in channels])
        yield origin, values, None if target is None or target.strip() == "?" else target


def _ucr(member: Member, unlabelled_width: int | None) -> Iterator[Series]:
    for origin, line in _lines(member):
        separator = next((each for each in "\t;," if each in line), None)
        cells = line.replace('"', "").strip(" ").split(separator)
        if "".join(cells).strip():
            target = None if len(cells) == unlabelled_width else cells.pop(0)
            with at(origin):
                values = _values(cells)[:, None]
                if np.isnan(values).all():
                    raise UserError("it has no values. Each line is a label and then a series, with no title above.")
            yield origin, values, target


def _arff(member: Member) -> Iterator[Series]:
    """The last attribute is the target. The others are the steps, or one relational attribute with a row a channel."""
    from scipy.io import arff

    text = "".join(f"{line.strip()}\n" for _, line in _lines(member))
    try:
        records, description = arff.loadarff(io.StringIO(text))
    except (arff.ArffError, NotImplementedError, ValueError, IndexError, StopIteration) as error:
        raise UserError(
            f"{member.origin} cannot be read as ARFF ({describe(error):.200}). Use the set's .ts files."
        ) from error
    kinds = description.types()[:-1]
    if kinds != ["relational"] and set(kinds) != {"numeric"}:
        raise UserError(f"{member.origin} must have numeric attributes or one relational one, and then the target.")
    for number, record in enumerate(records, 1):
        *steps, target = record.tolist()
        values = np.array(steps[0].tolist() if kinds == ["relational"] else [steps], float).T
        yield (
            Origin(member.origin, number, "series {}"),
            values,
            target.decode() if isinstance(target, bytes) else target,
        )
