"""Resolve and validate every run of a sweep, before any starts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lra_bench import resources
from lra_bench.config.identity import namesakes, run_name
from lra_bench.config.resolve import Resolver
from lra_bench.config.schema import RunConfig
from lra_bench.config.settings import Settings
from lra_bench.config.task import Task
from lra_bench.errors import UserError, suggest
from lra_bench.sweeps.slurm.profile import Profile


@dataclass(frozen=True)
class PlannedRun:
    name: str
    config: RunConfig
    task: Task
    settings: Settings  # As the sweep gave them.


def plan_runs(points: list[Settings], profile: Profile | None = None) -> list[PlannedRun]:
    """Points that resolve to one name are one run. A profile sets each run's devices and nodes."""
    resolver = Resolver()
    runs: dict[str, PlannedRun] = {}
    for settings in points:
        with blaming(settings):
            config = resolver.resolve(settings)
            task = resolver.task(settings["task"])
            if profile and (ranks := profile.resources_for(task).rank_settings(settings, config)):
                config = resolver.resolve(settings | ranks)
            if not profile and config.trainer.nodes > 1:
                raise UserError("Several nodes need Slurm. Add --slurm PROFILE, or leave trainer.nodes unset.")
        name = run_name(config, task)
        first = runs.setdefault(name, PlannedRun(name, config, task, settings))
        if first.task.reference != task.reference:
            raise namesakes(first.task.reference, task.reference)
    if profile:
        _warn_of_unknown_tasks(profile, {name for run in runs.values() for name in run.task.lineage})
    return list(runs.values())


def _warn_of_unknown_tasks(profile: Profile, in_sweep: set[str]) -> None:
    """Only a warning: one profile serves many sweeps, and may name a task file that another one uses."""
    known = sorted(in_sweep | resources.available("task").keys())
    for name in sorted(profile.tasks.keys() - set(known)):
        print(f"Warning: the profile names an unknown task, '{name}'. {suggest(name, known)}", file=sys.stderr)


def describe(settings: Settings) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items())


@contextmanager
def blaming(settings: Settings) -> Iterator[None]:
    """Name the run in any mistake that is found."""
    try:
        yield
    except UserError as error:
        raise UserError(f"Cannot plan the run with {describe(settings) or 'no settings'}:\n{error}") from error
