"""A run as reports see it: checked, flat, and the same whether it has a record or was only planned."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path, PurePath
from statistics import fmean
from typing import Any, NamedTuple, TypeGuard, cast

from lra_bench import resources
from lra_bench.catalog import BACKBONES
from lra_bench.catalog.metrics import Mode, find_metric
from lra_bench.catalog.objectives import OBJECTIVES
from lra_bench.config.settings import flatten
from lra_bench.config.task.loading import load_task
from lra_bench.formatting import counted
from lra_bench.results.analysis.trivial import Evidence, TrivialAnswer
from lra_bench.results.load.configs import (
    NOT_SETTINGS,
    TaskKeys,
    Value,
    argument_key,
    borrowed_settings,
    definition_keys,
    flat_config,
    frozen_arguments,
    hashable,
    required,
    variant_of,
)
from lra_bench.results.load.early_baselines import expected_answer
from lra_bench.runs import RunRecord, State
from lra_bench.runs.record import Environment, Parent
from lra_bench.runs.selection import Scores, SelectionRule
from lra_bench.runs.study import StudyRecord

# Of a pretrained run, steps and seconds are those of all its phases, and the last two give the earlier ones' share.
COSTS = (
    "parameters",
    "steps",
    "examples_per_second",
    "peak_memory_bytes",
    "train_seconds",
    "model_memory_bytes",
    "state_bytes",
    "pretraining_steps",
    "pretraining_seconds",
)
MACHINE_FREE_COSTS = ("parameters", "steps", "pretraining_steps", "state_bytes")
UNNAMED_CPUS = "the unnamed CPUs"
PRETRAINING = "pretraining"  # A key that reports add to every config. The parent's settings stand below it.
FROM_SCRATCH = "none"

_LARGEST = 1e100  # Beyond this a score is as good as infinite, and its square would be.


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
    mode: Mode | None = None
    objective: str = ""  # Of a pretraining, which is not scored on the task's own targets.
    variant: TaskKeys = ()  # Its value of each key that any run of the task has changed.
    is_resplit: bool | None = None  # Then `fingerprint` is that of the pool, as each seed has a cut of its own.

    @property
    def sign(self) -> int:
        """-1 where a lower score is better."""
        return -1 if self.mode == "min" else 1

    @property
    def fields(self) -> dict[str, Value]:
        """For programs, with each key of its variant as a field of its own."""
        return {name: value for name, value in vars(self).items() if name != "variant"} | dict(self.variant)

    @property
    def task_variant(self) -> tuple[str, TaskKeys]:
        return self.task, self.variant

    @property
    def rule(self) -> SelectionRule:
        return SelectionRule(self.metric or "loss", self.mode or "min")

    def could_be(self, other: "Column") -> bool:
        return all(value is None or value == vars(other)[name] for name, value in vars(self).items())


class RunSource(NamedTuple):
    """Something that a run's result depends on, and that can change while its settings stay."""

    key: str  # What a report calls it.
    owner: object = None  # Tells apart the sources with one key, such as two backbones' versions.


class Overlap(NamedTuple):
    """So many examples of a split are also in another."""

    split: str
    other: str
    examples: int
    out_of: int | None


class LengthBand(NamedTuple):
    """The task's score on the test examples of these lengths, both included."""

    shortest: float
    length: float
    score: float | None


@dataclass(frozen=True)
class Trial:
    """A setting's part in the search of one cell of a tuned study."""

    search: object  # Equal for the candidates of one search.
    keys: frozenset[str]  # Those that it tunes.
    is_decided: bool  # With a winner, or with none.
    has_won: bool
    edges: dict[str, str]  # The keys at whose lowest or highest it lies.


