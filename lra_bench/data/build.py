"""Stream a source's examples into the files of a prepared data set, holding one sequence at a time."""

import dataclasses
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lra_bench.config.task_sources import SPLITS
from lra_bench.data import splits, statistics
from lra_bench.data.encoders import Encoder, encoder_for
from lra_bench.data.integrity import file_digest, fingerprint, sequence_hash, short_hash
from lra_bench.data.prepared import (
    FORMAT_VERSION,
    MANIFEST,
    OFFSETS,
    ORIGINS,
    TARGETS,
    VALUES,
    DataInfo,
    Storage,
    write_origins,
)
from lra_bench.data.progress import counted
from lra_bench.data.reading import Example, Origin, Reading, at
from lra_bench.data.spool import Spool
from lra_bench.data.targets import Labels, Values
from lra_bench.errors import UserError
from lra_bench.files import atomic_write, write_json


@dataclass(slots=True)
class _Row:
    """What stays in memory of an example."""

    split: str
    target: Any
    places: tuple[int, ...]  # Of its sequences in the spool; none if it was skipped.
    hashes: tuple[bytes, ...]  # Before encoding, which makes all unknown symbols alike.
    truncated: bool
    origin: Origin


def build(examples: Iterable[Example], reading: Reading, folder: Path) -> None:
    task, encoder = reading.task, encoder_for(reading.task.input)
    with Spool(reading.scratch) as spool:
        found, coder = _collect(examples, reading, encoder, spool)
        _check_given_splits(found, reading)
        usable = np.array([bool(row.places) for row in found])
        members = splits.assign([row.split for row in found], usable, task.splits)
        rows = {split: [found[index] for index in members[split]] for split in SPLITS}
        ordered = [row for split in SPLITS for row in rows[split]]
        targets, classes = coder.encode([row.target for row in ordered])
        training = rows["train"] + (rows["val"] if task.splits.val_rejoins_train else [])
        if task.vocabulary:
            encoder.use_vocabulary(task.vocabulary)
        else:
            encoder.fit(spool[place] for row in training for place in row.places)
        lengths, inputs_hash = _write_values(ordered, spool, encoder, folder)
    _save(folder / OFFSETS, np.concatenate([[0], np.cumsum(lengths)]).astype("<i8"))
    _save(folder / TARGETS, targets)
    write_origins(folder, [row.origin for row in ordered])

    sizes = {split: len(rows[split]) for split in SPLITS}
    n_outputs = len(classes) if classes else targets.shape[1]
    storage = Storage(encoder.dtype.str, bool(lengths.min() < lengths.max()), encoder.mean, encoder.std)
    info = DataInfo(
        fingerprint=fingerprint(inputs_hash, targets, sizes, n_outputs, storage),
        official=reading.official,
        chance=float(np.bincount(targets[-sizes["test"] :]).max() / sizes["test"]) if classes else None,
        max_length=int(lengths.max()),
        n_outputs=n_outputs,
        vocab_size=encoder.vocab_size,
        channels=encoder.channels,
        paired=lengths.shape[1] == 2,
        encoding=_encoding(reading, int(lengths.max()), encoder),
    )
    manifest = {
        "format_version": FORMAT_VERSION,
        "info": dataclasses.asdict(info),
        "storage": dataclasses.asdict(storage),
        "file_sizes": {name: (folder / name).stat().st_size for name in (VALUES, OFFSETS, TARGETS)},
        "sizes": sizes,
        "val_rejoins_train": task.splits.val_rejoins_train,
        "classes": classes,
        "labels": [coder.as_written[name] for name in classes] if isinstance(coder, Labels) and classes else None,
        "vocabulary": encoder.vocabulary,
        "image_shape": encoder.image_shape,
        "columns": reading.columns,
        "origins_digest": file_digest(folder / ORIGINS),
        "statistics": _statistics(rows, lengths, targets, classes) | {"skipped": reading.skipped},
    }
    write_json(folder / MANIFEST, manifest)


def _collect(
    examples: Iterable[Example], reading: Reading, encoder: Encoder, spool: Spool
) -> tuple[list[_Row], Labels | Values]:
    task, rows = reading.task, []
    coder: Labels | Values | None = None
    parts = 0
    for example in counted(examples, f"Reading {task.name}"):
        if coder is None:  # By now, the reader has said whether its format fixes the classes.
            coder = Values() if task.objective == "regression" else Labels(task.classes or reading.classes)
        parts = parts or len(example.inputs)
        with at(example.origin):
            if len(example.inputs) not in (0, parts):
                raise UserError("single and paired inputs are mixed.")
            clipped = [encoder.clip(value) for value in example.inputs]
            target = coder.check(example.target) if clipped else None
        places = tuple(spool.append(content) for content, _ in clipped)
        hashes = tuple(short_hash(content) for content, _ in clipped)
        truncated = any(was_cut for _, was_cut in clipped)
        rows.append(_Row(example.split, target, places, hashes, truncated, example.origin))
    if coder is None:
        raise UserError(f"The source of the task '{task.name}' has no examples.")
    return rows, coder


def _check_given_splits(rows: list[_Row], reading: Reading) -> None:
    task = reading.task
    declared = getattr(task.source, "path", None)
    for split in sorted(declared.keys() - {row.split for row in rows}) if isinstance(declared, dict) else ():
        raise UserError(f"source.path.{split} has no examples. Fill it, or leave it out to cut {split} from train.")
    if task.objective == "classification" and not (task.classes or reading.classes):
        labels = {split: {row.target for row in rows if row.split == split and row.places} for split in SPLITS}
        for split in SPLITS:
            if labels["train"] and labels[split] and labels["train"].isdisjoint(labels[split]):
                raise UserError(
                    f"The {split} split shares no class with train: it has '{min(labels[split])}', and train has "
                    f"'{min(labels['train'])}'. Spell the labels alike, or list them under 'classes'."
                )


def _write_values(rows: list[_Row], spool: Spool, encoder: Encoder, folder: Path) -> tuple[np.ndarray, str]:
    """Returns the lengths, (examples, 1 or 2), and a hash of all the sequences."""
    lengths, checksum = [], hashlib.sha256()
    with atomic_write(folder / VALUES) as file:
        for row in counted(rows, "Encoding", len(rows)):
            for place in row.places:
                sequence = encoder.encode(spool[place])
                file.write(sequence.tobytes())
                lengths.append(len(sequence))
                checksum.update(sequence_hash(sequence, are_ids=bool(encoder.vocab_size)))
    return np.array(lengths).reshape(len(rows), -1), checksum.hexdigest()


def _statistics(
    rows: dict[str, list[_Row]], lengths: np.ndarray, targets: np.ndarray, classes: list[str] | None
) -> dict[str, Any]:
    described, start = {}, 0
    for split, members in rows.items():
        span = slice(start, start := start + len(members))
        truncated = sum(row.truncated for row in members)
        described[split] = statistics.describe(lengths[span], truncated, targets[span], classes)
    hashes = {split: [row.hashes for row in members] for split, members in rows.items()}
    return {"splits": described, "overlap": statistics.overlap(hashes)}


def _save(path: Path, array: np.ndarray) -> None:
    with atomic_write(path) as file:
        np.save(file, array)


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
