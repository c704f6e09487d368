"""Plans and states as plain lines, which stay quick for thousands of runs and can be searched with grep."""

from pathlib import Path

from lra_bench.gpus import visible_gpus
from lra_bench.sweeps.devices import threads_per_job
from lra_bench.sweeps.plan import PlannedRun, describe
from lra_bench.sweeps.remaining import find_remaining, tally
from lra_bench.sweeps.slurm.profile import Profile
from lra_bench.sweeps.status import RunState


def print_states(states: list[RunState], hide_finished: bool = False) -> None:
    shown = [state for state in states if not (hide_finished and state.is_finished)]
    _print_rows([(state.name, state.state, state.detail) for state in shown])
    print(f"{tally(states)}.")
    for error in {state.slurm_error for state in states if state.slurm_error}:
        print(f"Slurm cannot be reached, so submitted runs count as live. {error}")


def print_plan(name: str, runs: list[PlannedRun], out: Path, profile: Profile | None, jobs: int) -> None:
    from lra_bench.sweeps.slurm.submission import preview  # Jinja2 would slow `status` down.

    remaining = find_remaining(runs, out, fingerprints={})
    pairs = zip(runs, remaining.states, strict=True)
    _print_rows([(run.name, state.state, describe(run.settings)) for run, state in pairs])
    print(remaining.summary())
    if profile is None:
        gpus = len(visible_gpus())
        print(f"Runs at a time: {jobs}. Cores for each: {threads_per_job(jobs)}. GPUs: {gpus}.")
    elif remaining.runs:
        submission = preview(name, remaining.runs, out, profile)
        for number, plan in enumerate(submission.plans):
            job = plan.job
            print(
                f"Array {number}: runs {len(plan.runs):,}, at a time {plan.throttle or 'all'}, "
                f"time {job.time}, nodes {job.nodes}; on each node: GPUs {job.gpus_per_node}, "
                f"CPUs {job.cpus_per_task * plan.ranks_per_node}, memory {job.memory or 'by default'}."
            )
        for path, script in submission.scripts.items():
            print(f"\n==> {path} <==\n{script}", end="")


def _print_rows(rows: list[tuple[str, str, str]]) -> None:
    width = max((len(name) for name, _, _ in rows), default=0)
    for name, state, detail in rows:
        print(f"{name:{width}}  {state:11}  {' '.join(detail.splitlines())}".rstrip())