@dataclass(frozen=True)
class Run:
    """What it learns from the runs beside it, as in `finding.load`, makes a new one."""

    name: str
    state: State
    config: dict[str, Value]  # Dotted keys, without `task`.
    column: Column
    folder: Path | None = None
    val: float | None = None
    test: float | None = None  # Of a completed run only.
    metrics: dict[str, float | None] = field(default_factory=dict)  # Every score, named as in "test/loss".
    trivial: TrivialAnswer | None = None
    evidence: Evidence = field(default_factory=Evidence)
    cost: dict[str, float] = field(default_factory=dict)
    device: str | None = None
    cite: dict[str, str] = field(default_factory=dict)  # As its record has it.
    is_variant: bool = False  # Whether its settings change any key of its task's file.
    reused_from: str = ""  # The study that it was copied from.
    machine: str = ""  # Timings can be compared only if this is equal.
    by_length: tuple[LengthBand, ...] = ()
    train_lengths: tuple[int, ...] = ()  # The shortest and the longest, if its record has them.
    sources: dict[RunSource, Value] = field(default_factory=dict)  # The version of each.
    aliases: dict[Value, Value] = field(default_factory=dict)  # Its code's digests, by those that 0.1 gave the files.
    layer_defaults: dict[str, Value] = field(default_factory=dict)  # Of a user's layer, by dotted key.
    versions: tuple[tuple[str, Value], ...] = ()  # Those of which other runs in the report have another.
    overlaps: tuple[Overlap, ...] = ()
    borrowed: str = ""  # Whose settings it took, if they pass for published and are not its backbone's own.
    unstated: frozenset[str] = frozenset()  # The layer's arguments that its record is too old to spell out.
    notes: tuple[str, ...] = ()
    error: str | None = None
    description: str = ""  # Of its task.
    parent: "Run | None" = None  # As far as the run's own record tells of it.
    studies: tuple[StudyRecord, ...] = ()
    trial: Trial | None = None
    definition: dict[str, Any] | None = None  # Of its task, if it has recorded one.

    @property
    def task_keys(self) -> dict[str, Value]:
        """Every key of its task, named as a setting. Empty without a `definition`."""
        return definition_keys(json.dumps(self.definition)) if self.definition else {}

    @property
    def seed(self) -> int:
        return cast(int, self.config["seed"])

    @cached_property
    def settings(self) -> frozenset[tuple[str, Value]]:
        """What it shares with its other seeds."""
        # A count of parameters fixes the width, which is only a guess until the run starts.
        counts = [key for key, value in self.config.items() if key.endswith("model.parameters") and value]
        left_out = NOT_SETTINGS | {key.removesuffix("parameters") + "d_model" for key in counts}
        return frozenset(item for item in self.config.items() if item[0] not in left_out)

    @property
    def origins(self) -> frozenset[str]:
        """The studies in which its phases were trained. Its own is the empty name."""
        earlier = self.parent.origins if self.parent and not self.reused_from else ()
        return frozenset({self.reused_from, *earlier})

    @property
    def is_timed(self) -> bool:
        return any(name not in MACHINE_FREE_COSTS for name in self.cost)

    def without_timings(self) -> "Run":
        """With only the costs that every machine would give."""
        return replace(self, cost={name: value for name, value in self.cost.items() if name in MACHINE_FREE_COSTS})

    @cached_property
    def at_chance(self) -> bool:
        if self.test is None or self.trivial is None:
            return False
        return self.trivial.matches(self.test, str(self.column.metric), self.column.mode, self.evidence)

    @property
    def val_scores(self) -> Scores:
        return {name.removeprefix("val/"): score for name, score in self.metrics.items() if name.startswith("val/")}


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < _LARGEST


def short_digest(digest: object) -> str:
    return str(digest)[:12]


def fullest_answer(runs: Iterable[Run]) -> TrivialAnswer | None:
    """Of the runs of one column. Re-splits each have their own, and get the mean over their seeds."""
    having = [(run, run.trivial) for run in runs if run.trivial]
    answers = (answer for _, answer in having)
    fullest = max(answers, key=lambda answer: (not answer.is_stand_in, len(answer.scores)), default=None)
    cuts = {run.seed: answer.scores for run, answer in having if run.column.is_resplit and run.test is not None}
    if not (fullest and cuts):
        return fullest
    shared = [name for name in fullest.scores if all(name in scores for scores in cuts.values())]
    return replace(fullest, scores={name: fmean(scores[name] for scores in cuts.values()) for name in shared})


