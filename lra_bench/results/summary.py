"""Sort runs into rows and columns, and choose each cell's hyperparameters on validation."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lra_bench.results.runs import COSTS, Column, Run, Value
from lra_bench.results.statistics import Estimate, estimate
from lra_bench.runs import State

LRA_TASKS = ("listops", "text", "retrieval", "image", "pathfinder", "pathx")


class Row(NamedTuple):
    values: tuple[Value, ...]  # One for each key that the report is by.
    # Runs selected on test have no validation score to choose by, so each setting gets a row.
    unchosen: tuple[tuple[str, Value], ...] = ()


@dataclass
class Group:
    """Runs that differ only in their seed."""

    runs: list[Run]

    @cached_property
    def settings(self) -> dict[str, Value]:
        return dict(sorted(self.runs[0].settings))

    @cached_property
    def scores(self) -> dict[int, float]:
        """The test score of each completed seed."""
        return {run.seed: run.test for run in self.runs if run.test is not None}

    @cached_property
    def test(self) -> Estimate:
        return estimate(list(self.scores.values()))

    @cached_property
    def above_chance(self) -> Estimate:
        return estimate([run.test for run in self.runs if run.test is not None and not run.at_chance])

    @cached_property
    def val(self) -> float | None:
        values = [run.val for run in self.runs if run.val is not None and run.test is not None]
        return statistics.fmean(values) if values else None

    @cached_property
    def cost(self) -> dict[str, float | None]:
        """Medians over the completed runs."""
        costs = [run.cost for run in self.runs if run.test is not None]
        measured = {name: [cost[name] for cost in costs if name in cost] for name in COSTS}
        return {name: statistics.median(values) if values else None for name, values in measured.items()}

    @property
    def at_chance(self) -> int:
        return sum(run.at_chance for run in self.runs)


@dataclass
class Cell:
    row: Row
    column: Column
    candidates: list[Group]  # Best on validation first.

    @property
    def chosen(self) -> Group:
        return self.candidates[0]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.candidates for run in group.runs]

    @cached_property
    def tuned_keys(self) -> list[str]:
        return differing_keys(self.candidates)

    def choice(self, group: Group) -> dict[str, Value]:
        return {key: group.settings.get(key) for key in self.tuned_keys}


@dataclass(frozen=True)
class Average:
    mean: float
    selected_on_test: bool
    runs: list[Run]


@dataclass
class Summary:
    by: tuple[str, ...]
    rows: list[Row]
    columns: list[Column]
    cells: dict[tuple[Row, Column], Cell]

    def cells_in(self, column: Column) -> list[Cell]:
        return [self.cells[row, column] for row in self.rows if (row, column) in self.cells]

    @cached_property
    def lra_averages(self) -> dict[Row, Average]:
        """For rows with a score on all six official tasks. A column selected on validation is preferred."""
        rules: dict[tuple[str, str], list[Column]] = defaultdict(list)
        for column in filter(is_official_accuracy, self.columns):
            rules[column.task, column.selected_on].append(column)
        # Two versions of a task would leave it open which one the average is over.
        usable = [columns[0] for (task, _), columns in rules.items() if task in LRA_TASKS and len(columns) == 1]
        averages = {}
        for row in self.rows:
            cells: dict[str, Cell] = {}
            for column in usable:
                if (cell := self.cells.get((row, column))) and cell.chosen.scores:
                    cells.setdefault(column.task, cell)
            if len(cells) == len(LRA_TASKS):
                averages[row] = Average(
                    statistics.fmean(cell.chosen.test.mean or 0 for cell in cells.values()),
                    any(cell.column.selected_on == "test" for cell in cells.values()),
                    [run for cell in cells.values() for run in cell.chosen.runs],
                )
        return averages


def summarize(runs: Iterable[Run], by: Sequence[str]) -> Summary:
    seeds: dict[tuple[Row, Column], dict[object, list[Run]]] = defaultdict(lambda: defaultdict(list))
    runs = list(runs)
    # A label plays no part in a run's name, so some seeds may have been trained without it.
    labels = {run.settings: label for run in runs if (label := run.config.get("model.label"))}
    for run in runs:
        shown = run.config | {"model.backbone": labels.get(run.settings, run.config["model.backbone"])}
        seeds[Row(tuple(map(shown.get, by))), run.column][run.settings].append(run)
    cells = {}
    for (row, column), grouped in seeds.items():
        cell = Cell(row, column, _ranked(list(map(Group, grouped.values())), column))
        if column.selected_on == "test":
            for group in cell.candidates:
                own_row = Row(row.values, tuple(cell.choice(group).items()))
                cells[own_row, column] = Cell(own_row, column, [group])
        else:
            cells[row, column] = cell
    rows = sorted({row for row, _ in cells}, key=lambda row: (list(map(_order, row.values)), str(row.unchosen)))
    return Summary(tuple(by), rows, sorted({column for _, column in cells}, key=_column_order), cells)


def differing_keys(groups: Sequence[Group]) -> list[str]:
    settings = [group.runs[0].settings for group in groups]
    return sorted({key for key, _ in frozenset.union(*settings) - frozenset.intersection(*settings)})


def count_states(runs: Iterable[Run]) -> dict[str, int]:
    counts = Counter(run.state for run in runs)
    return {state.value: counts[state] for state in State}


def is_official_accuracy(column: Column) -> bool:
    return bool(column.official) and column.metric == "accuracy"


def shortfall(group: Group, column: Column) -> float:
    """A key that sorts the best on validation first."""
    return math.inf if group.val is None else group.val if column.mode == "min" else -group.val


def _ranked(groups: list[Group], column: Column) -> list[Group]:
    return sorted(groups, key=lambda group: (shortfall(group, column), -len(group.scores), str(group.settings)))


def _order(value: Value) -> tuple[bool, float, str]:
    """Numbers by size, then the rest by name."""
    return (False, value, "") if isinstance(value, int | float) else (True, 0, value or "")


def _column_order(column: Column) -> tuple[object, ...]:
    position = LRA_TASKS.index(column.task) if column.task in LRA_TASKS else len(LRA_TASKS)
    return position, column.task, column.selected_on == "test", not column.official, repr(column)
