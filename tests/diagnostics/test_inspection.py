import numpy as np
import pytest
from PIL import Image

from lra_bench.diagnostics.inspection import LayerView, view_layers
from lra_bench.errors import UserError
from tests.models.building import tiny

SHORT = ["task=delay", "model.d_model=8", "model.d_state=8", "train.max_steps=3"]


@pytest.mark.parametrize("backbone", ["dense", "dplr"])
def test_legs_shows_its_known_eigenvalues_and_timescales(backbone):
    view = view_layers(tiny(backbone, d_state=4, dt_min=0.01, dt_max=0.01))[0]
    np.testing.assert_allclose(np.sort_complex(view.eigenvalues[0]), [-4, -3, -2, -1], atol=1e-3)
    np.testing.assert_allclose(np.sort(view.timescales[:4]), [25, 100 / 3, 50, 100], rtol=1e-3)
    assert view.unstable_share == 0


def test_gaussian_shows_as_unstable():
    assert 0.3 < view_layers(tiny("dense", init="gaussian", d_state=32))[0].unstable_share < 0.7


def test_reach_counts_the_taps_that_hold_the_energy():
    def reach(kernel):
        return LayerView(None, None, None, np.array([kernel], dtype=float)).reach

    assert [reach([1, 0, 0, 0]), reach([1, 1, 1, 0]), reach([1, 1, 1, np.inf])] == [1, 3, 4]


@pytest.mark.parametrize(("trains_a", "drifts"), [("true", True), ("false", False)])
def test_a_run_is_plotted_before_and_after_training(invoke, tmp_path, trains_a, drifts):
    invoke("train", *SHORT, f"model.train_a={trains_a}")
    (run,) = tmp_path.glob("runs/*")
    layers = [line.split() for line in invoke("inspect", run).stdout.splitlines() if line[:1].isdigit()]
    assert [layer[-1] != "0.00%" for layer in layers] == [drifts, drifts]
    assert Image.open(run / "inspect.png").width > 1000


def test_a_run_that_diverged_shows_its_start(invoke, tmp_path):
    invoke("train", *SHORT, "model=dense", "model.init=gaussian", "model.dt_min=1", "model.dt_max=1")
    (run,) = tmp_path.glob("runs/*")
    assert "initial only" in invoke("inspect", run, "--output", "start.pdf").stdout
    assert (tmp_path / "start.pdf").read_bytes().startswith(b"%PDF")


def test_a_baseline_has_nothing_to_inspect():
    with pytest.raises(UserError, match="Only a dense, dplr or diagonal model"):
        view_layers(tiny("transformer"))
