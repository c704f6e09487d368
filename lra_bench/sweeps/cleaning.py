"""Free the checkpoints that nothing will resume from. Records, curves and logs always stay."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from lra_bench import locks
from lra_bench.runs import RunFolder, State
from lra_bench.runs.standings import Standings, sound_record
from lra_bench.runs.study import read_studies
from lra_bench.sweeps.manifest import claiming_runs, launches
from lra_bench.sweeps.status import RunState, survey


@dataclass(frozen=True)
class Removal:
    run: RunFolder
    file: Path
    bytes: int


def removable(out: Path, paused: bool = False, weights: bool = False) -> list[Removal]:
    """The last checkpoints of finished runs. `paused` adds halving's losers, and `weights` the selected weights."""
    states = survey(out).runs
    losers, parents = _losers(out) if paused else set(), _parents(states, out)
    removals = []
    for state in states:
        run = RunFolder(out / state.name)
        if state.state == State.PAUSED and state.name in losers:
            files = [run.last_checkpoint, run.best_checkpoint]
        elif state.is_finished and state.record and not state.record.gap():  # last.ckpt would restore a damaged one.
            if weights and state.name not in parents:
                files = [run.last_checkpoint, run.best_checkpoint]
            else:  # Without best.ckpt, last.ckpt is the only copy of the selected weights.
                files = [run.last_checkpoint] if run.best_checkpoint.exists() else []
        else:
            continue
        for file in files:
            with suppress(FileNotFoundError):
                removals.append(Removal(run, file, file.stat().st_size))
    return removals


def remove(out: Path, agreed: list[Removal], paused: bool = False, weights: bool = False) -> list[Removal]:
    """Those of `agreed` that are still removable: a sweep may have started while the user was being asked."""
    removed = []
    with claiming_runs(out) if launches(out) else ExitStack():
        for removal in sorted(set(agreed) & set(removable(out, paused, weights)), key=lambda each: each.file):
            with suppress(locks.Busy), locks.locked(removal.run.lock_file, wait=False):
                if sound_record(removal.run):
                    removal.file.unlink()
                    removed.append(removal)
    return removed


def _losers(out: Path) -> set[str]:
    """Until a search has its winner, any paused run may yet go on."""
    standings = Standings(out)
    losers: set[str] = set()
    contenders: set[str] = set()
    for search in (search for study in read_studies(out) for search in study.searches):
        winner = standings.winner(search)
        for candidate in search.candidates:
            (losers if winner and candidate != winner else contenders).add(candidate.runs[0])
    return losers - contenders


def _parents(states: list[RunState], out: Path) -> set[str]:
    """The runs that others start from, or that were pretrained in order that some may."""
    configs = [state.config for state in states]
    configs += [entry.config for launch in launches(out) for entry in launch.read_manifest().entries]
    parents = {config.get("train", {}).get("parent") for config in configs}
    return parents | {state.name for state in states if state.config.get("train", {}).get("objective")}
