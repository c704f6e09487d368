"""The tables of a report: the overview, each task's scores and other metrics, and the comparisons."""

import statistics
from collections.abc import Iterator
from string import ascii_lowercase
from typing import Literal

from lra_bench.catalog.metrics import find_metric
from lra_bench.formatting import counted, duration, quantity
from lra_bench.grouping import group_by
from lra_bench.results import formatting, remarks
from lra_bench.results.analysis.averages import LRA_AVERAGE, Average
from lra_bench.results.analysis.comparison import Comparison, Comparisons
from lra_bench.results.analysis.groups import Group
from lra_bench.results.analysis.leaderboard import Leaderboard, rank
from lra_bench.results.analysis.published import AVERAGE, CHANCE, Figure, Published
from lra_bench.results.analysis.statistics import Estimate
from lra_bench.results.analysis.summary import Cell, Row
from lra_bench.results.load.runs import Column
from lra_bench.results.report import Report
from lra_bench.results.tables import layout
from lra_bench.results.tables.layout import Field, Mark, ReportTable

Form = Literal["full", "brief", "paper", "page"]

_MOST_TUNED_COLUMNS = 3
_TRIVIAL = "trivial answer"


def tables(report: Report, form: Form = "full") -> Iterator[ReportTable]:
    """The brief form has no timings, and fits 80 columns. A paper's overview gives the usual count of seeds once.

    So does the page's, which also has room for each row's p against the best.
    """
    columns, is_brief = report.summary.columns, form == "brief"
    # A pretraining is no task of the study.
    tasks = [column for column in columns if not column.objective]
    has_overview = len(tasks) > 1
    if has_overview:
        yield _overview(report, tasks, _usual_seeds(report) if form in ("paper", "page") else None)
    for column in columns:
        yield _task_table(report, column, [] if has_overview or column.objective else report.published, form)
        if not is_brief and (table := _metrics_table(report, column)):
            yield table
        if report.comparisons and (table := _comparison_table(report, report.comparisons, column)):
            yield table
    if report.comparisons and report.comparisons.across_tasks:
        yield _across_tasks_table(report, report.comparisons)


def _overview(report: Report, columns: list[Column], unsaid_seeds: int | None) -> ReportTable:
    summary, names, averages = report.summary, report.names, report.averages
    boards = [rank(average.rows, average.sign) for average in averages]
    marks = _caveat_marks(report.published)
    cells = [cell for column in columns for cell in summary.cells_in(column)]
    are_all_tuned = all(cell.has_winner for cell in cells)

    def score(cell: Cell | None) -> Field:
        if cell is None:
            return Field("")
        shown = _with_tuning(_score(cell, report.leaderboards[cell.column]), cell, are_all_tuned)
        seeds = _seeds(cell.chosen)
        return shown if seeds.text == str(unsaid_seeds) else _followed_by(shown, seeds)

    def measured(row: Row) -> list[Field]:
        entries = [score(summary.cells.get((row, column))) for column in columns]
        for average, board in zip(averages, boards, strict=True):
            entries.append(_average(average.rows.get(row), average.metric)._replace(standing=board.standing(row)))
        return [_name(report, row), *entries]

    def published(row: Published) -> list[Field]:
        figures = [row.figure_in(column) for column in columns]
        figures += [row.figures.get(AVERAGE) if each.name == LRA_AVERAGE else None for each in averages]
        return [Field(row.model), *(_published_figure(figure, marks) for figure in figures)]

    headings = ["\n".join(names.column_lines(column)) for column in columns]
    headings += [average.name for average in averages]
    metrics = dict.fromkeys(column.metric for column in columns)
    units = "".join(f", {metric} in {unit}" for metric in metrics if (unit := find_metric(metric).unit))
    seeds = "(seeds)" if unsaid_seeds is None else f"over {counted(unsaid_seeds, 'seed')} (or as in brackets)"
    key = ["Every row was tuned on validation."] if are_all_tuned else []
    key += [remarks.on_average(each, columns, names) for each in averages if each.name != LRA_AVERAGE]
    if uneven := [each for each in columns if remarks.mismatches([cell.chosen for cell in summary.cells_in(each)])]:
        where = formatting.some(list(map(names.column, uneven)), 10)
        key.append(f"Rows differ in size, steps or direction on {where}.")
    return ReportTable(
        f"Test scores: mean ± deviation {seeds}{units}",
        [names.row_heading, *headings],
        [measured(row) for row in summary.rows if any((row, column) in summary.cells for column in columns)],
        "overview",
        published=list(map(published, report.published)),
        key=[
            *key,
            *remarks.on_versions(cells),
            *remarks.on_borrowing(cells, names),
            *remarks.on_reuse(cells, names),
            *_sources(report.published),
        ],
    )


