"""Sort runs into rows and columns, and choose each cell's hyperparameters on validation."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lra_bench.results import tuning
from lra_bench.results.groups import Group, differing_keys
from lra_bench.results.runs import FROM_SCRATCH, PRETRAINING, Column, Run, Value
from lra_bench.results.trivial import TrivialAnswer

LRA_TASKS = ("listops", "text", "retrieval", "image", "pathfinder", "pathx")

Point = tuple[Value, ...]


class Row(NamedTuple):
    values: tuple[Value, ...]  # One for each key that the report is by.
    # The settings that keep it apart from other runs with those values, as nothing may be chosen over them.
    apart: tuple[tuple[str, Value], ...] = ()


@dataclass
class Cell:
    row: Row
    column: Column
    ranking: list[tuning.Candidate]  # Best on validation first.
    point: Point = ()  # Where it lies along the axes of a figure.

    @property
    def chosen(self) -> Group:
        return self.ranking[0].group

    @cached_property
    def candidates(self) -> list[Group]:
        return [each.group for each in self.ranking]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.candidates for run in group.runs]

    @cached_property
    def tuned_keys(self) -> list[str]:
        return differing_keys(self.candidates)

    @cached_property
    def edges(self) -> dict[str, str]:
        return tuning.edges(self.chosen, self.candidates)

    def choice(self, group: Group) -> dict[str, Value]:
        return {key: group.settings.get(key) for key in self.tuned_keys}


@dataclass(frozen=True)
class Average:
    mean: float
    selected_on_test: bool
    runs: list[Run]
    scores: dict[int, float]  # The average of each seed that completed on all six.


@dataclass
class Summary:
    by: tuple[str, ...]
    rows: list[Row]
    columns: list[Column]
    cells: dict[tuple[Row, Column], Cell]

    def cells_in(self, column: Column) -> list[Cell]:
        return [self.cells[row, column] for row in self.rows if (row, column) in self.cells]

    def trivial_answer(self, column: Column) -> TrivialAnswer | None:
        """The fullest that any run recorded: a released record knows only its accuracy."""
        answers = (run.trivial for cell in self.cells_in(column) for run in cell.runs if run.trivial)
        return max(answers, key=lambda answer: len(answer.scores), default=None)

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
                scores = [cell.chosen.scores for cell in cells.values()]
                seeds = set.intersection(*map(set, scores))
                averages[row] = Average(
                    statistics.fmean(cell.chosen.test.mean or 0 for cell in cells.values()),
                    any(cell.column.selected_on == "test" for cell in cells.values()),
                    [run for cell in cells.values() for run in cell.chosen.runs],
                    {seed: statistics.fmean(task[seed] for task in scores) for seed in seeds},
                )
        return averages


def summarize(runs: Sequence[Run], by: Sequence[str]) -> Summary:
    cells = {(cell.row, cell.column): cell for cell in sort_into_cells(runs, by)}
    columns = sorted({column for _, column in cells}, key=_column_order)
    return Summary(tuple(by), in_order(row for row, _ in cells), columns, cells)


def sort_into_cells(runs: Sequence[Run], by: Sequence[str], along: Sequence[str] = ()) -> Iterator[Cell]:
    """A cell for each row and column, and for each point that the keys `along` take there."""
    for (row, column), points in _seeds_together(runs, by, along).items():
        # The same keys at every point, so that a row's line runs through them all.
        keys = sorted({key for groups in points.values() for key in tuning.keys_kept_apart(groups, column)})
        for point, groups in points.items():
            rivals = defaultdict(list)
            for group in groups:
                rivals[tuple((key, group.settings.get(key)) for key in keys)].append(group)
            for apart, candidates in rivals.items():
                yield Cell(Row(row.values, row.apart + apart), column, tuning.ranked(candidates, column), point)


def in_order(rows: Iterable[Row]) -> list[Row]:
    def position(row: Row) -> tuple[object, ...]:
        return list(map(value_order, row.values)), [(key, value_order(value)) for key, value in row.apart]

    return sorted(set(rows), key=position)


def value_order(value: Value) -> tuple[bool, float, str]:
    """Numbers by size, then the rest by name."""
    return (False, value, "") if isinstance(value, int | float) else (True, 0, value or "")


def is_official_accuracy(column: Column) -> bool:
    return bool(column.official) and column.metric == "accuracy" and not column.objective


def _seeds_together(
    runs: Sequence[Run], by: Sequence[str], along: Sequence[str]
) -> dict[tuple[Row, Column], dict[Point, list[Group]]]:
    # A label plays no part in a run's name, so some seeds may have been trained without it.
    labels = {run.settings: label for run in runs if (label := run.config.get("model.label"))}
    seeds = defaultdict(list)
    for run in runs:
        shown = run.config | {"model.backbone": labels.get(run.settings, run.config["model.backbone"])}
        is_unsaid = shown[PRETRAINING] != FROM_SCRATCH and PRETRAINING not in (*by, *along)
        row = Row(tuple(map(shown.get, by)), ((PRETRAINING, shown[PRETRAINING]),) if is_unsaid else ())
        seeds[row, run.column, tuple(map(shown.get, along)), run.settings].append(run)
    found: dict[tuple[Row, Column], dict[Point, list[Group]]] = defaultdict(lambda: defaultdict(list))
    for (row, column, point, _), together in seeds.items():
        found[row, column][point].append(Group(together))
    return found


def _column_order(column: Column) -> tuple[object, ...]:
    position = LRA_TASKS.index(column.task) if column.task in LRA_TASKS else len(LRA_TASKS)
    flaws = column.selected_on == "test", not column.official
    return column.objective, position, column.task, flaws, repr(column)
