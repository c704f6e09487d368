"""Turn a sweep file into its runs, and check all that can be checked before one starts."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lra_bench.config.plugins import edited_plugins, import_paths, warn_of_edits
from lra_bench.errors import UserError
from lra_bench.files import expand_home
from lra_bench.gpus import visible_gpus
from lra_bench.runs import RunFolder
from lra_bench.sweeps.expand import expand
from lra_bench.sweeps.plan import PlannedRun, blaming, plan_runs
from lra_bench.sweeps.remaining import Fingerprints, find_remaining
from lra_bench.sweeps.slurm.profile import Profile, load_profile
from lra_bench.sweeps.sweep_file import load_sweep, parse_sweep_overrides


@dataclass(frozen=True)
class Study:
    name: str
    runs: list[PlannedRun]
    out: Path
    profile: Profile | None  # None for this machine.

    def prepare_data(self) -> Fingerprints:
        from lra_bench.data import prepare

        tasks = {run.config.task: run.task for run in self.runs}
        return {reference: prepare(task).info.fingerprint for reference, task in tasks.items()}

    def require_devices(self) -> None:
        """Refuse once, with the cause, what would fail in every run for want of a GPU."""
        trainers = [(run, run.config.trainer) for run in self.runs]
        on_gpu = [run for run, trainer in trainers if trainer.accelerator == "cuda" or trainer.precision == "16"]
        if on_gpu and not visible_gpus() and (left := find_remaining(on_gpu, self.out, fingerprints={}).runs):
            from lra_bench.training.runner.devices import choose_device

            choose_device(left[0].config.trainer)


def plan_study(reference: str, overrides: Iterable[str], out: Path, slurm: str | None = None) -> Study:
    """Writes nothing."""
    sweep, profile = load_sweep(reference), load_profile(slurm) if slurm else None
    runs = plan_runs(expand(sweep, parse_sweep_overrides(overrides)), profile)
    out = expand_home(out).resolve()
    _check_plugins([run for run in runs if import_paths(run.config.model)], out)
    return Study(sweep.name, runs, out, profile)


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