def _task_table(report: Report, column: Column, published: list[Published], form: Form) -> ReportTable:
    cells, names, is_brief = report.summary.cells_in(column), report.names, form == "brief"
    keys = list(dict.fromkeys(key for cell in cells if cell.has_winner for key in cell.tuned_keys))
    keys = keys if len(keys) <= _MOST_TUNED_COLUMNS else []
    means = [_score(cell, report.leaderboards[column]) for cell in cells]
    scores = {report.names.metric(column.metric, " {}"): means if keys else list(map(_with_tuning, means, cells))}
    tests = [cell.chosen.test for cell in cells]
    if not is_brief and any(test.low is not None for test in tests):
        scores["95% interval"] = [Field(formatting.interval(test, column.metric), test.low) for test in tests]
    scores["n"] = [_seeds(cell.chosen) for cell in cells]
    if form == "page" and (p_values := report.leaderboards[column].p_values):
        found = [p_values.get(cell.row) for cell in cells]
        scores["p against\nthe best"] = [Field("" if p is None else formatting.p_value(p), p) for p in found]
    chosen = {key: [_chosen_value(cell, key) for cell in cells] for key in keys}
    costs = _costs([cell.chosen for cell in cells], is_brief)
    headings = [*scores, *map(names.key, chosen), *costs]
    blanks, marks = [Field("")] * (len(headings) - 1), _caveat_marks(published)
    entries = zip(cells, *scores.values(), *chosen.values(), *costs.values(), strict=True)
    table = ReportTable(
        names.column(column),
        [names.row_heading, *headings],
        [[_name(report, cell.row), *fields] for cell, *fields in entries],
        "scores",
        column,
        remarks.opening(report, column),
        published=[
            [Field(each.model), _published_figure(each.figure_in(column), marks), *blanks] for each in published
        ],
        notes=list((remarks.on_missing_scores if is_brief else remarks.on_task)(cells, names)),
        first_cost=1 + len(scores) + len(chosen),
    )
    if (trivial := report.summary.trivial_answer(column)) and column.metric in trivial.scores:
        table.trivial = [
            [Field(_TRIVIAL), Field(formatting.score(trivial.scores[column.metric], column.metric)), *blanks]
        ]
        table.key.append(f"The {_TRIVIAL} is {formatting.plain(trivial.name)}.")
    if overlap := remarks.on_overlap(report.summary, column):
        table.key.append(overlap)
    table.key += [*remarks.on_versions(cells), *remarks.on_borrowing(cells, names), *remarks.on_reuse(cells, names)]
    if differences := remarks.mismatches([cell.chosen for cell in cells]):
        table.key.append(f"Rows differ in {' and in '.join(differences)}.")
    if keys:
        undecided = any(cell.chosen.trial and not cell.chosen.trial.is_decided for cell in cells)
        how = "Best so far on validation, as a search is not finished" if undecided else "Chosen on validation"
        table.key.append(f"{how}: {formatting.listed(list(map(names.key, keys)))}.")
    if not is_brief:
        if any(any(run.origins) and not run.is_timed for cell in cells for run in cell.chosen.completed):
            table.key.append("Times and memory that were measured in another study are left out.")
        table.notes += [*remarks.on_pretraining_costs(cells, names), *remarks.from_records(cells, names)]
        if any(cell.chosen.cost["pretraining_steps"] for cell in cells):
            table.key.append(f"Steps {'and time ' * ('time' in costs)}count pretraining too.")
    table.key += _sources(published)
    return table


