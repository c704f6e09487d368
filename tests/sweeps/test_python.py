"""`lra_bench.sweep`, and the other ways in which a sweep starts outside a terminal."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lra_bench.errors import UserError
from lra_bench.study import sweep
from lra_bench.sweeps.local import launch_locally
from lra_bench.sweeps.status import run_states

# No `if __name__ == "__main__"`, as in most scripts.
SCRIPT = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
from lra_bench.study import sweep

print("The script starts.")
before = dict(os.environ)
runs = ThreadPoolExecutor().submit(sweep, "tiny.yaml", "seed=[0,1]", out="runs").result()
assert (list(runs["seed"]), set(runs["state"])) == ([0, 1], {"completed"})
assert runs["test"].between(0, 1).all()
assert sweep("tiny.yaml", "seed=1", out="runs")["test"].item() == runs["test"][1]
assert os.environ == before and "torch" not in sys.modules
"""


def test_a_script_sweeps_from_a_thread_and_gets_its_own_runs(tiny_sweep, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    process = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout.count("The script starts.") == 1
    assert "[2/2]" in process.stdout
    assert "To launch: 0." in process.stdout


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["model.d_modle=4"], {}, r"Did you mean 'model\.d_model'"),
        ([], {"jobs": 0}, "at least 1"),
        ([], {"out": "~no-such-user/runs"}, "~no-such-user/runs starts with the home folder of an unknown user"),
        (["task=~no-such-user/task.yaml"], {}, "~no-such-user/task.yaml starts with"),
    ],
)
def test_a_mistake_is_raised_before_anything_is_written(tiny_sweep, tmp_path, monkeypatch, arguments, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        sweep(tmp_path / tiny_sweep, *arguments, **options)
    assert not (tmp_path / "runs").exists()


def test_the_launchers_refusal_is_raised(tiny_sweep, tmp_path):
    (tmp_path / "runs/_sweeps/001-old").mkdir(parents=True)
    (tmp_path / "runs/_sweeps/001-old/manifest.json").write_text("{")
    with pytest.raises(UserError, match=r"manifest\.json cannot be read"):
        sweep(tmp_path / tiny_sweep, out=tmp_path / "runs")


def refuse(entry, out):
    raise UserError("not today")


def test_the_launcher_works_outside_the_main_thread(seeds, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # So that the worker is spawned, and imports no torch.
    handler = signal.getsignal(signal.SIGINT)
    with ThreadPoolExecutor() as pool:
        pool.submit(launch_locally, "s", seeds(1), tmp_path, {"delay": "today"}, 1, refuse).result()
    assert [(state.state, state.detail) for state in run_states(tmp_path)] == [("failed", "not today")]
    assert signal.getsignal(signal.SIGINT) is handler
