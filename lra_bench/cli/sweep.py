"""`sweep`, `status`, and the hidden command that a Slurm job runs."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lra_bench.errors import UserError

if TYPE_CHECKING:
    from lra_bench.sweeps.manifest import Entry
    from lra_bench.sweeps.plan import PlannedRun
    from lra_bench.sweeps.slurm.job import Outcome
    from lra_bench.sweeps.slurm.profile import Profile

app = typer.Typer()


@app.command()
def sweep(
    reference: Annotated[str, typer.Argument(metavar="NAME|FILE", help="A sweep's name, or its YAML file.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="These win over the file. A list replaces an axis."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds the runs.")] = Path("runs"),
    jobs: Annotated[int, typer.Option(min=1, help="Runs at a time on this machine.")] = 1,
    slurm: Annotated[str | None, typer.Option(metavar="PROFILE", help="Submit to Slurm.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and write nothing.")] = False,
) -> None:
    """Train every run of a sweep that is neither finished nor live."""
    from lra_bench.sweeps.expand import expand
    from lra_bench.sweeps.plan import plan_runs
    from lra_bench.sweeps.slurm.profile import load_profile
    from lra_bench.sweeps.sweep_file import load_sweep, parse_sweep_overrides

    if slurm and jobs > 1:
        raise UserError("--jobs is for this machine. With --slurm, set max_concurrent in the profile.")
    study, profile = load_sweep(reference), load_profile(slurm) if slurm else None
    runs = plan_runs(expand(study, parse_sweep_overrides(overrides or [])), profile)
    out = out.expanduser().resolve()
    _check_plugins(runs, out)
    if dry_run:
        from lra_bench.sweeps.display import print_plan

        print_plan(study.name, runs, out, profile, jobs)
    elif profile:
        _sweep_on_slurm(study.name, runs, out, profile)
    else:
        _sweep_locally(study.name, runs, out, jobs)


@app.command()
def status(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Show the state of every run in a folder."""
    from lra_bench.sweeps.display import print_states
    from lra_bench.sweeps.status import run_states

    states = run_states(folder)
    if not states:
        raise UserError(f"There are no runs in {folder}. Give the --out folder of a sweep.")
    print_states(states)


@app.command(hidden=True)
def run_entry(launch: Path, index: int, max_requeues: int = 0) -> None:
    """Train one entry of a manifest, as one rank of a Slurm job."""
    from lra_bench.sweeps.manifest import Launch
    from lra_bench.sweeps.slurm.job import run_job

    if not run_job(Launch(launch.resolve()), index, max_requeues, _train_entry):
        raise typer.Exit(1)


def _check_plugins(runs: "list[PlannedRun]", out: Path) -> None:
    from lra_bench.config.plugins import edited_plugins, import_paths, warn_of_edits
    from lra_bench.results.record import RunFolder
    from lra_bench.sweeps.plan import blaming

    with_plugins = [run for run in runs if import_paths(run.config.model)]
    for run in {repr(run.config.model): run for run in with_plugins}.values():
        from lra_bench.models import check_plugins

        with blaming(run.settings):
            check_plugins(run.config.model)
    edited: set[str] = set()
    for run in with_plugins:
        with suppress(UserError):  # A damaged record is reported with its run.
            if record := RunFolder(out / run.name).read_record():
                edited.update(edited_plugins(run.config.model, record.code))
    warn_of_edits(sorted(edited), f"runs in {out} were trained")


def _check_devices(runs: "list[PlannedRun]", out: Path) -> None:
    from lra_bench.gpus import visible_gpus
    from lra_bench.sweeps.remaining import find_remaining

    on_gpu = [run for run in runs if run.config.trainer.accelerator == "cuda" or run.config.trainer.precision == "16"]
    if on_gpu and not visible_gpus():
        from lra_bench.training.runner.devices import choose_device

        for run in find_remaining(on_gpu, out, fingerprints={}).runs[:1]:
            choose_device(run.config.trainer)


def _prepare_data(runs: "list[PlannedRun]") -> dict[str, str]:
    from lra_bench.data import prepare

    tasks = {run.config.task: run.task for run in runs}
    return {reference: prepare(task).info.fingerprint for reference, task in tasks.items()}


def _sweep_on_slurm(name: str, runs: "list[PlannedRun]", out: Path, profile: "Profile") -> None:
    from lra_bench.cli.report import print_table
    from lra_bench.sweeps.slurm.scheduler import max_array_size
    from lra_bench.sweeps.slurm.submission import submit_sweep

    array_size = max_array_size()  # First, so that an absent Slurm is noticed before any data is prepared.
    before = submit_sweep(name, runs, out, _prepare_data(runs), profile, array_size)
    if all(state.is_finished for state in before.states):
        print_table([out], only={run.name for run in runs})


def _sweep_locally(name: str, runs: "list[PlannedRun]", out: Path, jobs: int) -> None:
    from lra_bench.cli.report import print_table
    from lra_bench.sweeps.display import print_states
    from lra_bench.sweeps.local import launch_locally
    from lra_bench.sweeps.remaining import find_remaining

    _check_devices(runs, out)
    fingerprints = _prepare_data(runs)
    stopped_by = launch_locally(name, runs, out, fingerprints, jobs, _train_entry)
    after = find_remaining(runs, out, fingerprints)
    if any(state.is_finished for state in after.states):
        print_table([out], only={run.name for run in runs})
    if not all(state.is_finished for state in after.states):
        print_states(after.states, hide_finished=True)
    if after.runs:
        print("Run the same command to finish what is left.")
        raise typer.Exit(128 + stopped_by if stopped_by else 1)


def _train_entry(entry: "Entry", out: Path) -> "Outcome":
    from lra_bench.config.identity import run_name
    from lra_bench.config.resolve import config_from_dict
    from lra_bench.config.task import load_task
    from lra_bench.data import prepare
    from lra_bench.sweeps.slurm.code import mismatch

    config = config_from_dict(entry.config, f"The manifest entry {entry.name}")
    task = load_task(config.task)
    if run_name(config, task) != entry.name:
        raise mismatch(f"the task {config.task} has changed")
    if prepare(task, download=False).info.fingerprint != entry.data:
        raise mismatch(f"the data of the task {task.name} has changed")

    from lra_bench.training.run import run

    return run(config, out)