def planned_run(name: str, state: State, config: Mapping[str, Any]) -> Run:
    """All that a config tells. Raises ValueError, with the cause, if it makes no sense."""
    flat, task = flat_config(config) | {PRETRAINING: FROM_SCRATCH}, required(config, "task", str)
    required(flat, "seed", int)
    task = PurePath(task).stem if resources.is_path(task) else task
    column = Column(task, str(flat["train.select_on"]), objective=_objective(flat), variant=variant_of(config))
    sources = {
        RunSource("model.version", flat["model.backbone"]): flat["model.version"],
        RunSource("train.objective_version", (task, column.objective)): flat["train.objective_version"],
    }
    return Run(name, state, flat, column, sources=sources, is_variant=bool(column.variant))


def recorded_run(record: RunRecord, folder: Path) -> Run:
    """As `planned_run`, with all that the record adds."""
    planned = planned_run(record.name, record.status, record.config)
    run = replace(
        planned,
        column=_column(record, planned.column),
        folder=folder,
        trivial=expected_answer(record) or _trivial_answer(record),
        cost=_cost(record.cost),
        cite=record.cite or _bundled_papers(record.config["task"], str(planned.config["model.backbone"])),
        reused_from=record.reused_from,
        device=record.environment.get("device"),
        machine=_machine(record.environment, folder),
        train_lengths=tuple(record.data.get("train_lengths", ())),
        sources=_code(record.code) | planned.sources,
        aliases={short_digest(old): short_digest(record.code.get(path)) for path, old in record.code_files.items()},
        layer_defaults={argument_key(name): hashable(value) for name, value in record.layer_defaults.items()},
        overlaps=tuple(_overlaps(record)),
        borrowed=record.borrowed or borrowed_settings(planned.config),
        unstated=frozenset(frozen_arguments(planned.config["model.backbone"]).keys() - flatten(record.config).keys()),
        notes=tuple(record.notes),
        error=record.error,
        description=record.task.get("description") or _bundled_prose(record.config["task"], "description"),
        parent=_parent(record.parent),
        definition=required(record.config, "definition", dict | None),
    )
    if record.status == State.PAUSED:
        return replace(run, val=_finite(record.metrics.get("val", {})).get(run.column.rule.metric))
    return _with_scores(run, record) if record.status == State.COMPLETED else run


def _with_scores(run: Run, record: RunRecord) -> Run:
    metric = run.column.rule.metric
    metrics: dict[str, float | None] = {}
    for split in ("val", "test"):
        if metric not in (scores := record.metrics.get(split, {})):
            raise ValueError(f"it is completed but has no metrics.{split}.{metric}")
        finite = _finite(scores)
        for name, score in finite.items():
            if find_metric(name).is_percent and not 0 <= score <= 1:
                raise ValueError(f"metrics.{split}.{name} is not from 0 to 1")
        metrics |= {f"{split}/{name}": finite.get(name) for name in scores}
    if metrics[f"test/{metric}"] is None and metric not in record.undefined.get("test", {}):
        run = replace(run, state=State.DIVERGED, error=f"Its test {metric} is not finite.")
    is_one_each = record.objective in OBJECTIVES and OBJECTIVES[record.objective].answers_once
    examples = metrics.get("test/examples") or 0
    answers = examples if is_one_each else (run.trivial.answers if run.trivial else 0) or examples
    evidence = Evidence(answers, is_one_each, _finite(record.data).get("chance"))
    if evidence.best_guess == 1:
        run = replace(run, notes=(*run.notes, "The test split holds one class only, so its accuracy says nothing."))
    val, test, bands = (
        metrics[f"val/{metric}"],
        metrics[f"test/{metric}"],
        tuple(_length_bands(record.by_length, metric)),
    )
    return replace(run, val=val, test=test, metrics=metrics, evidence=evidence, by_length=bands)


