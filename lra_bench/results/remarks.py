"""The sentences round a table: what was found, what went wrong, what was chosen, and what is not alike."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from lra_bench.formatting import counted, duration, quantity
from lra_bench.grouping import group_by
from lra_bench.results import formatting
from lra_bench.results.analysis.averages import AverageColumn
from lra_bench.results.analysis.comparison import AcrossTasks, Comparison
from lra_bench.results.analysis.groups import Group
from lra_bench.results.analysis.leaderboard import Leaderboard
from lra_bench.results.analysis.statistics import SEEDS_TO_FIND
from lra_bench.results.analysis.summary import Cell, Row, Summary
from lra_bench.results.load import versions
from lra_bench.results.load.runs import Column, Run
from lra_bench.results.names import Names
from lra_bench.results.report import Report
from lra_bench.runs import State

_TOLERANCE = 1.1  # LRA's rule for a fair comparison of sizes.
_LISTED = 4
_LONGEST_CAUSE = 200
_SPLITS = {"train": "training", "val": "validation"}


def on_all_runs(runs: Sequence[Run]) -> str:
    stuck = sum(run.at_chance for run in runs)
    completed = f"{sum(run.state == State.COMPLETED for run in runs):,} completed"
    counts = [completed + (f" ({stuck:,} at chance)" if stuck else ""), *formatting.setbacks(runs)]
    return f"{counted(len(runs), 'run')}: {', '.join(counts)}."


def on_papers(report: Report) -> list[str]:
    return [formatting.plain(f"For {', '.join(names)}, cite {paper}") for paper, names in report.papers.items()]


def opening(report: Report, column: Column) -> str:
    """The best mean on a task, and what the seeds can and cannot tell from it."""
    board, names = report.leaderboards[column], report.names

    def listed(rows: list[Row]) -> str:
        return formatting.listed(list(map(names.row, rows)))

    unranked = []
    if board.diverged:
        unranked = [f"Not ranked, since some seeds diverged: {listed(board.diverged)}."]
    if not board.leaders:
        return " ".join(unranked) or "No run has a test score."
    best = report.summary.cells[board.leaders[0], column].chosen
    score = formatting.score_with_unit(best.test.mean, column.metric)
    metric, extreme = names.metric(column.metric), "lowest" if column.mode == "min" else "highest"
    others = bool(board.close or board.untested or board.behind)
    among = " of the rows that never diverged" if board.diverged else ""
    if len(board.leaders) > 1:
        sentences = [f"{listed(board.leaders)} share the {extreme} mean {metric}{among}, {score}."]
    elif others:
        sentences = [f"{listed(board.leaders)} has the {extreme} mean {metric}{among}, {score}."]
    else:
        seeds = counted(best.test.n, "seed")
        sentences = [f"{listed(board.leaders)} has a mean {metric} of {score}, from {seeds}."]
    if board.is_at_chance:
        sentences.append("That is at chance, so no row is the best." if board.has_rivals else "That is at chance.")
        return " ".join([*sentences, *unranked])
    steps = [each for cell in report.summary.cells_in(column) if (each := cell.chosen.cost["steps"])]
    if steps and (ratio := (best.cost["steps"] or 0) / min(steps)) > _TOLERANCE:
        sentences.append(f"That took up to {ratio:.1f} times the steps of other rows.")
    return " ".join([*sentences, *_on_rivals(board, listed), *unranked])


def _on_rivals(board: Leaderboard, listed: Callable[[list[Row]], str]) -> Iterator[str]:
    them = "it" if len(board.leaders) == 1 else "them"
    close = [row for row in board.close if row not in board.ahead]
    kinds = [rows for rows in (board.behind, close, board.untested, board.ahead, board.diverged) if rows]

    def rivals(rows: list[Row]) -> str:
        return "the other rows" if len(kinds) == 1 and len(rows) > 1 else listed(rows)

    def p_range(rows: list[Row]) -> str:
        found = sorted(board.p_values[row] for row in rows)
        return f"(p = {' to '.join(dict.fromkeys(map(formatting.p_value, (found[0], found[-1]))))})"

    if board.behind:
        exception = f", but not from {listed(close)} {p_range(close)}" if close else ""
        yield f"The seeds tell {them} from {rivals(board.behind)} {p_range(board.behind)}{exception}."
    elif close:
        yield f"The seeds cannot tell {them} from {rivals(close)} {p_range(close)}."
    if board.ahead:
        yield f"But on the seeds that they share, {listed(board.ahead)} did better {p_range(board.ahead)}."
    if board.untested:
        yield f"Telling {them} from {rivals(board.untested)} takes at least {SEEDS_TO_FIND} seeds in common."


def on_average(average: AverageColumn, columns: Sequence[Column], names: Names) -> str:
    over = "all the columns" if average.over == columns else "; ".join(map(names.column, average.over))
    return f"The {average.name} is the mean of {over}. A row that lacks one has none."


def on_task(cells: Sequence[Cell], names: Names) -> Iterator[str]:
    for cell in cells:
        others = f"it also has {formatting.settings(cell.also_apart)}" if cell.also_apart else None
        for remark in filter(None, (_on_setbacks(cell), _on_choice(cell), others)):
            yield f"{names.row(cell.row)}: {remark}."


def on_versions(cells: Sequence[Cell]) -> Iterator[str]:
    for key in dict.fromkeys(key for cell in cells for key, _ in cell.chosen.runs[0].versions):
        yield formatting.plain(f"Runs that used {versions.explanation(key)} are kept apart, by {key}.")


def on_overlap(summary: Summary, column: Column) -> str:
    """Nothing if its splits share no example."""
    parts = []
    for each in summary.overlaps[column]:
        share = f" of {each.out_of:,}" if each.out_of else ""
        split, other = (formatting.plain(_SPLITS.get(name, name)) for name in (each.split, each.other))
        parts.append(f"{each.examples:,}{share} {split} examples are also in the {other} split")
    return f"The splits overlap: {formatting.listed(parts)}." if parts else ""


def on_borrowing(cells: Sequence[Cell], names: Names) -> Iterator[str]:
    return _with_their_rows(cells, names, lambda run: [run.borrowed] if run.borrowed else [], 10)


def on_reuse(cells: Sequence[Cell], names: Names) -> Iterator[str]:
    """Where the runs came from that were not trained in this study."""
    said = []
    for row, own in group_by(cells, lambda cell: cell.row).items():
        origins = Counter(run.reused_from for cell in own for run in cell.runs)
        for origin in filter(None, origins):
            share = f" ({origins[origin]:,} of {origins.total():,} runs)" if len(origins) > 1 else ""
            said.append((origin, names.row(row) + share))
    for origin, pairs in group_by(said, lambda pair: pair[0]).items():
        yield f"Reused from {formatting.plain(origin)}: {'; '.join(row for _, row in pairs)}."


def _with_their_rows(
    cells: Sequence[Cell], names: Names, sentences: Callable[[Run], Iterable[str]], most: int
) -> Iterator[str]:
    """Each of the runs' sentences once, after the rows that have it."""
    said = [(text, names.row(cell.row)) for cell in cells for run in cell.chosen.runs for text in sentences(run)]
    for text, pairs in group_by(dict.fromkeys(said), lambda pair: pair[0]).items():
        yield f"{formatting.some([row for _, row in pairs], most, ', ')}: {formatting.plain(text)}"


