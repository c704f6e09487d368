"""Which runs of a sweep are left to launch."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from lra_bench.config.resolve import config_to_dict
from lra_bench.errors import UserError
from lra_bench.runs import RunFolder, State
from lra_bench.sweeps.manifest import LAUNCHES, Entry
from lra_bench.sweeps.plan import PlannedRun
from lra_bench.sweeps.status import RunState, run_states

Fingerprints = dict[str, str]  # Of today's data, by task reference.


@dataclass(frozen=True)
class Remaining:
    states: list[RunState]  # One for each run of the sweep.
    runs: list[PlannedRun]  # Those that are neither finished nor live.
    fingerprints: Fingerprints
    out: Path

    def entry(self, run: PlannedRun) -> Entry:
        attempts = RunFolder(self.out / run.name).attempts()
        return Entry(run.name, config_to_dict(run.config), self.fingerprints[run.config.task], attempts)

    def summary(self) -> str:
        return f"{tally(self.states)}. To launch: {len(self.runs):,}."

    def require_confirmed(self) -> None:
        """Refuse to go on while Slurm cannot say which runs are live."""
        if doubtful := [state for state in self.states if state.slurm_error]:
            raise UserError(
                f"Cannot tell whether {len(doubtful):,} submitted runs are live, so nothing was launched. "
                f"{doubtful[0].slurm_error}\nTry again when Slurm answers. If those jobs are gone for good, "
                f"delete their folder under {self.out / LAUNCHES}."
            )


def find_remaining(runs: list[PlannedRun], out: Path, fingerprints: Fingerprints) -> Remaining:
    """A task without a fingerprint is taken to have unchanged data."""
    known = {state.name: state for state in run_states(out)} if out.is_dir() else {}
    states = []
    for run in runs:
        state = known.get(run.name, RunState(run.name, State.MISSING))
        if state.is_finished and state.data != fingerprints.get(run.config.task, state.data):
            state = RunState(run.name, State.MISSING, detail="its result is from other data")
        states.append(state)
    left = [run for run, state in zip(runs, states, strict=True) if not (state.is_finished or state.is_live)]
    return Remaining(states, left, fingerprints, out)


def tally(states: list[RunState]) -> str:
    counts = Counter(state.state for state in states).most_common()
    runs = "1 run" if len(states) == 1 else f"{len(states):,} runs"
    return f"{runs}: {', '.join(f'{count:,} {state}' for state, count in counts)}"
