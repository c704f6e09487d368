import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Tests run side by side, and their models are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # The few with two threads must not spin on a busy core.
# Walking the objects that torch and the collected tests leave behind would take a tenth of the tests' time.
gc.set_threshold(50_000)

SLOWEST_FILES = {f"test_{name}.py" for name in ("docs", "slurm", "triton", "local", "current", "learning", "released")}


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that neither worker is left with one at the end."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
    if item.get_closest_marker("slurm") and not (os.environ.get("LRA_BENCH_TEST_SLURM") and shutil.which("sbatch")):
        pytest.skip("needs a Slurm to test on: run the tests through .ci/with-slurm")


@pytest.fixture(scope="session", autouse=True)
def data_cache(tmp_path_factory):
    """One cache for a test session, apart from the user's own."""
    folder = tmp_path_factory.mktemp("data-cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LRA_BENCH_DATA", str(folder))
        yield folder


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("LRA_BENCH_TEST_DATA"):
        pytest.skip("needs real data: set LRA_BENCH_TEST_DATA to the folder that docs/architecture.md describes")
    return Path(os.environ["LRA_BENCH_TEST_DATA"]).resolve()


@pytest.fixture
def lra_bench(tmp_path):
    """Run the command in a fresh process, in `tmp_path`. With `fails=True`, expect an error without a traceback."""

    def run(*arguments, fails=False, env=None):
        process = subprocess.run(
            [sys.executable, "-m", "lra_bench", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"COLUMNS": "200"} | (env or {}),
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert (process.returncode != 0) == fails, process.stdout + process.stderr
        assert "Traceback" not in process.stderr
        return process

    return run


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    """Run the command in this process, in `tmp_path`. A user's mistake is raised."""
    from typer.testing import CliRunner

    from lra_bench.cli import app

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def torch_operations(monkeypatch):
    """Take the path of a GPU or of torch.compile, without the fused CPU operations."""
    monkeypatch.setenv("LRA_BENCH_NATIVE", "0")
