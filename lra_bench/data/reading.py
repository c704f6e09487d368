"""What a source's reader is given, and what it hands back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lra_bench.config.task import Task


class Example(NamedTuple):
    """A reader yields these in an order that depends on the content alone, never on the layout of files."""

    inputs: tuple[Any, ...]  # One or two texts, images or arrays. Empty if skipped: it still takes its place.
    target: Any
    split: str  # "train" for a source with no splits of its own.
    origin: str  # The file or row, for messages.


@dataclass
class Reading:
    task: Task
    paths: list[Path]
    scratch: Path  # A folder inside the cache.
    downloads: Path  # The cache's folder for them.
    offline: bool

    # Set by the reader:
    official: bool = False
    variant: str | None = None
    classes: list[str] | None = None  # Where the format fixes them.
    skipped: list[str] = field(default_factory=list)


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(count)]
