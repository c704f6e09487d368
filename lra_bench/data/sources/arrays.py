"""NumPy arrays, found by name: the keys of .npz files and the names of .npy files."""

import dataclasses
import itertools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np

from lra_bench.config.task_schema import UNLABELLED, Input, as_list, input_parts
from lra_bench.config.task_sources import SPLITS, ArraySource
from lra_bench.data.reading import Example, Origin, Reading, at
from lra_bench.data.sources.given_splits import leave_out, paths_by_split, split_in, splits_in_paths, without_split
from lra_bench.data.sources.named_files import ambiguous
from lra_bench.data.sources.timeseries import as_channels
from lra_bench.data.stamps import files_under
from lra_bench.errors import UserError, suggest

SUFFIXES = (".npy", ".npz")
_Places = dict[str, tuple[Path, str | None]]  # For each name, a file and a key in it.


def read(reading: Reading) -> Iterator[Example]:
    task, source = reading.task, cast(ArraySource, reading.task.source)
    first, is_per_step = _key(as_list(source.input)[0]), task.objective == "tagging" or task.window
    for given, paths in paths_by_split(reading):
        found, where, unnamed = _places(paths), ", ".join(map(str, paths)), given or "train"
        in_splits = {split: _of_split(found, split) for split in ([given] if given else SPLITS)}
        in_splits = {
            split: places for split, places in in_splits.items() if places.keys() & {first, _key(source.target)}
        }
        if first in found and unnamed in in_splits and found[first][0] == next(iter(in_splits[unnamed].values()))[0]:
            raise UserError(f"{where} has '{first}' as well as arrays named for {unnamed}. Keep one or the other.")
        if unnamed not in in_splits and (first in found or not in_splits):
            in_splits = {unnamed: found, **in_splits}
        for split, places in in_splits.items():
            has_targets = split == "train" or _key(source.target) in places
            reads_targets = has_targets and task.objective not in (*UNLABELLED, "forecast")
            for example in _examples(source, task.input, places, split, where, reads_targets):
                yield _with_tags_unpadded(example, task.input) if is_per_step and source.lengths else example
        taken = {places.get(first) for places in in_splits.values()}
        inputs = {name: place for name, place in found.items() if first in (name, *name.split("_"))}
        if len(in_splits) > 1:
            leave_out([f"'{name}' in {place[0]}" for name, place in inputs.items() if place not in taken], reading)


def _with_tags_unpadded(example: Example, spec: Input) -> Example:
    if np.ndim(example.target) == 0:
        return example
    steps = example.inputs[0].shape[-1 if getattr(spec, "channels_first", False) else 0]
    return example._replace(target=example.target[:steps])


def _key(name: object) -> str:
    return str(name).lower().removesuffix(".npy")


def _places(paths: list[Path]) -> _Places:
    files = [file for path in paths for file in files_under(path) if file.suffix.lower() in SUFFIXES]
    if not files:
        raise UserError(f"Found no .npy or .npz file in {', '.join(map(str, paths))}.")
    places: _Places = {}
    splits = splits_in_paths([file.as_posix() for file in files]) if len(files) > 1 else {}
    has_train = "train" in splits.values()
    for file in files:
        for key in [None] if file.suffix.lower() == ".npy" else _keys(file):
            name = _key(key or file.stem)
            if not split_in(name) and (split := splits.get(file.as_posix())):
                name = f"{name}_{split}"
            elif name in places and has_train:  # In a further file that is named for no split.
                name = f"{name}_{file.stem}"
            if name in places:
                raise ambiguous(f"'{name}' in {places[name][0]}", f"in {file}")
            places[name] = (file, key)
    return places


def _keys(file: Path) -> list[str]:
    try:
        with zipfile.ZipFile(file) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    except zipfile.BadZipFile as error:
        raise UserError(f"{file} is cut off, or is not an .npz file. Save it with numpy.savez.") from error


def _of_split(places: _Places, split: str) -> _Places:
    """The arrays named like x_train or train_x, under their plain names."""
    found: _Places = {}
    for name, place in places.items():
        if split_in(name) == split and found.setdefault(without_split(name), place) != place:
            raise ambiguous(f"'{name}'", f"another array for {split}")
    return found


def _load(places: _Places, name: object, where: str) -> np.ndarray:
    if _key(name) not in places:
        raise UserError(f"{where} has no array '{name}'. {suggest(name, places)}")
    file, key = places[_key(name)]
    try:
        if key is None:
            return np.atleast_1d(np.asarray(np.load(file, mmap_mode="r")))
        with np.load(file) as archive:
            return np.atleast_1d(archive[key])
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"'{name}' in {file} is cut off, or holds Python objects, which are not loaded. Save a plain "
            "array; pad sequences of unequal length, and name their lengths in source.lengths."
        ) from error


def read_inputs(source: ArraySource, spec: Input, path: Path) -> Iterator[Example]:
    """The rows of arrays that need no targets. A lone array may have any name, and is taken to have no padding."""
    places, names = _places([path]), as_list(source.input)
    if len(places) == len(names) == 1:
        source = dataclasses.replace(source, input=next(iter(places)), lengths=None)
    return _examples(dataclasses.replace(source, group=None), spec, places, "train", str(path), reads_targets=False)


def _examples(
    source: ArraySource, spec: Input, places: _Places, split: str, paths: str, reads_targets: bool
) -> Iterator[Example]:
    where = paths if split == "train" else f"{paths} ({split})"
    channels_first = getattr(spec, "channels_first", False)
    parts = [[_load(places, name, where) for name in names] for names in input_parts(source)]
    lengths = [_load(places, name, where) for name in as_list(source.lengths or [])]
    targets = [_load(places, source.target, where)] if reads_targets else []
    groups = [_load(places, source.group, where)] if source.group else []
    counts = [len(array) for array in (*itertools.chain(*parts), *lengths, *targets, *groups)]
    if len(set(counts)) > 1:
        listed = ", ".join(f"{count:,}" for count in counts)
        raise UserError(f"{where}: the arrays need one row for each example, and they have {listed} rows.")
    for index in range(counts[0]):
        origin, target = Origin(where, index, "row {} (counting from 0)"), targets[0][index] if targets else None
        with at(origin):
            values = [_joined([array[index] for array in part], channels_first) for part in parts]
            for part, length in enumerate(array[index] for array in lengths):
                values[part] = _unpadded(values[part], length, channels_first)
        yield Example(tuple(values), target, split, origin, str(groups[0][index]) if groups else None)


def _joined(channels: list[np.ndarray], channels_first: bool) -> np.ndarray:
    if len(channels) == 1:
        return channels[0]
    values = as_channels(list(map(np.atleast_1d, channels)))
    return values.T if channels_first else values


def _unpadded(values: np.ndarray, length: object, channels_first: bool) -> np.ndarray:
    steps = np.atleast_1d(values).shape[-1 if channels_first else 0]
    if not isinstance(length, np.integer) or not 0 < length <= steps or values.ndim == 0:
        raise UserError(f"the length {length} is not a whole number from 1 to {steps}.")
    return values[..., :length] if channels_first else values[:length]
