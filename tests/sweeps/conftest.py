import os

import pytest
import yaml

from lra_bench.sweeps.expand import expand
from lra_bench.sweeps.plan import plan_runs
from lra_bench.sweeps.slurm.profile import load_profile
from lra_bench.sweeps.sweep_file import load_sweep, parse_sweep_overrides


@pytest.fixture
def points(tmp_path):
    """Expand the text of a sweep file."""

    def points(text, *overrides):
        (tmp_path / "study.yaml").write_text(text)
        return expand(load_sweep(str(tmp_path / "study.yaml")), parse_sweep_overrides(overrides))

    return points


@pytest.fixture
def profile(tmp_path):
    def profile(**content):
        (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(content))
        return load_profile(str(tmp_path / "cluster.yaml"))

    return profile


@pytest.fixture
def seeds():
    """Plan one run for each of so many seeds."""
    return lambda count: plan_runs([{"task": "delay", "seed": seed} for seed in range(count)])


@pytest.fixture
def stub(tmp_path, monkeypatch):
    """Put a shell script on the PATH under a command's name. Returns the file that logs its arguments."""
    folder = tmp_path / "stubs"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def stub(name, body=""):
        (folder / name).write_text(f'#!/bin/bash\necho "$*" >> "$0.calls"\n{body}\n')
        (folder / name).chmod(0o755)
        return folder / f"{name}.calls"

    return stub


@pytest.fixture
def tiny_sweep(tmp_path):
    """`tiny.yaml` in the working folder of the `lra_bench` fixture: one run, of a fraction of a second."""
    (tmp_path / "short.yaml").write_text(
        "source: {kind: delay, length: 16, lag: 4, hold: 2, size: {train: 640, val: 32, test: 32}}\n"
        "input: {kind: tokens}\n"
    )
    (tmp_path / "tiny.yaml").write_text(
        """
base:
  task: short.yaml
  model: diagonal
  model.d_model: 4
  model.d_state: 4
  model.n_layers: 1
  train.max_steps: 3
  trainer.accelerator: cpu
"""
    )
    return "tiny.yaml"