def _length_bands(bands: Iterable[Mapping[str, object]], metric: str) -> Iterator[LengthBand]:
    for band in map(_finite, bands):
        if "length" not in band:
            raise ValueError("a band of by_length has no length")
        yield LengthBand(band.get("shortest", band["length"]), band["length"], band.get(metric))


def _machine(environment: Environment, folder: Path) -> str:
    """Records that do not name their CPU are at least kept apart by their folder."""
    name, ranks = environment.get("device", "cpu"), environment.get("ranks", 1)
    if name == "cpu":
        name = environment.get("processor") or f"{UNNAMED_CPUS} of {folder.resolve().parent.name}"
        name += f", {counted(environment['threads'], 'thread')}" if "threads" in environment else ""
    return f"{ranks} × {name}" if ranks > 1 else name


@cache
def _bundled_prose(task: str, key: str) -> str:
    """An earlier release recorded none, but a bundled task of that name has it."""
    bundled = {path.stem: path for path in resources.bundled_folder("task").glob("*.yaml")}
    return getattr(load_task(str(bundled[task])), key) if task in bundled else ""


def _bundled_papers(task: str, backbone: str) -> dict[str, str]:
    return {backbone: BACKBONES[backbone].cite if backbone in BACKBONES else "", task: _bundled_prose(task, "cite")}


def _trivial_answer(record: RunRecord) -> TrivialAnswer | None:
    baseline, metric = record.baseline, record.rule.metric if record.rule else "loss"
    if not (scores := _finite(baseline.get("test", {}))):
        return None
    name = baseline.get("name") or "the record's baseline"
    bands = _length_bands(baseline.get("by_length", []), metric)
    by_length = {band.length: band.score for band in bands if band.score is not None}
    return TrivialAnswer(
        name, scores, baseline.get("is_fitted_to_test", False), _finite(baseline).get("answers", 0), by_length
    )


def _overlaps(record: RunRecord) -> Iterator[Overlap]:
    for shared in record.data.get("overlap", []):
        size = _finite(record.metrics.get(shared["split"], {})).get("examples")
        if examples := _finite(shared).get("examples"):
            yield Overlap(shared["split"], shared["with"], round(examples), round(size) if size else None)


def _code(digests: Mapping[str, str]) -> dict[RunSource, Value]:
    return {RunSource(f"code.{path}"): short_digest(digest) for path, digest in digests.items()}


def _cost(section: Mapping[str, object]) -> dict[str, float]:
    return _finite({name: section.get(name) for name in COSTS})


def _parent(section: Parent) -> Run | None:
    if not section:
        return None
    parent = planned_run(required(section, "name", str), State.COMPLETED, required(section, "config", dict))
    sources = parent.sources | _code(section.get("code", {}))
    if fingerprint := section.get("pool") or section.get("fingerprint"):
        sources[RunSource("data", parent.column.task_variant)] = short_digest(fingerprint)
    return replace(
        parent,
        cost=_cost(section.get("cost", {})),
        reused_from=section.get("reused_from", ""),
        sources=sources,
        parent=_parent(section.get("parent", {})),
    )


def _objective(config: Mapping[str, Value]) -> str:
    """Hiding more makes another problem, whose loss cannot be set against the first."""
    objective, rate = config.get("train.objective"), config.get("train.mask_rate")
    if objective and is_number(rate):
        return f"{100 * rate:g}% {objective}"
    return str(objective or "")


def _column(record: RunRecord, planned: Column) -> Column:
    metric, mode = record.rule or (None, None)
    return Column(
        task=record.task.get("name") or planned.task,
        selected_on=record.selection.get("split") or planned.selected_on,
        version=record.task.get("version"),
        digest=record.task.get("digest"),
        fingerprint=record.data.get("pool") or record.data.get("fingerprint"),
        official=record.data.get("official"),
        metric=metric,
        mode=mode,
        objective=planned.objective,
        variant=planned.variant,
        is_resplit="pool" in record.data if record.data else None,
    )


def _finite(section: Mapping[str, object]) -> dict[str, float]:
    return {name: value for name, value in section.items() if is_number(value)}
