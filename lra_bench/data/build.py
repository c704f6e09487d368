"""Stream a source's examples into the files of a prepared data set, holding one sequence at a time."""

import dataclasses
import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lra_bench.config.structured import digest
from lra_bench.config.task_sources import SPLITS
from lra_bench.data import splits, statistics
from lra_bench.data.encoders import Encoder, encoder_for
from lra_bench.data.prepared import FORMAT_VERSION, MANIFEST, OFFSETS, TARGETS, VALUES, DataInfo, Storage
from lra_bench.data.progress import counted
from lra_bench.data.reading import Example, Reading
from lra_bench.data.spool import Spool
from lra_bench.data.targets import Labels, Values
from lra_bench.errors import UserError
from lra_bench.files import atomic_write, write_json


@dataclass
class _Collected:
    """One entry for each example, in the reader's order."""

    sequences: list[tuple[int, ...]] = field(default_factory=list)  # Places in the spool.
    targets: list[Any] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    truncated: list[bool] = field(default_factory=list)


def build(examples: Iterable[Example], reading: Reading, folder: Path) -> DataInfo:
    task, encoder = reading.task, encoder_for(reading.task.input)
    with Spool(reading.scratch) as spool:
        found, coder = _collect(examples, reading, encoder, spool)
        rows = splits.assign(
            found.splits, np.array([bool(places) for places in found.sequences]), task.splits
        )
        order = np.concatenate([rows[split] for split in SPLITS])
        targets, classes = coder.encode([found.targets[row] for row in order])
        rejoins = task.splits.val_rejoins_train
        training = order[: len(rows["train"]) + rejoins * len(rows["val"])]
        encoder.fit(spool[place] for row in training for place in found.sequences[row])
        lengths, hashes = _write_values([found.sequences[row] for row in order], spool, encoder, folder)
    _save(folder / OFFSETS, np.concatenate([[0], np.cumsum(lengths)]).astype("<i8"))
    _save(folder / TARGETS, targets)

    sizes = {split: len(rows[split]) for split in SPLITS}
    ends = np.cumsum(list(sizes.values()))
    spans = {split: slice(end - sizes[split], end) for split, end in zip(SPLITS, ends, strict=True)}
    n_outputs = len(classes) if classes else targets.shape[1]
    info = DataInfo(
        fingerprint=_fingerprint(hashes, targets, sizes, n_outputs, encoder),
        official=reading.official,
        chance=float(np.bincount(targets[spans["test"]]).max() / sizes["test"]) if classes else None,
        max_length=int(lengths.max()),
        n_outputs=n_outputs,
        vocab_size=encoder.vocab_size,
        channels=encoder.channels,
        paired=lengths.shape[1] == 2,
        encoding=_encoding(reading, int(lengths.max()), encoder),
    )
    storage = Storage(encoder.dtype.str, bool(lengths.min() < lengths.max()), encoder.mean, encoder.std)
    truncated = np.array(found.truncated)[order]
    described = {
        split: statistics.describe(
            lengths[span], int(truncated[span].sum()), targets[span], classes and n_outputs
        )
        for split, span in spans.items()
    }
    overlap = statistics.overlap({split: hashes[span] for split, span in spans.items()})
    manifest = {
        "format_version": FORMAT_VERSION,
        "info": dataclasses.asdict(info),
        "storage": dataclasses.asdict(storage),
        "file_sizes": {name: (folder / name).stat().st_size for name in (VALUES, OFFSETS, TARGETS)},
        "sizes": sizes,
        "val_rejoins_train": rejoins,
        "classes": classes,
        "vocabulary": encoder.vocabulary,
        "statistics": {"splits": described, "overlap": overlap, "skipped": reading.skipped},
    }
    write_json(folder / MANIFEST, manifest)
    return info


def _collect(
    examples: Iterable[Example], reading: Reading, encoder: Encoder, spool: Spool
) -> tuple[_Collected, Labels | Values]:
    task, found = reading.task, _Collected()
    coder: Labels | Values | None = None
    parts = 0
    for example in counted(examples, f"Reading {task.name}"):
        # By its first example, a reader has said whether its format fixes the classes.
        coder = coder or (
            Values() if task.objective == "regression" else Labels(task.classes or reading.classes)
        )
        parts = parts or len(example.inputs)
        try:
            if len(example.inputs) not in (0, parts):
                raise UserError("single and paired inputs are mixed.")
            clipped = [encoder.clip(value) for value in example.inputs]
            found.targets.append(coder.check(example.target) if clipped else None)
        except (UserError, UnicodeError) as error:
            raise UserError(f"{example.origin}: {error}") from error
        found.sequences.append(tuple(spool.append(content) for content, _ in clipped))
        found.truncated.append(any(was_cut for _, was_cut in clipped))
        found.splits.append(example.split)
    if coder is None:
        raise UserError(
            f"{', '.join(map(str, reading.paths)) or 'The source'} has no examples for '{task.name}'."
        )
    return found, coder


def _write_values(
    examples: list[tuple[int, ...]], spool: Spool, encoder: Encoder, folder: Path
) -> tuple[np.ndarray, list[tuple[bytes, ...]]]:
    """Returns the length, (examples, 1 or 2), and a hash of each sequence."""
    lengths, hashes = [], []
    with (folder / VALUES).open("wb") as file:
        for places in counted(examples, "Encoding", len(examples)):
            sequences = [encoder.encode(spool[place]) for place in places]
            file.writelines(sequence.tobytes() for sequence in sequences)
            lengths.append([len(sequence) for sequence in sequences])
            # Ids are hashed at one width, whatever width they are stored at.
            plain = [sequence.astype("<u4") if encoder.vocab_size else sequence for sequence in sequences]
            hashes.append(tuple(hashlib.sha256(sequence.tobytes()).digest()[:16] for sequence in plain))
        file.flush()
        os.fsync(file.fileno())
    return np.array(lengths), hashes


def _save(path: Path, array: np.ndarray) -> None:
    with atomic_write(path) as file:
        np.save(file, array)


def _fingerprint(
    hashes: list[tuple[bytes, ...]],
    targets: np.ndarray,
    sizes: dict[str, int],
    n_outputs: int,
    encoder: Encoder,
) -> str:
    """Results are pooled by this, so its definition must never change."""
    return digest(
        {
            "inputs": hashlib.sha256(b"".join(b"".join(example) for example in hashes)).hexdigest(),
            "targets": hashlib.sha256(targets.tobytes()).hexdigest(),
            "sizes": sizes,
            "outputs": n_outputs,
            "mean": encoder.mean,
            "std": encoder.std,
        }
    )


def _encoding(reading: Reading, length: int, encoder: Encoder) -> dict[str, Any]:
    settings = dataclasses.asdict(reading.task.input)
    kind = settings.pop("kind")
    return {
        "source": reading.task.source.kind,
        "variant": reading.variant,
        "tokenizer": settings.pop("tokenizer", None) or kind,
        "length": length,
        "channels": encoder.channels,
        "vocab_size": encoder.vocab_size,
        **settings,
    }
