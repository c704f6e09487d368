"""`sweep`, `status`, and the hidden command that a Slurm job runs."""

from pathlib import Path
from typing import Annotated

import typer

from lra_bench.errors import UserError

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
    from lra_bench.study.planning import plan_study

    if slurm and jobs > 1:
        raise UserError("--jobs is for this machine. With --slurm, set max_concurrent in the profile.")
    study = plan_study(reference, overrides or [], out, slurm)
    if dry_run:
        from lra_bench.sweeps.display import print_plan

        print_plan(study.name, study.runs, study.out, study.profile, jobs)
        return

    from lra_bench.study.command import submit, train_here

    if study.profile:
        submit(study, study.profile)
    else:
        raise typer.Exit(train_here(study, jobs))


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
    from lra_bench.study.entry import train_entry
    from lra_bench.sweeps.manifest import Launch
    from lra_bench.sweeps.slurm.job import run_job

    if not run_job(Launch(launch.resolve()), index, max_requeues, train_entry):
        raise typer.Exit(1)
