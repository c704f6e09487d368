"""Find every run under some folders, once each, in the column that it belongs to."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from lra_bench.config.task.variant import PREFIX, locates_files
from lra_bench.errors import UserError
from lra_bench.grouping import group_by
from lra_bench.results.load.pretraining import join_parents
from lra_bench.results.load.runs import PRETRAINING, Column, Run, Trial, fullest_answer, planned_run, recorded_run
from lra_bench.results.load.versions import part_versions, share_code, share_part_keys
from lra_bench.runs import RunFolder, State
from lra_bench.runs.ranking import Rankings
from lra_bench.runs.record import RECORD
from lra_bench.runs.study import StudyRecord, read_studies

Warn = Callable[[str], None]
# The name, state and config of each run that is planned in a folder.
Plans = Callable[[Path], Iterable[tuple[str, State, dict[str, Any]]]]


def load(
    folders: Sequence[Path],
    warn: Warn,
    plans: Plans = lambda folder: (),
    only: Collection[str] | None = None,
    sweep: str | None = None,
) -> list[Run]:
    """`only` has the names of the runs to keep, and `sweep` that of the only sweep whose searches count."""
    recorded: list[Run] = []
    planned: list[Run] = []
    damaged: set[str] = set()
    studies_in = cache(lambda folder: _read_studies(folder, warn, sweep))

    def in_studies(run: Run, folder: Path) -> Run:
        studies, trials = studies_in(folder)
        return replace(run, studies=studies, trial=trials.get(run.name))

    for folder, has_record in _walk(folders, warn):
        if not has_record:
            planned += [in_studies(run, folder) for run in _planned(folder, plans, warn)]
        elif only is None or folder.name in only:
            try:
                recorded.append(in_studies(_read(folder), folder.parent))
            except UserError as error:
                warn(str(error))
                damaged.add(folder.name)
    runs = list(_merge(recorded, [run for run in planned if only is None or run.name in only], damaged))
    if not runs:
        where = ", ".join(map(str, folders))
        raise UserError(f"There is no readable run under {where}. Give the --out folder of a run or a sweep.")
    for step in (
        share_code,
        share_part_keys,
        join_parents,
        _drop_foreign_costs,
        _complete_columns,
        _align_variants,
        _share_trivial_answers,
        part_versions,
    ):
        runs = list(step(runs))
    return _distinct(runs, warn)


def _walk(roots: Sequence[Path], warn: Warn) -> Iterator[tuple[Path, bool]]:
    """Each folder once, however it is reached, and whether it holds a record."""
    visited = set()
    record_name = RunFolder(Path()).record_file.name
    for root in roots:
        if not root.exists():
            raise UserError(f"The folder {root} does not exist. Give the --out folder of a run or a sweep.")
        top = root.parent if root.name == record_name else root
        walk = os.walk(top, followlinks=True, onerror=lambda error: warn(f"Skipped a folder: {error}"))
        for path, children, files in walk:
            is_new = (real := os.path.realpath(path)) not in visited
            visited.add(real)
            children[:] = sorted(child for child in children if is_new and not child.startswith("."))
            if is_new:
                yield Path(path), record_name in files


def _read(folder: Path) -> Run:
    run_folder = RunFolder(folder)
    if (record := run_folder.read_record()) is None:
        raise UserError(f"{run_folder.record_file} cannot be read: it links to nothing.")
    try:
        return recorded_run(record, folder)
    except (ValueError, RecursionError) as error:
        raise RECORD.damaged(run_folder.record_file, str(error)) from error


def _planned(folder: Path, plans: Plans, warn: Warn) -> Iterator[Run]:
    try:
        states = list(plans(folder))
    except (UserError, OSError) as error:
        warn(f"Runs missing from {folder} cannot be counted. {error}")
        return
    for name, state, config in states:
        try:
            yield planned_run(name, state, config)
        except (ValueError, RecursionError):
            if not RunFolder(folder / name).record_file.exists():  # A damaged record is named on its own.
                warn(f"{folder / name} is {state}, and its config cannot be read.")


def _read_studies(folder: Path, warn: Warn, only: str | None) -> tuple[tuple[StudyRecord, ...], dict[str, Trial]]:
    """The folder's studies, or the one that `only` names, and each candidate's part in them, by its runs' names."""
    try:
        studies = tuple(study for study in read_studies(folder) if only in (None, study.name))
    except UserError as error:
        warn(str(error))
        return (), {}
    trials: dict[str, Trial] = {}
    rankings = Rankings(folder)
    for study in studies:
        for number, search in enumerate(study.searches):
            winner = rankings.winner(search)
            keys = frozenset(each.key.replace("pretrain.", f"{PRETRAINING}.") for each in search.ranges)
            for candidate in search.candidates:
                trial = Trial(
                    search=(str(folder), study.name, number),
                    keys=keys,
                    is_decided=winner is not None or rankings.is_void(search),
                    has_won=candidate is winner,
                    edges=search.edges(candidate),
                )
                # Two studies may share a run.
                trials |= {name: trial for name in candidate.runs if not (name in trials and trials[name].has_won)}
    return studies, trials


