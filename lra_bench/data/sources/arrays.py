"""NumPy arrays, found by name: the keys of .npz files and the names of .npy files."""

import dataclasses
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np

from lra_bench.config.task_schema import UNLABELLED, as_list
from lra_bench.config.task_sources import SPLITS, ArraySource
from lra_bench.data.reading import Example, Origin, Reading
from lra_bench.data.sources.given_splits import SPLIT_NAMES, paths_by_split, split_in
from lra_bench.data.sources.named_files import ambiguous
from lra_bench.data.stamps import files_under
from lra_bench.errors import UserError, suggest

SUFFIXES = (".npy", ".npz")
_Places = dict[str, tuple[Path, str | None]]  # For each name, a file and a key in it.


def read(reading: Reading) -> Iterator[Example]:
    source = cast(ArraySource, reading.task.source)
    for given, paths in paths_by_split(reading):
        found = _places(paths)
        first, target, unnamed = _key(as_list(source.input)[0]), _key(source.target), given or "train"
        in_splits = {split: _of_split(found, split) for split in ([given] if given else SPLITS)}
        in_splits = {split: places for split, places in in_splits.items() if places.keys() & {first, target}}
        where = ", ".join(map(str, paths))
        if first in found and unnamed in in_splits:
            raise UserError(f"{where} has '{first}' as well as arrays named for {unnamed}. Keep one or the other.")
        if first in found or not in_splits:
            in_splits = {unnamed: found, **in_splits}
        for split, places in in_splits.items():
            yield from _examples(source, places, split, where, reading.task.objective not in (*UNLABELLED, "forecast"))


def _key(name: object) -> str:
    return str(name).lower().removesuffix(".npy")


def _places(paths: list[Path]) -> _Places:
    files = [file for path in paths for file in files_under(path) if file.suffix.lower() in SUFFIXES]
    if not files:
        raise UserError(f"Found no .npy or .npz file in {', '.join(map(str, paths))}.")
    places: _Places = {}
    for file in files:
        for key in [None] if file.suffix.lower() == ".npy" else _keys(file):
            name = _key(key or file.stem)
            if key and len(files) > 1 and not split_in(name) and (split := split_in(file.stem)):
                name = f"{name}_{split}"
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
    words = [word for word, named in SPLIT_NAMES.items() if named == split]
    return {
        plain: place
        for name, place in places.items()
        for word in words
        if (plain := name.removesuffix(f"_{word}").removeprefix(f"{word}_")) != name
    }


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


def read_inputs(source: ArraySource, path: Path) -> Iterator[Example]:
    """The rows of arrays that need no targets. A lone array may have any name, and is taken to have no padding."""
    places, names = _places([path]), as_list(source.input)
    if len(places) == len(names) == 1:
        source = dataclasses.replace(source, input=next(iter(places)), lengths=None)
    return _examples(source, places, "train", str(path), has_targets=False)


def _examples(
    source: ArraySource, places: _Places, split: str, paths: str, has_targets: bool = True
) -> Iterator[Example]:
    where = paths if split == "train" else f"{paths} ({split})"
    inputs = [_load(places, name, where) for name in as_list(source.input)]
    lengths = [_load(places, name, where) for name in as_list(source.lengths or [])]
    targets = [_load(places, source.target, where)] if has_targets else []
    if len({len(array) for array in (*inputs, *lengths, *targets)}) > 1:
        counts = ", ".join(f"{len(array):,}" for array in (*inputs, *lengths, *targets))
        raise UserError(f"{where}: the arrays need one row for each example, and they have {counts} rows.")
    for index in range(len(inputs[0])):
        origin = Origin(where, index, "row {} (counting from 0)")
        values = [array[index] for array in inputs]
        for part, length in enumerate(array[index] for array in lengths):
            steps = len(np.atleast_1d(values[part]))
            if not isinstance(length, np.integer) or not 0 < length <= steps or values[part].ndim == 0:
                raise UserError(f"{origin}: the length {length} is not a whole number from 1 to {steps}.")
            values[part] = values[part][:length]
        yield Example(tuple(values), targets[0][index] if has_targets else None, split, origin)
