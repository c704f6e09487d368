import itertools
import json
import os

import pytest
from filelock import FileLock

from lra_bench.errors import UserError
from lra_bench.results.record import Progress, RunFolder, RunRecord
from lra_bench.sweeps.manifest import Array, Entry, Manifest, Note, next_launch
from lra_bench.sweeps.remaining import find_remaining
from lra_bench.sweeps.slurm.submission import submit_sweep
from lra_bench.sweeps.status import run_states


class Folder:
    """Writes what launchers and runs write, each file a second after the last."""

    def __init__(self, path):
        self.path, self.clock = path, itertools.count(1_000_000)

    def stamp(self, path):
        os.utime(path, (next(self.clock),) * 2)

    def launch(self, *names, job=None, data="today"):
        launch = next_launch(self.path, "study")
        arrays = [Array("study", 0, len(names))] if job else []
        launch.write_manifest(Manifest([Entry(name, {"seed": 0}, data) for name in names], arrays))
        if job:
            launch.write_job_ids({"study": job})
        self.stamp(launch.manifest_file)
        return launch

    def run(self, name):
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return RunFolder(self.path / name)

    def train(self, name):
        run = self.run(name)
        run.config_file.write_text("seed: 0")
        run.log_file.touch()
        run.write_progress(Progress(1200, 5000, 0.0, "node", 1))
        self.stamp(run.progress_file)
        return run

    def end(self, name, status, data="today", error=None):
        run = self.run(name)
        run.write_record(RunRecord(name, status, {"seed": 0}, data={"fingerprint": data}, error=error))
        self.stamp(run.record_file)

    def states(self):
        return {state.name: state.state for state in run_states(self.path)}

    def details(self):
        return {state.name: state.detail for state in run_states(self.path)}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "out")


def test_every_local_state_is_told_apart(folder):
    names = ["completed", "diverged", "failed", "interrupted", "running", "queued"]
    folder.launch("missing", "lost")
    folder.train("lost")
    launch = folder.launch(*names)
    for name in names[:4]:
        folder.train(name)
        folder.end(name, name, error="out of memory" if name == "failed" else None)
    with FileLock(launch.lock_file), FileLock(folder.train("running").lock_file):
        assert folder.states() == {name: name for name in [*names, "missing", "lost"]}
        assert folder.details()["running"] == "step 1,200 of 5,000"
    assert folder.details()["failed"] == f"out of memory; see {folder.run('failed').log_file}"
    assert folder.states().items() >= {"running": "lost", "queued": "missing"}.items()


def test_an_old_failure_does_not_hide_a_new_attempt(folder):
    folder.launch("a").write_note(0, Note("failed", "killed"))
    folder.end("a", "failed")
    with FileLock(folder.launch("a").lock_file):
        assert folder.states() == {"a": "queued"}
    assert folder.states() == {"a": "failed"}
    folder.train("a")
    assert folder.states() == {"a": "lost"}


def test_runs_without_a_manifest_are_shown_and_a_damaged_one_hides_no_other(folder):
    folder.end("a", "completed")
    folder.run("b").record_file.write_text('{"format_')
    folder.run("not a run")
    assert folder.states() == {"a": "completed", "b": "failed"}
    assert "result.json cannot be read" in folder.details()["b"]


def test_only_what_is_neither_finished_on_todays_data_nor_live_is_left(folder, seeds):
    runs = seeds(7)
    completed, diverged, live, failed, interrupted, stale, new = (run.name for run in runs)
    for name, status in {completed: "completed", diverged: "diverged", failed: "failed"}.items():
        folder.end(name, status)
    folder.end(interrupted, "interrupted")
    folder.end(stale, "completed", data="yesterday")
    with FileLock(folder.train(live).lock_file):
        left = find_remaining(runs, folder.path, {"delay": "today"}).runs
    assert [run.name for run in left] == [failed, interrupted, stale, new]


def test_a_run_that_is_queued_again_for_new_data_is_live(folder):
    folder.end("a", "completed", data="yesterday")
    with FileLock(folder.launch("a").lock_file):
        assert folder.states() == {"a": "queued"}


def test_a_manifest_from_a_later_release_is_refused(folder):
    manifest = folder.launch("a").manifest_file
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(UserError, match="Upgrade lra-bench"):
        folder.states()


def test_slurm_says_what_is_live_and_accounting_how_the_rest_ended(folder, stub, monkeypatch):
    (folder.launch(*"abcdefghi", job="7").logs / "7_7.log").touch()
    folder.train("a")
    monkeypatch.setenv("SQUEUE_PARTITION", "elsewhere")
    queue = "study|7_0|RUNNING|None\nstudy|7_1|PENDING|Priority\nstudy|7_2|A_NEW_STATE|None"
    history = "study|7_3|OUT_OF_MEMORY\nstudy|7_4|NODE_FAIL\nstudy|7_[5-6%2]|CANCELLED by 0\nstudy|7_7|RUNNING"
    stub("squeue", f'[ "$SQUEUE_PARTITION" ] || echo "{queue}"')
    stub("sacct", f'echo "{history}"')
    expected = ["running", "queued", "queued", "failed", "lost", "interrupted", "interrupted", "lost"]
    assert list(folder.states().values()) == [*expected, "missing"]
    assert folder.details()["a"] == "step 1,200 of 5,000; job 7_0"
    assert folder.details()["d"] == "job 7_3 ended as OUT_OF_MEMORY"


def test_a_run_that_ends_while_slurm_is_asked_is_not_lost(folder, stub):
    folder.launch("a", job="7")
    folder.end("a", "completed")
    record = folder.run("a").record_file
    record.rename(record.with_suffix(".later"))
    stub("squeue", f"mv '{record.with_suffix('.later')}' '{record}'")
    stub("sacct")
    assert folder.states() == {"a": "completed"}


def test_an_unreachable_slurm_leaves_jobs_live_and_submits_nothing(folder, seeds, profile, stub):
    runs = seeds(3)
    folder.launch(*(run.name for run in runs), job="7")
    folder.end(runs[0].name, "completed")
    folder.end(runs[1].name, "interrupted")
    stub("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    submitted = stub("sbatch", "echo 8")
    assert list(folder.states().values()) == ["completed", "queued", "queued"]
    with pytest.raises(UserError, match=r"nothing was launched.*Unable to contact slurm controller"):
        submit_sweep("study", runs, folder.path, {"delay": "today"}, profile(), array_size=10)
    assert not submitted.exists()
