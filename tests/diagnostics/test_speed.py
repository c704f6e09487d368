"""How measurements are made and reported. No test depends on how long anything takes."""

import json

import pytest
import torch

from lra_bench.diagnostics.speed import benchmark, clock
from lra_bench.diagnostics.speed.contenders import Setup
from lra_bench.errors import UserError

OUTSIDE = "tests.diagnostics.layers:Smoothing,bidirectional=true"
SMALL = ["--batch", 2, "--width", 8, "--state", 4, "--layers", 1, "--repeats", 2, "--limit", 1000, "--device", "cpu"]


@pytest.fixture(autouse=True)
def known_rate(monkeypatch):
    monkeypatch.setattr(clock, "matmul_rate", lambda *_: 1e9)


def test_own_and_outside_layers_come_as_a_table_json_and_a_plot(invoke, tmp_path):
    models = ["--model", f"{OUTSIDE},label=Mine", "--model", "dplr,backend=torch"]
    printed = invoke("speed", *SMALL, *models, "--length", 16, "--length", 64, "--out", "speed").stdout
    found = json.loads((tmp_path / "speed/speed.json").read_text())["measurements"]
    assert len(found) == printed.count(" dplr,backend=torch ") + printed.count(" Mine ") == 6 + 4
    assert all(0 < each["min_seconds"] <= each["median_seconds"] <= each["max_seconds"] for each in found)
    assert all(each["peak_bytes"] > 0 for each in found)
    block = next(each for each in found if (each["part"], each["length"]) == ("block", 64))
    assert block["floor_seconds"] == pytest.approx(3 * 2 * (16 * 8) * (2 * 64) / 1e9)
    assert (tmp_path / "speed/speed.png").read_bytes().startswith(b"\x89PNG")


def test_a_broken_contender_is_named_and_the_rest_are_measured(invoke):
    models = ["--model", f"{OUTSIDE},spam=1", "--model", "diagonal"]
    printed = invoke("speed", *SMALL, *models, "--part", "block", "--length", 16, "--format", "json").stdout
    broken, measured = json.loads(printed)["measurements"]
    assert "spam" in broken["skipped"]
    assert measured["median_seconds"] > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--model", "diagnal"], "Did you mean"), (["--part", "layer"], "--part"), (["--precision", 16], "need a GPU")],
)
def test_a_mistake_is_refused(invoke, arguments, message):
    with pytest.raises(UserError, match=message):
        invoke("speed", *SMALL, *arguments)


def test_contenders_take_turns_and_a_slow_one_is_spared_the_next_length(monkeypatch):
    durations = iter([1.0, 0.3, 9.0, 0.1, 2.0, 0.2, 0.5, 0.5, 0.5])
    monkeypatch.setattr(benchmark, "seconds", lambda *_: next(durations))
    contest = benchmark.Benchmark(["dense", "diagonal"], Setup(2, 8, 4, 1, "32", "cpu"), repeats=3, limit=3, rate=1e9)
    spreads = [(each.min_seconds, each.median_seconds, each.max_seconds) for each in contest.measure("kernel", 16)]
    assert spreads == [(1, 2, 9), (0.1, 0.2, 0.3)]
    assert [each.skipped for each in contest.measure("kernel", 32)] == ["over 3 s", None]


def test_peak_memory_counts_what_is_held_at_once():
    def work():
        kept = torch.empty(1000, dtype=torch.uint8)
        for _ in range(3):
            torch.empty(5000, dtype=torch.uint8)
        return kept

    assert benchmark.peak_bytes(work, torch.device("cpu")) == 6000
