"""The sentences under a table: what went wrong, what was chosen, and what is not alike."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from lra_bench.results import words
from lra_bench.results.comparison import AcrossTasks, Comparison
from lra_bench.results.runs import Run
from lra_bench.results.summary import Cell, Group, Summary
from lra_bench.runs import State

_PARAMETER_TOLERANCE = 1.1  # LRA's rule for a fair comparison.
_LISTED = 4


def on_all_runs(runs: Sequence[Run]) -> str:
    stuck = sum(run.at_chance for run in runs)
    completed = f"{sum(run.state == State.COMPLETED for run in runs):,} completed"
    counts = [completed + (f" ({stuck:,} at chance)" if stuck else ""), *words.setbacks(runs)]
    return f"{words.counted(len(runs), 'run')}: {', '.join(counts)}."


def on_task(cells: Sequence[Cell], by: Sequence[str]) -> Iterator[str]:
    run_notes = defaultdict(list)
    for cell in cells:
        name = words.row_name(cell.row, by)
        for remark in filter(None, (_on_setbacks(cell), _on_choice(cell), _on_code(cell))):
            yield f"{name}: {remark}."
        for note in dict.fromkeys(note for run in cell.chosen.runs for note in run.notes):
            run_notes[note].append(name)
    for note, names in run_notes.items():
        yield f"{words.some(names, _LISTED, ', ')}: {words.plain(note)}"
    if any(cell.row.unchosen for cell in cells):
        yield "These runs have no validation score to choose by, so each setting has a row."
    if mismatches := _mismatches([cell.chosen for cell in cells]):
        yield f"Rows differ in {' and in '.join(mismatches)}."
    devices = {run.device for cell in cells for run in cell.chosen.runs if run.device and run.test is not None}
    if len(devices) > 1:
        yield f"Costs come from different devices: {words.plain(', '.join(sorted(devices)))}."


def on_comparison(comparison: Comparison, by: Sequence[str]) -> str:
    differences = [
        f"{words.plain(key)} ({words.setting(ours)} against {words.setting(theirs)})"
        for key, (ours, theirs) in comparison.differing_settings.items()
    ]
    differences += _mismatches([comparison.cell.chosen, comparison.baseline.chosen])
    names = (words.row_name(cell.row, by) for cell in (comparison.cell, comparison.baseline))
    remark = f"{' differs from '.join(names)} in {', '.join(differences) or 'no setting'}."
    if unpaired := comparison.unpaired_seeds:
        remark += f" Seeds completed by only one: {words.some(list(map(str, unpaired)), 10, ', ')}."
    return remark


def on_across_tasks(across: AcrossTasks, summary: Summary) -> str:
    ours, theirs = (words.row_name(row, summary.by) for row in (across.row, across.baseline))
    remark = f"{ours} against {theirs}, on {task_names(across.comparisons, summary)}."
    if across.unpaired:
        remark += f" Left out, with no seed that both completed: {task_names(across.unpaired, summary)}."
    for name, runs in ((ours, across.runs), (theirs, across.baseline_runs)):
        if counts := words.setbacks(runs):
            remark += f" Not counted for {name}: {', '.join(counts)}."
    return remark + " Too few seeds to tell." * across.has_too_few_seeds


def task_names(comparisons: Sequence[Comparison], summary: Summary) -> str:
    return "; ".join(words.column_name(each.cell.column, summary.columns) for each in comparisons)


def _on_code(cell: Cell) -> str | None:
    versions = Counter(path for path, _ in {item for run in cell.runs for item in run.code.items()})
    edited = sorted(path for path, count in versions.items() if count > 1)
    return f"its runs used different versions of {words.plain(', '.join(edited))}" if edited else None


def _on_setbacks(cell: Cell) -> str | None:
    group = cell.chosen
    counts = [f"{group.at_chance:,} at chance"] * bool(group.at_chance) + words.setbacks(group.runs)
    if not counts:
        return None
    remark = f"of {words.counted(len(group.runs), 'run')}, {' and '.join(counts)}"
    if group.at_chance and (good := group.above_chance).n:
        mean = words.mean_and_deviation(good, cell.column.metric)
        remark += f"; the {good.n:,} that succeeded ({good.n / len(group.runs):.0%}) average {mean}"
    return remark


def _on_choice(cell: Cell) -> str | None:
    if len(cell.candidates) == 1:
        return None

    def describe(group: Group) -> str:
        facts = [f"val {words.score(group.val, cell.column.metric)}", f"n={len(group.scores)}"]
        return f"{words.settings(cell.choice(group))} ({', '.join(facts)})"

    others = cell.candidates[1:]
    rivals = words.some(list(map(describe, others)), _LISTED)
    remark = f"chose {describe(cell.chosen)} on validation, over {rivals}"
    stuck = sum(group.at_chance for group in others)
    counts = [f"{stuck:,} at chance"] * bool(stuck) + words.setbacks(run for group in others for run in group.runs)
    return f"{remark}. Among the runs not chosen: {', '.join(counts)}" if counts else remark


def _mismatches(groups: Sequence[Group]) -> list[str]:
    found = []
    sizes, steps = ([cost for group in groups if (cost := group.cost[name])] for name in ("parameters", "steps"))
    if sizes and max(sizes) > _PARAMETER_TOLERANCE * min(sizes):
        found.append(f"parameters by over 10% ({words.quantity(min(sizes))} to {words.quantity(max(sizes))})")
    if len(set(steps)) > 1:
        found.append(f"update budget ({min(steps):,.0f} to {max(steps):,.0f} steps)")
    return found
