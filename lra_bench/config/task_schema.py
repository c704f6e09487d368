"""The keys of a task file, and the values that they may take."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from lra_bench.config import task_sources as sources
from lra_bench.config.structured import operational
from lra_bench.config.task_sources import KINDS, SPLITS, Source
from lra_bench.errors import UserError, require_choice
from lra_bench.imports import is_import_path

MAX_LENGTH = 2**18
MAX_GENERATED = 10_000_000


@dataclass
class Input:
    kind: str


@dataclass
class Bytes(Input):
    max_length: int | None = None


@dataclass
class Characters(Input):
    max_length: int | None = None  # Counts the end token.
    min_count: int = 1  # Rarer symbols share the unknown id.
    end_token: bool = True


@dataclass
class Tokens(Characters):
    tokenizer: str | None = None  # The import path of a function from a text to its tokens.


@dataclass
class Pixels(Input):
    color: str | None = None  # "gray" or "rgb"; by default, as stored.
    resize: list[int] | None = None  # Height and width.
    order: str = "rows"
    mean: Any = 0.0  # On the scale of 0 to 255; a number, or one for each channel.
    std: Any = 255.0


@dataclass
class Series(Input):
    max_length: int | None = None
    mean: Any = 0.0
    std: Any = 1.0


INPUT_SCHEMAS: dict[str, type[Input]] = {
    "bytes": Bytes,
    "characters": Characters,
    "tokens": Tokens,
    "pixels": Pixels,
    "series": Series,
}


@dataclass
class Splits:
    """Shares of the training examples to hold out, for each split that the source lacks."""

    val: float = 0.1
    test: float = 0.1
    seed: int = 42
    val_rejoins_train: bool = False  # When a run selects on test.


@dataclass
class Metric:
    path: str
    args: dict[str, Any] = field(default_factory=dict)


@dataclass
class Definition:
    source: Any  # A Source and an Input, once their kinds are known.
    input: Any
    description: str = operational("")
    version: int = 1
    extends: str | None = operational(None)
    splits: Splits = field(default_factory=Splits)
    objective: str = "classification"
    classes: list[str] | None = None
    metrics: dict[str, Metric] = field(default_factory=dict)
    select: str | None = None
    select_mode: str | None = None


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def check(task: Definition) -> None:
    """Refuse what the types allow and no task can be."""
    require_choice("objective", task.objective, ("classification", "regression"))
    _check_source(task.source)
    require_choice(f"input.kind of a {task.source.kind} source", task.input.kind, KINDS[task.source.kind].inputs)
    _check_input(task.input)
    _check_scoring(task)
    shares = task.splits
    if not (shares.val > 0 and shares.test > 0 and shares.val + shares.test < 1):
        raise UserError("splits.val and splits.test are shares: each above 0, and together below 1.")
    _require_range("splits.seed", shares.seed, 0, 2**63 - 1)
    if task.classes is not None:
        if task.objective == "regression":
            raise UserError("A regression task has no classes. Remove 'classes' or 'objective'.")
        if len(set(task.classes)) < max(len(task.classes), 2):
            raise UserError("'classes' must list two or more labels, each once.")


def _require_range(key: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise UserError(f"{key} must be from {low:,} up to the limit of {high:,}; it is {value:,}.")


def _check_source(source: Source) -> None:
    if isinstance(source, sources.Generated):
        _check_generated(source)
    if isinstance(source, sources.Files):
        _check_files(source)
    if isinstance(source, sources.TableSource | sources.ArraySource):
        _check_names("source.input", source.input, at_most=2)
    if isinstance(source, sources.TableSource):
        _check_names("source.target", source.target)
        require_choice("source.decimal", source.decimal, (".", ","))
    if isinstance(source, sources.ArraySource) and source.lengths is not None:
        _check_names("source.lengths", source.lengths)
        if len(as_list(source.lengths)) != len(as_list(source.input)):
            raise UserError("source.lengths must name one array for each in source.input.")
    if isinstance(getattr(source, "path", None), dict) and source.kind not in ("table", "arrays", "folder"):
        raise UserError(f"A {source.kind} source finds its own splits, so source.path must be one path.")


def _check_names(key: str, value: Any, at_most: float = math.inf) -> None:
    names = as_list(value)
    if value is None:
        raise UserError(f"'{key}' is required.")
    if not 1 <= len(names) <= at_most or not all(isinstance(name, str | int) for name in names):
        raise UserError(f"{key} must be a name, or a list of {'two' if at_most == 2 else 'names'}.")


def _check_files(source: sources.Files) -> None:
    if KINDS[source.kind].needs_path and source.path is None and not source.download:
        raise UserError("'source.path' is required.")
    for download in source.download or ():
        if not download.urls or not re.fullmatch(r"md5:[0-9a-f]{32}|sha256:[0-9a-f]{64}", download.checksum):
            raise UserError("Each source.download needs urls, and a checksum such as 'sha256:' and 64 digits.")


def _check_generated(source: sources.Generated) -> None:
    for split in SPLITS:
        _require_range(f"source.size.{split}", getattr(source.size, split), 1, MAX_GENERATED)
    _require_range("source.seed", source.seed, 0, 2**63 - 1)
    if isinstance(source, sources.Delay):
        _require_range("source.length", source.length, 1, MAX_LENGTH)
        _require_range("source.lag", source.lag, 0, source.length - 1)
        _require_range("source.hold", source.hold, 1, source.length)
        _require_range("source.symbols", source.symbols, 2, 10_000)
    if isinstance(source, sources.GeneratedListOps):
        _require_range("source.max_length", source.max_length, 1, MAX_LENGTH)
    if isinstance(source, sources.GeneratedPathfinder):
        source.style.check()


def _check_input(spec: Input) -> None:
    if isinstance(spec, Bytes | Characters | Series) and spec.max_length is not None:
        shortest = 2 if isinstance(spec, Characters) and spec.end_token else 1
        _require_range("input.max_length", spec.max_length, shortest, MAX_LENGTH)
    if isinstance(spec, Pixels | Series):
        for key in ("mean", "std"):
            values = as_list(getattr(spec, key))
            if not values or not all(isinstance(value, int | float) for value in values):
                raise UserError(f"input.{key} must be a number, or a list with one for each channel.")
        if min(as_list(spec.std)) <= 0:
            raise UserError("input.std must be above zero.")
    if isinstance(spec, Pixels):
        require_choice("input.order", spec.order, ("rows", "bit-reversal"))
        if spec.color is not None:
            require_choice("input.color", spec.color, ("gray", "rgb"))
        if spec.resize is not None:
            if len(spec.resize) != 2 or min(spec.resize) < 1:
                raise UserError("input.resize must be [height, width].")
            _require_range("The number of pixels in input.resize", math.prod(spec.resize), 1, MAX_LENGTH)


def standard_metric(objective: str) -> str:
    return "accuracy" if objective == "classification" else "mse"


def _check_scoring(task: Definition) -> None:
    always = (standard_metric(task.objective), "loss")
    for name, metric in task.metrics.items():
        if name in (*always, "examples"):
            raise UserError(f"metrics.{name} is always reported. Give your metric another name.")
        if not is_import_path(metric.path):
            raise UserError(f"metrics.{name}.path must be an import path, such as torchmetrics.F1Score.")
    if task.select is not None:
        require_choice("select", task.select, (*always, *task.metrics))
    if task.select_mode is not None:
        require_choice("select_mode", task.select_mode, ("max", "min"))
    elif task.select in task.metrics:
        raise UserError(f"Say whether more or less '{task.select}' is better, with select_mode: max or min.")