def on_missing_scores(cells: Sequence[Cell], names: Names) -> Iterator[str]:
    """The part of `on_task` that no mark conveys."""
    for cell in cells:
        if formatting.setbacks(cell.chosen.runs):
            yield f"{names.row(cell.row)}: {_on_setbacks(cell)}."


def from_records(cells: Sequence[Cell], names: Names) -> Iterator[str]:
    """The notes that the runs themselves made, and whether their costs can be compared."""
    yield from _with_their_rows(cells, names, lambda run: run.notes, _LISTED)
    machines = {run.machine for cell in cells for run in cell.chosen.completed if run.is_timed}
    if len(machines) > 1:
        yield f"Timings cannot be compared across these machines: {formatting.plain('; '.join(sorted(machines)))}."


def on_pretraining_costs(cells: Sequence[Cell], names: Names) -> Iterator[str]:
    for cell in cells:
        steps, seconds = cell.chosen.cost["pretraining_steps"], cell.chosen.cost["pretraining_seconds"]
        if steps:
            time = f" and {duration(seconds)}" if seconds else ""
            yield f"{names.row(cell.row)}: its pretraining took {steps:,.0f} steps{time}."


def on_comparison(comparison: Comparison, names: Names) -> str | None:
    """Nothing if the rows' names say all."""
    differences = [
        f"{formatting.plain(key)} ({formatting.setting(ours)} against {formatting.setting(theirs)})"
        for key, (ours, theirs) in comparison.differing_settings.items()
        if key not in names.by
    ]
    differences += mismatches([comparison.cell.chosen, comparison.baseline.chosen])
    ours, theirs = (names.row(cell.row) for cell in (comparison.cell, comparison.baseline))
    sentences = [f"also differs from {theirs} in {', '.join(differences)}."] if differences else []
    if comparison.unpaired_seeds and comparison.differences:
        lead = "" if sentences else f"against {theirs}. "
        unpaired = formatting.some(list(map(str, comparison.unpaired_seeds)), 10, ", ")
        sentences.append(f"{lead}Seeds completed by only one: {unpaired}.")
    return " ".join([ours, *sentences]) if sentences else None


def on_across_tasks(across: AcrossTasks, names: Names) -> str:
    ours, theirs = names.row(across.row), names.row(across.baseline)
    sentences = [f"{ours} against {theirs}, on {task_names(across.comparisons, names)}."]
    if across.unpaired:
        sentences.append(f"Left out, with no seed that both completed: {task_names(across.unpaired, names)}.")
    for name, runs in ((ours, across.runs), (theirs, across.baseline_runs)):
        if counts := formatting.setbacks(runs):
            sentences.append(f"No score for {name}: {', '.join(counts)}.")
    if across.has_diverged:
        sentences.append("Runs that diverged count as losses in P(improvement), and leave no interval.")
    elif across.has_too_few_seeds:
        sentences.append("Too few seeds to tell.")
    return " ".join(sentences)


