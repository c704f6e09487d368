"""Compare each row with a baseline: seed by seed on each task, then across tasks."""

import contextlib
import statistics
from collections import defaultdict
from dataclasses import dataclass

from lra_bench.catalog import STATE_SPACE_KEYS
from lra_bench.errors import UserError
from lra_bench.results.runs import Run, Value
from lra_bench.results.statistics import (
    Estimate,
    estimate,
    holm,
    p_value,
    probability_of_improvement,
    stratified_bootstrap,
)
from lra_bench.results.summary import Cell, Row, Summary, differing_keys
from lra_bench.results.words import setting

_LEVEL = 0.05
_SEEDS_TO_FIND = 3  # With fewer, no difference is believed.
_SEEDS_TO_DOUBT = 5  # With fewer, finding none says little.
_DEGREES_TO_BOOTSTRAP = 8  # With fewer, its intervals are too narrow.


@dataclass
class Comparison:
    cell: Cell
    baseline: Cell
    p_holm: float | None = None

    def __post_init__(self) -> None:
        ours, theirs = self.cell.chosen.scores, self.baseline.chosen.scores
        self.differences = [score - theirs[seed] for seed, score in ours.items() if seed in theirs]
        self.unpaired_seeds = sorted(ours.keys() ^ theirs.keys())
        self.difference = estimate(self.differences)
        self.p = p_value(self.difference)
        self.sign = -1 if self.cell.column.mode == "min" else 1

    @property
    def verdict(self) -> str:
        is_significant = self.p_holm is not None and self.p_holm < _LEVEL
        if is_significant and self.difference.n >= _SEEDS_TO_FIND:
            return "better" if self.sign * sum(self.differences) > 0 else "worse"
        return "too few seeds" if self.difference.n < _SEEDS_TO_DOUBT else "no clear difference"

    @property
    def probability_of_improvement(self) -> float | None:
        arms = [[self.sign * score for score in cell.chosen.scores.values()] for cell in (self.cell, self.baseline)]
        return probability_of_improvement(*arms) if all(arms) else None

    @property
    def differing_settings(self) -> dict[str, tuple[Value, Value]]:
        """The row's value and the baseline's. A layer with no state space has none of its settings to differ in."""
        ours, theirs = self.cell.chosen.settings, self.baseline.chosen.settings
        unshared = {f"model.{key}" for key in STATE_SPACE_KEYS} & (ours.keys() ^ theirs.keys())
        keys = differing_keys([self.cell.chosen, self.baseline.chosen])
        return {key: (ours.get(key), theirs.get(key)) for key in keys if key not in unshared}


@dataclass
class AcrossTasks:
    row: Row
    baseline: Row
    comparisons: list[Comparison]
    unpaired: list[Comparison]  # Of the tasks on which no seed completed in both rows.

    def __post_init__(self) -> None:
        self.probability_of_improvement = statistics.fmean(
            each.probability_of_improvement or 0 for each in self.comparisons
        )
        # Only accuracies share a scale.
        if all(each.cell.column.metric == "accuracy" for each in self.comparisons):
            self.difference = stratified_bootstrap([each.differences for each in self.comparisons])
        else:
            self.difference = Estimate(min(each.difference.n for each in self.comparisons))

    @property
    def runs(self) -> list[Run]:
        return [run for each in self.comparisons + self.unpaired for run in each.cell.chosen.runs]

    @property
    def baseline_runs(self) -> list[Run]:
        return [run for each in self.comparisons + self.unpaired for run in each.baseline.chosen.runs]

    @property
    def has_too_few_seeds(self) -> bool:
        degrees_of_freedom = sum(each.difference.n - 1 for each in self.comparisons)
        return self.difference.n < _SEEDS_TO_FIND or degrees_of_freedom < _DEGREES_TO_BOOTSTRAP


@dataclass
class Comparisons:
    baseline: str  # As KEY=VALUE.
    on_tasks: list[Comparison]
    across_tasks: list[AcrossTasks]
    unmatched: list[Cell]  # With no baseline in their column.


def compare(summary: Summary, key: str, text: str) -> Comparisons:
    """`key` is one of those that the summary is by."""
    position = summary.by.index(key)
    baselines = {row for row in summary.rows if _is_written_as(row.values[position], text)}
    # A labelled row also answers to its import path.
    baselines = baselines or {cell.row for cell in summary.cells.values() if cell.chosen.settings.get(key) == text}
    if not baselines:
        present = ", ".join(dict.fromkeys(setting(row.values[position]) for row in summary.rows))
        raise UserError(f"No run has {key}={text}, so it cannot be the baseline. The runs have: {present}.")
    on_tasks, unmatched = [], []
    for column in summary.columns:
        cells = summary.cells_in(column)
        partners = {_rest(cell.row, position): cell for cell in cells if cell.row in baselines}
        sole = next(iter(partners.values())) if len(partners) == 1 else None
        for cell in (cell for cell in cells if cell.row not in baselines):
            if partner := partners.get(_rest(cell.row, position), sole):
                on_tasks.append(Comparison(cell, partner))
            else:
                unmatched.append(cell)
    tested = [each for each in on_tasks if each.p is not None]
    for each, adjusted in zip(tested, holm([each.p or 0 for each in tested]), strict=True):
        each.p_holm = adjusted
    return Comparisons(f"{key}={text}", on_tasks, _across_tasks(on_tasks), unmatched)


def _across_tasks(comparisons: list[Comparison]) -> list[AcrossTasks]:
    """A task counts once, in its first column with a pair. Other metrics join in only if accuracies are too few."""
    tasks: dict[tuple[Row, Row], dict[str, Comparison]] = defaultdict(dict)
    for each in comparisons:
        found = tasks[each.cell.row, each.baseline.row]
        if not found.setdefault(each.cell.column.task, each).differences and each.differences:
            found[each.cell.column.task] = each
    across = []
    for rows, found in tasks.items():
        paired = [each for each in found.values() if each.differences]
        unpaired = [each for each in found.values() if not each.differences]
        accuracies = [each for each in paired if each.cell.column.metric == "accuracy"]
        if len(paired) > 1:
            across.append(AcrossTasks(*rows, accuracies if len(accuracies) > 1 else paired, unpaired))
    return across


def _rest(row: Row, position: int) -> Row:
    return Row(row.values[:position] + row.values[position + 1 :], row.unchosen)


def _is_written_as(value: Value, text: str) -> bool:
    with contextlib.suppress(ValueError):
        if value == float(text):
            return True
    return value == text if isinstance(value, str) else setting(value) == text.lower()
