"""What `lra-bench sweep` does with a study, and prints."""

from lra_bench.study.entry import train_entry
from lra_bench.study.planning import Study
from lra_bench.sweeps.display import print_states
from lra_bench.sweeps.local import launch_locally
from lra_bench.sweeps.remaining import find_remaining
from lra_bench.sweeps.slurm.profile import Profile
from lra_bench.sweeps.slurm.scheduler import max_array_size
from lra_bench.sweeps.slurm.submission import submit_sweep
from lra_bench.sweeps.status import planned_runs

_SIGNALLED = 128  # A shell's exit status for a signal is this plus its number.


def submit(study: Study, profile: Profile) -> None:
    array_size = max_array_size()  # First, so that an absent Slurm is noticed before any data is prepared.
    before = submit_sweep(study.name, study.runs, study.out, study.prepare_data(), profile, array_size)
    if all(state.is_finished for state in before.states):
        _print_results(study)


def train_here(study: Study, jobs: int) -> int:
    """Returns the command's exit status."""
    study.require_devices()
    fingerprints = study.prepare_data()
    stopped_by = launch_locally(study.name, study.runs, study.out, fingerprints, jobs, train_entry)
    after = find_remaining(study.runs, study.out, fingerprints)
    if any(state.is_finished for state in after.states):
        _print_results(study)
    if not all(state.is_finished for state in after.states):
        print_states(after.states, hide_finished=True)
    if not after.runs:
        return 0
    print("Run the same command to finish what is left.")
    return _SIGNALLED + stopped_by if stopped_by else 1


def _print_results(study: Study) -> None:
    from lra_bench.results.terminal import print_table

    print_table([study.out], planned_runs, only={run.name for run in study.runs})