def task_names(comparisons: Sequence[Comparison], names: Names) -> str:
    return "; ".join(names.column(each.cell.column) for each in comparisons)


def mismatches(groups: Sequence[Group]) -> list[str]:
    """How these are unlike in size, in budget and in what they may read."""
    found = []
    sizes, steps = ([cost for group in groups if (cost := group.cost[name])] for name in ("parameters", "steps"))
    if sizes and max(sizes) > _TOLERANCE * min(sizes):
        found.append(f"parameters by over 10% ({quantity(min(sizes))} to {quantity(max(sizes))})")
    if len(set(steps)) > 1:
        found.append(f"update budget ({min(steps):,.0f} to {max(steps):,.0f} steps)")
    if {run.config.get("model.bidirectional") for group in groups for run in group.runs} >= {False, True}:
        found.append("direction (some are causal, and some read both ways)")
    return found


def _outcomes(runs: Sequence[Run]) -> list[str]:
    stuck = sum(run.at_chance for run in runs)
    return ([f"{stuck:,} at chance"] if stuck else []) + formatting.setbacks(runs)


def _on_setbacks(cell: Cell) -> str | None:
    group = cell.chosen
    if len(cell.candidates) > 1 and not cell.has_winner:
        group = Group(cell.runs)  # No one setting stands for the row.
    if not (counts := _outcomes(group.runs)):
        return None
    remark = f"of {counted(len(group.runs), 'run')}, {' and '.join(counts)}"
    if group.at_chance and (good := group.above_chance).n:
        mean = formatting.mean_and_deviation(good, cell.column.metric)
        remark += f"; the {good.n:,} that succeeded ({group.success_rate:.0%}) average {mean}"
    seeds_with = defaultdict(set)
    for run in group.runs:
        if run.error and run.state in (State.DIVERGED, State.FAILED):
            seeds_with[formatting.shortened(run.error, _LONGEST_CAUSE).rstrip(".")].add(run.seed)
    causes = [f"{formatting.seeds(seeds).capitalize()}: {cause}" for cause, seeds in seeds_with.items()]
    return ". ".join([remark, formatting.some(causes, _LISTED, ". ")]) if causes else remark


def _on_choice(cell: Cell) -> str | None:
    if len(cell.candidates) == 1:
        return None
    winner, others = cell.chosen, cell.candidates[1:]
    if not cell.has_winner:
        return f"none of its {len(cell.candidates):,} settings has a completed run, so none is chosen"
    # The figures that decided, where the settings do not all have the same seeds.
    completed = [{run.seed for run in group.completed} for group in cell.candidates if group.completed]
    shared = set.intersection(*completed) if completed else set()
    is_uneven = len({frozenset(group.scores) for group in cell.candidates if group.scores}) > 1

    def describe(group: Group) -> str:
        values = [run.val for run in group.completed if run.val is not None and (run.seed in shared or not shared)]
        if not values:
            return f"{formatting.settings(cell.choice(group))} ({group.runs[0].state})"
        diverged = f", {group.diverged:,} diverged" if group.diverged else ""
        score = formatting.score(sum(values) / len(values), cell.column.metric)
        return f"{formatting.settings(cell.choice(group))} (val {score}, n={len(values)}{diverged})"

    chosen, *rivals = map(describe, cell.candidates)
    sentences = [f"chose {chosen} on validation, over {formatting.some(rivals, _LISTED)}"]
    if is_uneven:
        sentences.append(
            f"These are the scores of {formatting.seeds(shared)}, which all of them have"
            if shared
            else "They have no seed in common"
        )
    if any(group.runs[0].state == State.PAUSED for group in others):
        sentences.append("Those that are paused lost an earlier round, on a shorter training")
        if any(group.completed for group in others):  # As when a search is widened after its first winner has ended.
            sentences[-1] += ", as did any that ended better than the winner"
    if winner.trial and not winner.trial.is_decided:
        sentences.append("The search is not finished")
    if edges := [f"the {side} {formatting.plain(key)}" for key, side in cell.edges.items()]:
        sentences.append(f"The winner lies at the edge of its range, with {formatting.listed(edges)}")
    if differences := mismatches(cell.candidates):
        sentences.append(f"The settings differ in {' and in '.join(differences)}")
    unchosen = [run for group in others for run in group.runs]
    if counts := _outcomes(unchosen):
        sentences.append(f"Among the runs not chosen: {', '.join(counts)}")
    if winner.trial:
        sentences.append(f"The search took another {_steps(cell.runs) - _steps(winner.runs):,.0f} steps")
    return ". ".join(sentences)


def _steps(runs: Sequence[Run]) -> float:
    """A parent that several share counts once."""
    parents = {run.config.get("train.parent"): run.cost.get("pretraining_steps", 0) for run in runs}
    return sum(run.cost.get("steps", 0) - run.cost.get("pretraining_steps", 0) for run in runs) + sum(parents.values())
