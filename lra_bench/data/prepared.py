"""A prepared data set on disk: its description, its splits and their batches.

The examples lie in the order train, val, test. `values.bin` holds their sequences end to end, `offsets.npy`
the step at which each begins (two for a pair), and `targets.npy` one row for each example. `origins.json.gz`
has the file and row that each came from. Data of the first release lacks that, and the manifest's optional keys.
"""

import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lra_bench.config.task_sources import SPLITS
from lra_bench.data.reading import Origin
from lra_bench.errors import require_choice
from lra_bench.files import atomic_write, read_versioned_json

FORMAT_VERSION = 1
MANIFEST, VALUES, OFFSETS, TARGETS = "manifest.json", "values.bin", "offsets.npy", "targets.npy"
ORIGINS = "origins.json.gz"


class Batch(NamedTuple):
    """Padded with zeros to the longest sequence. Paired input adds an axis of 2 after the batch axis."""

    inputs: np.ndarray  # int64 (batch, length), or float32 (batch, length, channels)
    lengths: np.ndarray | None  # int64 (batch,); None if the task has no padding
    targets: np.ndarray  # int64 (batch,), or float32 (batch, n_outputs) for regression


@dataclass(frozen=True)
class DataInfo:
    fingerprint: str  # Of the encoded examples and the split and place of each.
    official: bool
    chance: float | None  # The test accuracy of the best constant answer.
    max_length: int  # Of the longest sequence.
    n_outputs: int
    vocab_size: int | None
    channels: int | None
    paired: bool
    encoding: dict[str, Any]


@dataclass(frozen=True)
class Storage:
    dtype: str
    padded: bool
    mean: list[float] | None  # Real values are stored as read, and standardised for each batch.
    std: list[float] | None


class PreparedData:
    def __init__(self, folder: Path) -> None:
        manifest = read_versioned_json(folder / MANIFEST, FORMAT_VERSION)
        self.folder = folder
        self.info = DataInfo(**manifest["info"])
        self.storage = Storage(**manifest["storage"])
        self.sizes: dict[str, int] = manifest["sizes"]
        self.classes: list[str] | None = manifest["classes"]
        self.vocabulary: list[str] | None = manifest["vocabulary"]
        self.statistics: dict[str, Any] = manifest["statistics"]
        self._val_rejoins_train: bool = manifest["val_rejoins_train"]
        self.labels: list[str] | None = manifest.get("labels", self.classes)  # The classes as the source spelt them.
        self.image_shape: list[int] | None = manifest.get("image_shape")
        self.columns: dict[str, list[str]] | None = manifest.get("columns")
        self.origins_digest: str | None = manifest.get("origins_digest")
        self.file_sizes: dict[str, int] = manifest["file_sizes"]

    def split(self, name: str, with_val: bool = False) -> "Split":
        """`with_val` gives train the validation rows back, if they were held out only to spare test."""
        require_choice("The split", name, SPLITS)
        start = sum(self.sizes[earlier] for earlier in SPLITS[: SPLITS.index(name)])
        rejoined = self.sizes["val"] if with_val and name == "train" and self._val_rejoins_train else 0
        return Split(self.folder, self.info, self.storage, range(start, start + self.sizes[name] + rejoined))


def write_origins(folder: Path, origins: list[Origin]) -> None:
    with atomic_write(folder / ORIGINS) as file:
        file.write(gzip.compress(json.dumps([(origin.file, origin.row) for origin in origins]).encode(), mtime=0))


def standardized(values: np.ndarray, mean: list[float] | None, std: list[float] | None) -> np.ndarray:
    """float32 (..., channels)"""
    return (values - np.array(mean, np.float32)) / np.array(std, np.float32)


class Split:
    def __init__(self, folder: Path, info: DataInfo, storage: Storage, rows: range) -> None:
        self._folder, self._info, self._storage, self._rows = folder, info, storage, rows

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker maps the files again, where a pickle would copy them.
        return Split, (self._folder, self._info, self._storage, self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def lengths(self) -> np.ndarray | None:
        """(examples,): the length of each, or of the longer of its pair. None if all are equal."""
        return self._spans[1].max(axis=1) if self._storage.padded else None

    def origins(self) -> list[Origin] | None:
        """None if the import did not keep them."""
        if not (self._folder / ORIGINS).exists():
            return None
        stored = json.loads(gzip.decompress((self._folder / ORIGINS).read_bytes()))
        return [Origin(*place) for place in stored[self._rows.start : self._rows.stop]]

    def sequences(self, index: int) -> list[np.ndarray]:
        """The one or two of an example as they are stored: (length, channels), with one channel for ids."""
        starts, lengths = (column[index] for column in self._spans)
        return [self._values[start : start + length] for start, length in zip(starts, lengths, strict=True)]

    def batch(self, indices: Sequence[int] | np.ndarray) -> Batch:
        rows = np.asarray(indices, dtype=np.int64)
        starts, lengths = (column[rows] for column in self._spans)
        steps = np.arange(lengths.max(initial=0))
        present = steps < lengths[..., None]
        inputs = self._values.take((starts[..., None] + steps) * present, axis=0)
        if self._info.channels is None:
            inputs = inputs[..., 0].astype(np.int64)
        else:
            inputs = standardized(inputs, self._storage.mean, self._storage.std)
        inputs[~present] = 0
        if not self._info.paired:
            inputs, lengths = inputs[:, 0], lengths[:, 0]
        return Batch(inputs, lengths if self._storage.padded else None, self.targets[rows])

    @cached_property
    def _values(self) -> np.ndarray:
        values = np.memmap(self._folder / VALUES, self._storage.dtype, mode="r")
        return np.asarray(values).reshape(-1, self._info.channels or 1)

    @cached_property
    def _spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Starts and lengths, each (examples, 1 or 2)."""
        parts = 2 if self._info.paired else 1
        offsets = np.load(self._folder / OFFSETS)[self._rows.start * parts : self._rows.stop * parts + 1]
        return offsets[:-1].reshape(-1, parts), np.diff(offsets).reshape(-1, parts)

    @cached_property
    def targets(self) -> np.ndarray:
        """Of every example, as in a `Batch`."""
        return np.load(self._folder / TARGETS)[self._rows.start : self._rows.stop]