def _metrics_table(report: Report, column: Column) -> ReportTable | None:
    """Whatever was scored beside the task's main metric and the loss."""
    cells, trivial = report.summary.cells_in(column), report.summary.trivial_answer(column)
    scored = dict.fromkeys(name.partition("/")[2] for cell in cells for run in cell.chosen.runs for name in run.metrics)
    if not (metrics := [name for name in scored if name not in (column.metric, "loss", "examples")]):
        return None

    def scores(group: Group) -> Iterator[Field]:
        for metric in metrics:
            found = group.test_of(metric)
            yield _with_flaws(Field(formatting.mean_and_deviation(found, metric), found.mean), [group])

    table = ReportTable(
        f"{report.names.column(column)}: other test metrics",
        [report.names.row_heading, *(report.names.metric(metric, " {}") for metric in metrics)],
        [[_name(report, cell.row), *scores(cell.chosen)] for cell in cells],
        "metrics",
        column,
    )
    if trivial and trivial.scores.keys() & metrics:
        table.trivial = [
            [Field(_TRIVIAL), *(Field(formatting.score(trivial.scores.get(each), each)) for each in metrics)]
        ]
    return table


def _comparison_table(report: Report, comparisons: Comparisons, column: Column) -> ReportTable | None:
    names = report.names
    found = [each for each in comparisons.on_tasks if each.cell.column == column]
    unmatched = [names.row(cell.row) for cell in comparisons.unmatched if cell.column == column]
    if not found and not unmatched:
        return None
    rows = [
        [
            _name(report, each.cell.row),
            _name(report, each.baseline.row).marked(
                layout.UNLIKE, remarks.mismatches([each.cell.chosen, each.baseline.chosen])
            ),
            _difference(each.difference, column.metric, [each]),
            Field(formatting.interval(each.difference, column.metric, "+"), each.difference.low),
            Field(str(each.difference.n), each.difference.n),
            Field(formatting.p_value(each.p_holm), each.p_holm),
            Field(each.verdict),
        ]
        for each in found
    ]
    return ReportTable(
        f"{names.column(column)}: each row minus its baseline, paired by seed",
        [names.row_heading, "baseline", "diff.", "95% interval", "n", "p\n(Holm)", "verdict"],
        rows,
        "comparison",
        column,
        key=[f"No matching baseline for {formatting.some(unmatched, 10, ', ')}."] if unmatched else [],
        notes=[note for each in found if (note := remarks.on_comparison(each, names))],
        text_columns=2,
    )


def _across_tasks_table(report: Report, comparisons: Comparisons) -> ReportTable:
    rows = [
        [
            _name(report, each.row),
            _name(report, each.baseline),
            _share(len(each.comparisons), len(each.comparisons) + len(each.unpaired), layout.LEFT_OUT),
            _difference(each.difference, "accuracy", each.comparisons + each.unpaired),
            Field(formatting.interval(each.difference, "accuracy", "+"), each.difference.low).marked(
                layout.TOO_FEW_SEEDS, each.has_too_few_seeds and each.difference.low is not None
            ),
            Field(f"{each.probability_of_improvement:.2f}", each.probability_of_improvement),
        ]
        for each in comparisons.across_tasks
    ]
    return ReportTable(
        "Across tasks: each row minus its baseline, by a stratified bootstrap",
        [report.names.row_heading, "baseline", "tasks", "diff.", "95% interval", "P(improvement)"],
        rows,
        "across-tasks",
        key=["P(improvement) is the chance that a run of the row beats a run of its baseline, averaged over tasks."],
        notes=[remarks.on_across_tasks(each, report.names) for each in comparisons.across_tasks],
        text_columns=2,
    )


def _name(report: Report, row: Row) -> Field:
    return Field(report.names.row(row), is_highlighted=row in report.highlighted_rows)


def _score(cell: Cell, board: Leaderboard) -> Field:
    test = cell.chosen.test
    score = Field(formatting.mean_and_deviation(test, cell.column.metric), test.mean, (), board.standing(cell.row))
    return _with_flaws(score.marked(layout.AT_CHANCE, cell.chosen.at_chance), [cell.chosen])


def _difference(difference: Estimate, metric: str | None, comparisons: list[Comparison]) -> Field:
    groups = [cell.chosen for each in comparisons for cell in (each.cell, each.baseline)]
    return _with_flaws(Field(formatting.score(difference.mean, metric, "+"), difference.mean), groups)


def _with_flaws(score: Field, groups: list[Group]) -> Field:
    """Those of the runs, whichever metric it is."""
    score = score.marked(layout.DIVERGED, score.order is not None and any(group.diverged for group in groups))
    return score.marked(layout.BORROWED, any(group.borrowed for group in groups))


