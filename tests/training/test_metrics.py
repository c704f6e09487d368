import dataclasses
import math
import sys

import pytest
import torch

from lra_bench.config.task import load_task
from lra_bench.config.task_schema import Metric
from lra_bench.errors import UserError
from lra_bench.training.metrics import Scorer

OUTPUTS = torch.tensor([[0.0, 3.0], [0.0, 1.0], [0.0, 0.5], [0.0, -1.0], [0.0, -2.0]])
TARGETS = torch.tensor([1, 0, 1, 1, 0])


def scorer(path, n_outputs=2, objective="classification", **args):
    metrics = {"own": Metric(path, args)}
    return Scorer(dataclasses.replace(load_task("delay"), metrics=metrics, objective=objective), n_outputs)


@pytest.mark.parametrize(
    ("path", "args", "expected"),
    [
        ("torchmetrics.AUROC", {"task": "binary"}, 4 / 6),
        ("torchmetrics.classification.BinaryF1Score", {}, 2 / 3),
        (
            "torchmetrics.Recall",
            {"task": "multiclass", "num_classes": 2, "average": "macro"},
            (2 / 3 + 1 / 2) / 2,
        ),
    ],
)
def test_a_metric_gets_the_outputs_in_the_form_that_it_takes(path, args, expected):
    scoring = scorer(path, **args)
    scoring.scores(-OUTPUTS, TARGETS)
    scores = scoring.scores(OUTPUTS, TARGETS)
    assert (scores["own"], scores["accuracy"], scores["examples"]) == (pytest.approx(expected), 3 / 5, 5)


def test_regression_scores_several_outputs():
    scores = scorer("torchmetrics.MeanAbsoluteError", objective="regression").scores(
        OUTPUTS, OUTPUTS + torch.tensor([1, 3])
    )
    assert scores == {"mse": 5, "own": 2, "loss": 5, "examples": 5}


def test_outputs_that_are_not_finite_have_no_scores():
    scores = scorer("torchmetrics.AUROC", task="binary").scores(OUTPUTS * torch.nan, TARGETS)
    assert all(math.isnan(scores[name]) for name in ("accuracy", "own", "loss"))


@pytest.mark.parametrize(
    ("path", "args", "message"),
    [
        ("torchmetrics.F1Score", {}, "task"),
        ("torchmetrics.F1Score", {"task": "multiclass", "num_classes": 5}, "cannot score 2 outputs"),
        ("torchmetrics.ConfusionMatrix", {"task": "binary"}, "one number"),
        ("torchmetrics.Nothing", {}, "Cannot import"),
    ],
)
def test_a_metric_that_cannot_score_the_task_is_refused_before_training(path, args, message):
    with pytest.raises(UserError, match=message):
        scorer(path, **args)


def test_a_users_metric_may_lie_beside_the_task_file(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "own_metric.py").write_text("from torchmetrics.classification import BinaryPrecision as Own")
    (tmp_path / "task.yaml").write_text("extends: delay\nmetrics: {own: {path: 'own_metric:Own'}}")
    scores = Scorer(load_task(str(tmp_path / "task.yaml")), 2).scores(OUTPUTS, TARGETS)
    assert scores["own"] == pytest.approx(2 / 3)
