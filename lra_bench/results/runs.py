"""A run as reports see it: checked, flat, and the same whether it has a record or was only planned."""

import dataclasses
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from lra_bench import resources
from lra_bench.config.backbones import unread_keys
from lra_bench.config.schema import RunConfig
from lra_bench.config.settings import flatten
from lra_bench.runs import RunRecord, State

Value = str | int | float | bool | None

COSTS = ("parameters", "steps", "examples_per_second", "peak_memory_bytes", "train_seconds")

_DEFAULTS = flatten(dataclasses.asdict(RunConfig()))
_LARGEST = 1e100  # Beyond this a score is as good as infinite, and its square would be.


def _operational_keys(instance: Any, prefix: str = "") -> set[str]:
    keys = set()
    for each in dataclasses.fields(instance):
        if each.metadata.get("operational"):
            keys.add(prefix + each.name)
        elif dataclasses.is_dataclass(section := getattr(instance, each.name)):
            keys |= _operational_keys(section, f"{prefix}{each.name}.")
    return keys


_NOT_SETTINGS = _operational_keys(RunConfig()) | {"seed"}


@dataclass(frozen=True)
class Column:
    """Scores may be pooled or compared only if all of this agrees. None stands for not known."""

    task: str
    selected_on: str
    version: int | None = None
    digest: str | None = None
    fingerprint: str | None = None
    official: bool | None = None
    metric: str | None = None
    mode: str | None = None

    def fields(self) -> dict[str, Value]:
        return dict(vars(self))

    def could_be(self, other: "Column") -> bool:
        return all(value is None or value == vars(other)[name] for name, value in vars(self).items())


@dataclass
class Run:
    name: str
    state: State
    config: dict[str, Value]  # Dotted keys, without `task`.
    column: Column
    folder: Path | None = None
    val: float | None = None
    test: float | None = None  # Of a completed run only.
    metrics: dict[str, float | None] = field(default_factory=dict)  # Every score, named as in "test/loss".
    at_chance: bool = False
    chance: float | None = None
    cost: dict[str, float] = field(default_factory=dict)
    device: str | None = None
    code: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    error: str | None = None

    def __post_init__(self) -> None:
        self.seed: int = _typed(self.config, "seed", int, required=True)
        # What the run shares with its other seeds.
        self.settings = frozenset(item for item in self.config.items() if item[0] not in _NOT_SETTINGS)


def planned_run(name: str, state: State, config: Mapping[str, Any]) -> Run:
    flat = _flat_config(config)
    return Run(name, state, flat, Column(_task_name(config), str(flat["train.select_on"])))


def recorded_run(record: RunRecord, folder: Path) -> Run:
    """Raises ValueError, with the cause, if the record makes no sense."""
    config, column = _flat_config(record.config), _column(record)
    run = Run(
        record.name,
        record.status,
        config,
        column,
        folder,
        chance=_number(record.data, "chance"),
        cost={name: value for name in COSTS if (value := _number(record.cost, name)) is not None},
        device=_typed(record.environment, "device", str),
        code={path: str(digest) for path, digest in record.code.items()},
        notes=tuple(map(str, record.notes)),
        error=record.error and str(record.error),
    )
    if record.status == State.COMPLETED:
        val, test = (_scores(record, split, str(column.metric)) for split in ("val", "test"))
        run.val, run.test = (_number(scores, str(column.metric)) for scores in (val, test))
        for split, scores in (("val", val), ("test", test)):
            run.metrics |= {f"{split}/{name}": _number(scores, name) for name in scores}
        run.at_chance = run.test is not None and _is_at_chance(test, run.chance)
        if run.test is None:
            run.state = State.DIVERGED
    return run


def _flat_config(config: Mapping[str, Any]) -> dict[str, Value]:
    """A record from before a setting existed ran with its default."""
    if not isinstance(config.get("model"), dict):
        raise ValueError("its config has no model")
    flat = {key: _hashable(value) for key, value in (_DEFAULTS | flatten(config)).items() if key != "task"}
    reads = _typed(config["model"], "reads", list)
    unused = {"model.reads", *unread_keys(str(flat["model.backbone"]), reads)}
    return {key: value for key, value in flat.items() if key not in unused}


def _hashable(value: Any) -> Value:
    is_plain = not isinstance(value, list | dict) and (not isinstance(value, float) or math.isfinite(value))
    return value if is_plain else json.dumps(value, sort_keys=True)


def _task_name(config: Mapping[str, Any]) -> str:
    reference = _typed(config, "task", str, required=True)
    return PurePath(reference).stem if resources.is_path(reference) else reference


def _column(record: RunRecord) -> Column:
    metric, mode = _typed(record.selection, "metric", str), _typed(record.selection, "mode", str)
    if record.status == State.COMPLETED and metric is None:
        metric = "accuracy"
    if metric is not None and mode is None:
        mode = "max" if metric == "accuracy" else "min"
    if mode not in (None, "max", "min"):
        raise ValueError(f"its selection mode is {mode!r}")
    configured = (_typed(record.config, "train", dict) or {}).get("select_on", "val")
    return Column(
        task=_typed(record.task, "name", str) or _task_name(record.config),
        selected_on=_typed(record.selection, "split", str) or str(configured),
        version=_typed(record.task, "version", int),
        digest=_typed(record.task, "digest", str),
        fingerprint=_typed(record.data, "fingerprint", str),
        official=_typed(record.data, "official", bool),
        metric=metric,
        mode=mode,
    )


def _scores(record: RunRecord, split: str, metric: str) -> dict[str, Any]:
    scores = record.metrics.get(split)
    if not isinstance(scores, dict) or metric not in scores:
        raise ValueError(f"it is completed but has no metrics.{split}.{metric}")
    if not 0 <= (_number(scores, "accuracy") or 0) <= 1:
        raise ValueError(f"metrics.{split}.accuracy is not from 0 to 1")
    return scores


def _is_at_chance(scores: dict[str, Any], chance: float | None) -> bool:
    """No more than one point, or three standard errors of a guess, above naming the commonest class."""
    accuracy, examples = _number(scores, "accuracy"), _number(scores, "examples") or 0
    if accuracy is None or chance is None or not 0 < chance < 1:
        return False
    standard_error = math.sqrt(chance * (1 - chance) / examples) if examples >= 1 else 0
    return accuracy <= chance + max(0.01, 3 * standard_error)


def _typed(section: Mapping[str, Any], key: str, kind: Any, required: bool = False) -> Any:
    value = section.get(key)
    if not isinstance(value, kind) and (required or value is not None):
        raise ValueError(f"'{key}' cannot be {value!r:.40}")
    return value


def _number(section: Mapping[str, Any], key: str) -> float | None:
    value = _typed(section, key, int | float)
    return value if value is not None and abs(value) < _LARGEST else None