def _with_tuning(score: Field, cell: Cell, are_all_tuned: bool = False) -> Field:
    if cell.edges:
        return score.marked(layout.AT_EDGE)
    return score.marked(layout.TUNED, cell.has_winner and cell.chosen.scores and not are_all_tuned)


def _usual_seeds(report: Report) -> int:
    return statistics.mode(len(cell.chosen.runs) for cell in report.summary.cells.values())


def _followed_by(score: Field, count: Field) -> Field:
    return score._replace(text=f"{score.text} ({count.text})", marks=score.marks + count.marks)


def _share(part: int, whole: int, mark: Mark) -> Field:
    return Field(str(part), part) if part == whole else Field(f"{part}/{whole}", part, (mark,))


def _seeds(group: Group) -> Field:
    return _share(len(group.scores), len(group.runs), layout.INCOMPLETE)


def _chosen_value(cell: Cell, key: str) -> Field:
    """Also where the row had no choice, if it has the setting."""
    if key not in cell.settings or (key in cell.tuned_keys and not cell.has_winner):
        return Field("")
    value = cell.chosen.settings.get(key)
    shown = Field(formatting.setting(value), value if isinstance(value, int | float) else None)
    return shown.marked(layout.AT_EDGE, key in cell.edges).marked(layout.NOT_CHOSEN, key not in cell.tuned_keys)


def _costs(groups: list[Group], is_brief: bool) -> dict[str, list[Field]]:
    def column(name: str, unit: str = "") -> list[Field]:
        return [Field(quantity(group.cost[name], unit), group.cost[name]) for group in groups]

    costs = {"params": column("parameters"), "steps": column("steps")}
    if is_brief:
        return costs
    if any(group.cost["state_bytes"] for group in groups):
        costs["state"] = column("state_bytes", "B")
    if not any(run.is_timed for group in groups for run in group.completed):
        return costs
    costs["ex/s"] = column("examples_per_second")
    if any(group.cost["peak_memory_bytes"] for group in groups) and not any(
        group.cost["model_memory_bytes"] for group in groups
    ):
        costs["process\nmemory"] = column("peak_memory_bytes", "B")
    else:
        costs["memory"] = column("model_memory_bytes", "B")
    seconds = [group.cost["train_seconds"] for group in groups]
    return costs | {"time": [Field(duration(each), each) for each in seconds]}


def _average(average: Average | None, metric: str | None) -> Field:
    if average is None:
        return Field("")
    score = Field(formatting.score(average.mean, metric), average.mean).marked(layout.ON_TEST, average.selected_on_test)
    score = _with_flaws(score.marked(layout.AT_CHANCE, any(run.at_chance for run in average.runs)), average.groups)
    scored = _share(sum(run.test is not None for run in average.runs), len(average.runs), layout.INCOMPLETE)
    return _followed_by(score, scored) if scored.marks else score


def _published_figure(figure: Figure | None, marks: dict[str, Mark]) -> Field:
    if figure is None:
        return Field("")
    if figure.mean == CHANCE:
        return Field("chance", CHANCE)
    text = " ± ".join(
        formatting.score(each, "accuracy") for each in (figure.mean, figure.deviation) if each is not None
    )
    shown = Field(text, figure.mean).marked(layout.ON_TEST, figure.is_selected_on_test)
    return shown.marked(marks[figure.caveat]) if figure.caveat else shown


def _caveat_marks(published: list[Published]) -> dict[str, Mark]:
    caveats = dict.fromkeys(figure.caveat for row in published for figure in row.figures.values() if figure.caveat)
    return {caveat: Mark(f"({letter})", caveat) for caveat, letter in zip(caveats, ascii_lowercase, strict=False)}


def _sources(published: list[Published]) -> list[str]:
    if not published:
        return []
    by_source = group_by(published, lambda figures: figures.source)
    sources = "; ".join(f"{', '.join(each.model for each in rows)} ({source})" for source, rows in by_source.items())
    sentences = [f"Published, not measured here: {sources}."]
    if not all(row.protocol for row in published):  # A protocol has a mark of its own.
        sentences.append("The papers' full runs train far longer than the CPU recipes, and mostly far larger models.")
    return sentences
