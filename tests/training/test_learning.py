"""Tiny models on a short `delay`: the answer stands 12 steps before the end, and chance is 25%."""

import pytest

from lra_bench.config.resolve import resolve
from tests.training.support import completed

MODEL = {"d_model": 16, "n_layers": 1, "d_state": 16, "dropout": 0.1, "dt_min": 0.02}


def accuracy(folder, backbone, **model):
    task = folder / "short-delay.yaml"
    task.write_text("extends: delay\nsource: {length: 24, lag: 12, hold: 4, symbols: 4, size: {train: 3200, val: 64}}")
    config = resolve({"task": str(task), "model": {"backbone": backbone, **MODEL, **model}, "train.lr": 0.03})
    return completed(config, folder)[0].metrics["test"]["accuracy"]


@pytest.mark.parametrize("backbone", ["dense", "dplr", "diagonal"])
def test_a_model_with_dropout_learns_to_remember(tmp_path, backbone):
    assert accuracy(tmp_path, backbone) > 0.9


def test_a_kernel_cut_short_of_the_lag_stays_at_chance(tmp_path):
    assert accuracy(tmp_path, "diagonal", taps=8) == pytest.approx(0.25, abs=0.05)
    assert accuracy(tmp_path, "diagonal", taps=16) > 0.9
