"""A report as tables of text, which each format for people only has to escape and lay out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lra_bench.results import remarks, words
from lra_bench.results.comparison import Comparisons
from lra_bench.results.published import CHANCE, SELECTED_ON_TEST, Published
from lra_bench.results.report import Report
from lra_bench.results.runs import Column
from lra_bench.results.summary import Average, Cell, Group, Row, Summary

_ON_TEST = "†"
_ON_TEST_LEGEND = f"{_ON_TEST} Includes a score selected on test."


class Field(NamedTuple):
    text: str
    order: float | None = None  # What the page sorts by.


@dataclass
class ReportTable:
    """The first column names the rows. Only a heading may hold line breaks."""

    title: str
    headings: list[str]
    rows: list[list[Field]]
    notes: list[str] = field(default_factory=list)
    published: list[list[Field]] = field(default_factory=list)
    column: Column | None = None  # Set on the table of one task's scores.


def tables(report: Report) -> Iterator[ReportTable]:
    summary = report.summary
    has_overview = len(summary.columns) > 1
    if has_overview:
        yield _overview(report)
    for column in summary.columns:
        yield _task_table(summary, column, [] if has_overview else report.published)
    if report.comparisons:
        for column in summary.columns:
            if table := _comparison_table(summary, report.comparisons, column):
                yield table
        if report.comparisons.across_tasks:
            yield _across_tasks_table(summary, report.comparisons)


def _overview(report: Report) -> ReportTable:
    summary, averages = report.summary, report.summary.lra_averages
    columns = summary.columns

    def measured(row: Row) -> list[Field]:
        entries = [_name(row, summary), *(_brief(summary.cells.get((row, column))) for column in columns)]
        return entries + [_average(averages.get(row))] * bool(averages)

    def published(figures: Published) -> list[Field]:
        entries = [Field(figures.model), *(_published_score(figures, column) for column in columns)]
        return entries + [_accuracy(figures.average, on_test=True)] * bool(averages)

    headings = ["\n".join(words.column_lines(column, columns)) for column in columns]
    table = ReportTable(
        "Test scores: mean ± deviation (seeds), accuracy in %",
        [words.row_heading(summary.by), *headings, *["LRA average"] * bool(averages)],
        list(map(measured, summary.rows)),
        published=list(map(published, report.published)),
    )
    chosen = [cell.chosen for cell in summary.cells.values()]
    legends = {
        "(k/n) Only k of the n runs completed.": any(len(group.scores) < len(group.runs) for group in chosen),
        "! Includes runs stuck at chance.": any(group.at_chance for group in chosen),
        "Some settings were chosen on validation; each task's table says which.": any(
            cell.tuned_keys for cell in summary.cells.values()
        ),
    }
    table.notes = [legend for legend, applies in legends.items() if applies] + _sources(table, report.published)
    return table


def _task_table(summary: Summary, column: Column, published: list[Published]) -> ReportTable:
    cells = summary.cells_in(column)
    headings = ["accuracy %" if column.metric == "accuracy" else words.plain(column.metric or "score")]
    headings += ["95% interval", "n", "params", "steps", "ex/s", "memory", "time"]
    table = ReportTable(
        words.column_name(column, summary.columns),
        [words.row_heading(summary.by), *headings],
        [[_name(cell.row, summary), *_details(cell.chosen, column)] for cell in cells],
        published=[
            [Field(figures.model), _published_score(figures, column), *[Field("")] * (len(headings) - 1)]
            for figures in published
        ],
        column=column,
    )
    table.notes = [*remarks.on_task(cells, summary.by), *_sources(table, published)]
    return table


def _comparison_table(summary: Summary, comparisons: Comparisons, column: Column) -> ReportTable | None:
    found = [each for each in comparisons.on_tasks if each.cell.column == column]
    unmatched = [words.row_name(cell.row, summary.by) for cell in comparisons.unmatched if cell.column == column]
    if not found and not unmatched:
        return None
    rows = [
        [
            _name(each.cell.row, summary),
            Field(words.score(each.difference.mean, column.metric, "+"), each.difference.mean),
            Field(words.interval(each.difference, column.metric, "+"), each.difference.low),
            Field(str(each.difference.n), each.difference.n),
            Field(words.ABSENT if each.p_holm is None else f"{each.p_holm:.2g}", each.p_holm),
            Field(each.verdict),
        ]
        for each in found
    ]
    notes = [remarks.on_comparison(each, summary.by) for each in found]
    if unmatched:
        notes.append(f"No matching baseline for {words.some(unmatched, 10, ', ')}.")
    task = words.column_name(column, summary.columns)
    return ReportTable(
        f"{task}: against {words.plain(comparisons.baseline)}, paired by seed",
        [words.row_heading(summary.by), "difference", "95% interval", "pairs", "p (Holm)", "verdict"],
        rows,
        notes,
    )


def _across_tasks_table(summary: Summary, comparisons: Comparisons) -> ReportTable:
    rows, notes = [], []
    for each in comparisons.across_tasks:
        used = len(each.comparisons)
        rows.append(
            [
                _name(each.row, summary),
                Field(_share(used, used + len(each.unpaired)), used),
                Field(words.score(each.difference.mean, "accuracy", "+"), each.difference.mean),
                Field(words.interval(each.difference, "accuracy", "+"), each.difference.low),
                Field(f"{each.probability_of_improvement:.2f}", each.probability_of_improvement),
            ]
        )
        notes.append(remarks.on_across_tasks(each, summary))
    return ReportTable(
        f"Across tasks: against {words.plain(comparisons.baseline)}, by a stratified bootstrap",
        [words.row_heading(summary.by), "tasks", "difference", "95% interval", "P(improvement)"],
        rows,
        notes,
    )


def _name(row: Row, summary: Summary) -> Field:
    first = row.values[0]
    return Field(words.row_name(row, summary.by), first if isinstance(first, float) else None)


def _share(part: int, whole: int) -> str:
    return str(part) if part == whole else f"{part}/{whole}"


def _seeds(group: Group) -> str:
    return _share(len(group.scores), len(group.runs))


def _average(average: Average | None) -> Field:
    if average is None:
        return Field("")
    completed, planned = sum(run.test is not None for run in average.runs), len(average.runs)
    marks = "!" * any(run.at_chance for run in average.runs) + f" ({completed}/{planned})" * (completed < planned)
    return Field(_accuracy(average.mean, average.selected_on_test).text + marks, average.mean)


def _mean(group: Group, column: Column) -> str:
    return words.mean_and_deviation(group.test, column.metric) + "!" * bool(group.at_chance)


def _brief(cell: Cell | None) -> Field:
    if cell is None:
        return Field("")
    return Field(f"{_mean(cell.chosen, cell.column)} ({_seeds(cell.chosen)})", cell.chosen.test.mean)


def _details(group: Group, column: Column) -> list[Field]:
    cost = group.cost
    return [
        Field(_mean(group, column), group.test.mean),
        Field(words.interval(group.test, column.metric), group.test.low),
        Field(_seeds(group), group.test.n),
        *(Field(words.quantity(cost[name]), cost[name]) for name in ("parameters", "steps", "examples_per_second")),
        Field(words.quantity(cost["peak_memory_bytes"], "B"), cost["peak_memory_bytes"]),
        Field(words.duration(cost["train_seconds"]), cost["train_seconds"]),
    ]


def _accuracy(value: float | None, on_test: bool) -> Field:
    return Field("") if value is None else Field(words.score(value, "accuracy") + _ON_TEST * on_test, value)


def _published_score(figures: Published, column: Column) -> Field:
    score = figures.score_in(column)
    return Field("chance", score) if score == CHANCE else _accuracy(score, column.task == SELECTED_ON_TEST)


def _sources(table: ReportTable, published: list[Published]) -> list[str]:
    models: dict[str, list[str]] = {}
    for figures in published:
        models.setdefault(figures.source, []).append(figures.model)
    has_mark = any(_ON_TEST in entry.text for row in table.rows + table.published for entry in row[1:])
    sources = [f"Published, not measured here: {', '.join(names)} ({source})." for source, names in models.items()]
    return [_ON_TEST_LEGEND] * has_mark + sources
