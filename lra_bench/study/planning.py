"""Turn a sweep file into its runs, and check all that can be checked before one starts."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from lra_bench.config.plugins import edited_plugins, import_paths, warn_of_edits
from lra_bench.config.schema import RunConfig
from lra_bench.config.task import Task
from lra_bench.data import target_scale
from lra_bench.data.cache import cached, prepare
from lra_bench.data.prepared import PreparedData
from lra_bench.errors import UserError
from lra_bench.files import expand_home
from lra_bench.gpus import visible_gpus
from lra_bench.runs import RunFolder
from lra_bench.sweeps.plan import Fingerprints, Plan, PlannedRun, Settle, blaming, plan_sweep
from lra_bench.sweeps.remaining import find_remaining
from lra_bench.sweeps.slurm.profile import Profile, load_profile
from lra_bench.sweeps.sweep_file import read_sweep


@dataclass(frozen=True)
class Study:
    plan: Plan
    out: Path
    profile: Profile | None  # None for this machine.

    @property
    def tasks(self) -> dict[str, Task]:
        """By reference."""
        return {run.config.task: run.task for run in self.plan.runs.values()}

    def prepare_data(self) -> Fingerprints:
        return {reference: prepare(task).info.fingerprint for reference, task in self.tasks.items()}

    def require_devices(self) -> None:
        """Refuse once, with the cause, what would fail in every run for want of a GPU."""
        trainers = [(run, run.config.trainer) for run in self.plan.runs.values()]
        on_gpu = [run for run, trainer in trainers if trainer.accelerator == "cuda" or trainer.precision == "16"]
        if not on_gpu or visible_gpus():
            return
        remaining = find_remaining(self.plan, self.out, fingerprints={})
        left = {remaining.example(slot).name for slot in remaining.slots}
        if first := next((run for run in on_gpu if run.name in left), None):
            from lra_bench.training.runner.devices import choose_device

            choose_device(first.config.trainer)


def plan_study(
    reference: str, overrides: Iterable[str], out: Path, slurm: str | None = None, prepares: bool = True
) -> Study:
    """Writes nothing in `out`. With `prepares`, data that a run's name depends on is prepared first."""
    sweep, choices = read_sweep(reference, overrides)
    profile, out = load_profile(slurm) if slurm else None, expand_home(out).resolve()
    plan = plan_sweep(sweep, choices, out, profile, _settler(prepares))
    _check_plugins([run for run in plan.runs.values() if import_paths(run.config.model)], out)
    _warn_of_late_pauses(plan)
    return Study(plan, out, profile)


def _settler(prepares: bool) -> Settle:
    opened: dict[str, PreparedData | None] = {}

    def settle(config: RunConfig, task: Task) -> RunConfig:
        if not target_scale.depends_on_data(config, task):
            return config
        if task.reference not in opened:
            opened[task.reference] = prepare(task) if prepares else cached(task)
        return target_scale.settled(config, task, opened[task.reference])

    return settle


def _warn_of_late_pauses(plan: Plan) -> None:
    for search in plan.searches:
        train, share = plan.runs[search.candidates[0].runs[0]].config.train, Fraction(search.rounds[0].share)
        if share < 1 and train.validate_every is None and (train.max_steps or train.epochs * share < 1):
            print(
                f"Note: halving's first round is {share} of a run, and a run pauses only where it validates, after "
                "an epoch. If that is later, set train.validate_every.",
                file=sys.stderr,
            )
            return


def _check_plugins(runs: list[PlannedRun], out: Path) -> None:
    if not runs:
        return
    from lra_bench.models import check_plugins

    for run in {repr(run.config.model): run for run in runs}.values():
        with blaming(run.settings):
            check_plugins(run.config.model)
    edited: set[str] = set()
    for run in runs:
        with suppress(UserError):  # A damaged record is reported with its run.
            if record := RunFolder(out / run.name).read_record():
                edited.update(edited_plugins(run.config.model, record.code))
    warn_of_edits(sorted(edited), f"runs in {out} were trained")
