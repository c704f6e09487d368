"""A prepared data set on disk: its description, its splits and their batches.

The examples lie in the order train, val, test. `values.bin` holds their sequences end to end, `offsets.npy`
the step at which each begins (two for a pair), and `targets.npy` one row for each example.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lra_bench.config.task_sources import SPLITS
from lra_bench.errors import UserError, require_choice
from lra_bench.files import read_versioned_json

FORMAT_VERSION = 1
MANIFEST, VALUES, OFFSETS, TARGETS = "manifest.json", "values.bin", "offsets.npy", "targets.npy"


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
        for name, size in manifest["file_sizes"].items():
            if not (folder / name).is_file() or (folder / name).stat().st_size != size:
                raise UserError(f"{folder / name} is damaged. Delete {folder} and prepare the task again.")

    def split(self, name: str, with_val: bool = False) -> "Split":
        """`with_val` gives train the validation rows back, if they were held out only to spare test."""
        require_choice("The split", name, SPLITS)
        start = sum(self.sizes[earlier] for earlier in SPLITS[: SPLITS.index(name)])
        rejoined = self.sizes["val"] if with_val and name == "train" and self._val_rejoins_train else 0
        return Split(self.folder, self.info, self.storage, range(start, start + self.sizes[name] + rejoined))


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

    def batch(self, indices: Sequence[int] | np.ndarray) -> Batch:
        rows = np.asarray(indices, dtype=np.int64)
        starts, lengths = (column[rows] for column in self._spans)
        steps = np.arange(lengths.max(initial=0))
        present = steps < lengths[..., None]
        inputs = self._values.take((starts[..., None] + steps) * present, axis=0)
        if self._info.channels is None:
            inputs = inputs[..., 0].astype(np.int64)
        else:
            mean, std = (np.array(value, np.float32) for value in (self._storage.mean, self._storage.std))
            inputs = (inputs - mean) / std
        inputs[~present] = 0
        if not self._info.paired:
            inputs, lengths = inputs[:, 0], lengths[:, 0]
        return Batch(inputs, lengths if self._storage.padded else None, self._targets[rows])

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
    def _targets(self) -> np.ndarray:
        return np.load(self._folder / TARGETS)[self._rows.start : self._rows.stop]