def _merge(recorded: list[Run], planned: list[Run], damaged: Collection[str]) -> Iterator[Run]:
    """A plan stands in for a record that is absent. An unfinished record takes its plan's state, which is newer."""
    newer = {run.name: run.state for run in planned if run.state.is_live or run.state == State.LOST}
    for run in recorded:
        yield replace(run, state=newer[run.name]) if run.name in newer and not run.state.is_finished else run
    names = {run.name for run in recorded}
    for run in planned:
        if run.name not in names:
            yield replace(run, state=State.DAMAGED) if run.name in damaged else run


def _drop_foreign_costs(runs: Sequence[Run]) -> Iterator[Run]:
    """Another machine may have measured a reused run, so its time and memory cannot stand beside the others'."""
    is_mixed = len({origin for run in runs for origin in run.origins}) > 1
    for run in runs:
        yield run.without_timings() if is_mixed and any(run.origins) else run


def _complete_columns(runs: Sequence[Run]) -> list[Run]:
    """A run that never saw its data joins a column that it could be in: that of its other seeds, if any."""
    settings_in: dict[Column, set[object]] = defaultdict(set)
    for run in runs:
        settings_in[run.column].add(run.settings)
    scored = {run.column for run in runs if run.test is not None}
    options = {
        column: [other for other in settings_in if column.could_be(other)] for column in settings_in.keys() - scored
    }

    def placed(run: Run) -> Run:
        def unlikeliness(column: Column) -> tuple[int, bool]:
            return list(vars(column).values()).count(None), run.settings not in settings_in[column]

        return replace(run, column=min(options[run.column], key=unlikeliness))

    return [placed(run) if run.column in options else run for run in runs]


def _align_variants(runs: Sequence[Run]) -> list[Run]:
    """Give each column of a task its value of every key that any has changed, be that the value in the task's file.

    Runs of one definition share a column, whether their settings or their file said it.
    """
    varied: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        varied[run.column.task].update(dict(run.column.variant))
    aligned: dict[Column, Column] = {}
    for together in group_by(runs, lambda run: (run.column.task, run.column.digest or run.column.variant)).values():
        if keys := sorted(varied[together[0].column.task]):
            # A path as it is recorded starts from the run's folder, and would tell a reader nothing.
            recorded = next(filter(None, (run.task_keys for run in together)), {})
            values = {key: value for key, value in recorded.items() if not locates_files(key.removeprefix(PREFIX))}
            values |= {key: value for run in together for key, value in run.column.variant}
            variant = tuple((key, values[key]) for key in keys if key in values)
            aligned |= {run.column: replace(run.column, variant=variant) for run in together}
    return [replace(run, column=aligned[run.column]) if run.column in aligned else run for run in runs]


def _share_trivial_answers(runs: Sequence[Run]) -> Iterator[Run]:
    """A record with no baseline of its own is held to the one that its table shows."""
    answers = {column: fullest_answer(together) for column, together in group_by(runs, lambda run: run.column).items()}
    for run in runs:
        yield run if run.trivial and not run.trivial.is_stand_in else replace(run, trivial=answers[run.column])


def _distinct(runs: list[Run], warn: Warn) -> list[Run]:
    kept: dict[object, Run] = {}
    best_first = list(State)
    for run in sorted(runs, key=lambda run: best_first.index(run.state)):
        first = kept.setdefault((run.column, run.settings, run.versions, run.seed), run)
        if run.state.is_finished and run.test != first.test:
            warn(f"{run.folder} repeats {first.folder} with another result. Only the latter is counted.")
    return sorted(kept.values(), key=lambda run: run.seed)
