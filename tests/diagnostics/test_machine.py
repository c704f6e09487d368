import errno
import fcntl

import pytest

from lra_bench.diagnostics.machine import check_site, usable_device


@pytest.fixture
def findings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LRA_BENCH_DATA", str(tmp_path / "data"))
    return lambda: {finding.subject: finding for finding in check_site()}


def failing_with(number):
    def fail(*_):
        raise OSError(number, errno.errorcode[number])

    return fail


def test_a_sound_machine_passes_and_is_left_as_it_was(findings, tmp_path):
    assert [finding for finding in findings().values() if finding.verdict == "FAILED"] == []
    assert not list(tmp_path.iterdir())


def test_a_gpu_that_torch_cannot_use_fails(findings, monkeypatch):
    def compute(_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr("lra_bench.training.runner.devices._compute_on", compute)
    _, verdict, detail = findings()["device"]
    assert (verdict, usable_device().type) == ("FAILED", "cpu")
    assert "driver on your system is too old" in detail


def test_a_folder_without_flock_passes_and_says_so(findings, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing_with(errno.ENOSYS))
    _, verdict, detail = findings()["runs folder"]
    assert verdict == "ok"
    assert "no flock" in detail


def test_a_folder_over_its_quota_fails(findings, monkeypatch):
    monkeypatch.setattr("os.fsync", failing_with(errno.EDQUOT))
    assert [findings()[f"{name} folder"].verdict for name in ("data", "runs")] == ["FAILED"] * 2
