"""Lay a sweep out as Slurm job arrays and a final report, and submit them."""

import dataclasses
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from lra_bench.config.plugins import import_paths
from lra_bench.files import write_text
from lra_bench.sweeps.manifest import Array, Launch, Manifest, claiming_runs, next_launch
from lra_bench.sweeps.plan import PlannedRun
from lra_bench.sweeps.remaining import Fingerprints, Remaining, find_remaining
from lra_bench.sweeps.slurm import scheduler
from lra_bench.sweeps.slurm.code import code_digests
from lra_bench.sweeps.slurm.profile import Profile, Resources
from lra_bench.sweeps.slurm.script import render


@dataclass
class ArrayPlan:
    """One job array: runs that ask for the same resources."""

    job: Resources
    ranks_per_node: int
    runs: list[PlannedRun]
    throttle: int | None = None
    after: int | None = None  # The position of the plan whose end it waits for.


@dataclass(frozen=True)
class Submission:
    launch: Launch
    plans: list[ArrayPlan]
    arrays: list[Array]
    report_name: str
    scripts: dict[Path, str]  # One for each array, then the report's.


def lay_out(name: str, runs: list[PlannedRun], out: Path, profile: Profile, array_size: int) -> Submission:
    """Writes nothing."""
    launch, plans = next_launch(out, name), _plans(runs, profile, array_size)
    prefix = f"lra-{launch.path.name.partition('-')[2]}-{uuid.uuid4().hex[:8]}"
    arrays, scripts, first = [], {}, 0
    for number, plan in enumerate(plans):
        arrays.append(Array(f"{prefix}-{number}", first, len(plan.runs)))
        scripts[launch.path / f"array-{number}.sbatch"] = render(
            "array", launch, plan.job, array=arrays[-1], plan=plan, profile=profile.settings
        )
        first += len(plan.runs)
    report_name = f"{prefix}-report"
    scripts[launch.path / "report.sbatch"] = render("report", launch, profile.report, job_name=report_name)
    return Submission(launch, plans, arrays, report_name, scripts)


def preview(name: str, runs: list[PlannedRun], out: Path, profile: Profile) -> Submission:
    """The layout for a dry run, which also works away from the cluster."""
    try:
        array_size = scheduler.max_array_size()
    except scheduler.SlurmError:
        array_size = scheduler.DEFAULT_MAX_ARRAY_SIZE
    return lay_out(name, runs, out, profile, array_size)


def submit_sweep(
    name: str,
    runs: list[PlannedRun],
    out: Path,
    fingerprints: Fingerprints,
    profile: Profile,
    array_size: int,
) -> Remaining:
    with claiming_runs(out):
        remaining = find_remaining(runs, out, fingerprints)
        remaining.require_confirmed()
        print(remaining.summary(), flush=True)
        if remaining.runs:
            submission = lay_out(name, remaining.runs, out, profile, array_size)
            _write(submission, remaining)
            _submit(submission, {state.array_id for state in remaining.states if state.array_id})
    return remaining


def _plans(runs: list[PlannedRun], profile: Profile, array_size: int) -> list[ArrayPlan]:
    array_size = min(array_size, profile.settings.max_array_size or array_size)
    groups: dict[tuple[str, int], ArrayPlan] = {}
    for run in runs:
        job, ranks = profile.resources_for(run.task), run.config.trainer.devices
        groups.setdefault((repr(job), ranks), ArrayPlan(job, ranks, [])).runs.append(run)
    plans = [
        dataclasses.replace(group, runs=group.runs[start : start + array_size])
        for group in groups.values()
        for start in range(0, len(group.runs), array_size)
    ]
    if profile.settings.max_concurrent:
        _share_cap(plans, profile.settings.max_concurrent)
    return plans


def _share_cap(plans: list[ArrayPlan], cap: int) -> None:
    """Slurm throttles each array alone, so arrays share the cap by size, or take turns if too many."""
    shares = [1] * len(plans)
    for _ in range(min(cap, sum(len(plan.runs) for plan in plans)) - len(plans)):
        shares[max(range(len(plans)), key=lambda i: len(plans[i].runs) / shares[i])] += 1
    for position, (plan, share) in enumerate(zip(plans, shares, strict=True)):
        plan.throttle, plan.after = share, position - cap if position >= cap else None


def _write(submission: Submission, remaining: Remaining) -> None:
    runs = [run for plan in submission.plans for run in plan.runs]
    plugins = {path for run in runs for path in import_paths(run.config.model)}
    entries = [remaining.entry(run) for run in runs]
    submission.launch.write_manifest(Manifest(entries, submission.arrays, code_digests(plugins)))
    for path, script in submission.scripts.items():
        write_text(path, script)


def _submit(submission: Submission, live_arrays: set[str]) -> None:
    *array_scripts, report_script = submission.scripts
    job_ids: dict[str, str] = {}

    def submit(script: Path, job_name: str, after: list[str]) -> str:
        try:
            job_ids[job_name] = scheduler.submit(script, job_name, after)
        except scheduler.SlurmError as error:
            remedy = f"The script is {script}. Put that right, and run the sweep again for the rest."
            if "--gpus-per-node" in script.read_text() and re.search("gres|gpu", str(error), re.IGNORECASE):
                remedy += " If this cluster takes only --gres, add 'gpu_option: gres' to the profile."
            raise scheduler.SlurmError(f"{error}\n{remedy}") from error
        submission.launch.write_job_ids(job_ids)
        return job_ids[job_name]

    for plan, array, script in zip(submission.plans, submission.arrays, array_scripts, strict=True):
        after = [] if plan.after is None else [job_ids[submission.arrays[plan.after].job_name]]
        print(f"Submitted {array.count:,} as job array {submit(script, array.job_name, after)}.", flush=True)
    report_id = submit(report_script, submission.report_name, [*sorted(live_arrays), *job_ids.values()])
    print(f"Job {report_id} will then write {submission.launch.out / 'report.html'} and report.txt.")
    print(f"Scripts and logs are in {submission.launch.path}.")
