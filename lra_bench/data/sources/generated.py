"""Sources that need no files."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np

from lra_bench.config.generated_sources import Delay, Generated, GeneratedListOps, GeneratedPathfinder, Parity, Symbolic
from lra_bench.config.source import SPLITS
from lra_bench.data.generators import synthetic
from lra_bench.data.reading import Example, Origin, Reading, numbered


def read_delay(reading: Reading) -> Iterator[Example]:
    source = cast(Delay, reading.task.source)
    reading.classes = numbered(source.symbols)
    reading.variant = f"lag {source.lag}, hold {source.hold}"
    return _in_splits(_delays(source), source)


def _delays(source: Delay) -> Iterator[tuple[np.ndarray, int]]:
    random = np.random.RandomState(np.random.MT19937(source.seed))  # Its streams are frozen across releases.
    for _ in range(_count(source)):
        held = random.randint(source.symbols, size=-(-source.length // source.hold))
        sequence = held.repeat(source.hold)[: source.length]
        yield sequence, int(sequence[-1 - source.lag])


def read_listops(reading: Reading) -> Iterator[Example]:
    from lra_bench.data.generators.listops import generate_listops

    source = cast(GeneratedListOps, reading.task.source)
    reading.classes = numbered(10)
    reading.variant = f"{source.min_length} to {source.max_length} tokens"
    expressions = generate_listops(
        _count(source),
        source.seed,
        min_length=source.min_length,
        max_length=source.max_length,
        max_depth=source.max_depth,
        max_args=source.max_args,
    )
    return _in_splits(expressions, source)


def read_pathfinder(reading: Reading) -> Iterator[Example]:
    from lra_bench.data.generators.pathfinder import generate_pathfinder

    source = cast(GeneratedPathfinder, reading.task.source)
    reading.classes = numbered(2)
    return _in_splits(generate_pathfinder(_count(source), source.seed, source.style), source)


def read_synthetic(reading: Reading) -> Iterator[Example]:
    source = cast(Generated, reading.task.source)
    if isinstance(source, Symbolic | Parity):
        reading.symbols, reading.classes = numbered(source.symbols), list(map(str, source.answers))
    return _in_splits(synthetic.generate(source), source)


def _count(source: Generated) -> int:
    return sum(getattr(source.size, split) for split in SPLITS)


def _in_splits(examples: Iterable[tuple[Any, Any]], source: Generated) -> Iterator[Example]:
    splits = itertools.chain(*(itertools.repeat(split, getattr(source.size, split)) for split in SPLITS))
    for number, ((value, label), split) in enumerate(zip(examples, splits, strict=True), 1):
        yield Example((value,), label, split, Origin(source.kind, number, "example {}"))
