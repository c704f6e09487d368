import math
import sys

import pytest
import torch

from lra_bench.config.schema import TrainConfig
from lra_bench.errors import UserError
from lra_bench.objectives import TaskSpec, build_objective
from lra_bench.objectives.scoring import Scorer, baseline_scores

OUTPUTS = torch.tensor([[0.0, 3.0], [0.0, 1.0], [0.0, 0.5], [0.0, -1.0], [0.0, -2.0]])
TARGETS = torch.tensor([1, 0, 1, 1, 0])


def scorer(path, n_outputs=2, objective="classification", folders=(), **args):
    task = TaskSpec(objective, 1, n_outputs, metrics={"own": {"path": path, "args": args}}, folders=list(folders))
    return Scorer(build_objective(task, TrainConfig()))


def scored(scorer, outputs, targets, size=2):
    scorer.reset()
    for chunk in zip(outputs.split(size), targets.split(size), strict=True):
        scorer.update(*chunk)
    return scorer.compute()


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
    scored(scoring, -OUTPUTS, TARGETS)
    scores = scored(scoring, OUTPUTS, TARGETS)
    assert (scores["own"], scores["accuracy"], scores["examples"]) == (pytest.approx(expected), 3 / 5, 5)


def test_regression_scores_several_outputs():
    scores = scored(
        scorer("torchmetrics.MeanAbsoluteError", objective="regression"), OUTPUTS, OUTPUTS + torch.tensor([1, 3])
    )
    assert scores == {"mse": 5, "own": 2, "loss": 5, "examples": 5}


def test_outputs_that_are_not_finite_have_no_scores():
    scores = scored(scorer("torchmetrics.AUROC", task="binary"), OUTPUTS * torch.nan, TARGETS)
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
    assert scored(scorer("own_metric:Own", folders=[tmp_path]), OUTPUTS, TARGETS)["own"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("size", [1, 7, 64])
def test_scores_do_not_depend_on_how_the_split_is_cut(size):
    generator = torch.Generator().manual_seed(size)
    outputs, targets = torch.randn(200, 5, generator=generator), torch.randint(5, (200,), generator=generator)
    scoring = scorer("torchmetrics.AUROC", 5, task="multiclass", num_classes=5)
    scores = scored(scoring, outputs, targets, size)
    assert scores == pytest.approx(scored(scoring, outputs, targets, 200), rel=1e-12)
    assert scores["loss"] == pytest.approx(
        -outputs.double().log_softmax(1)[range(200), targets].mean().item(), rel=1e-12
    )


def test_the_trivial_baseline_is_the_commonest_class_or_the_mean_of_the_training_targets():
    classes, values = (
        build_objective(TaskSpec(name, 1, 3), TrainConfig()) for name in ("classification", "regression")
    )
    scores = baseline_scores(classes, torch.tensor([1, 1, 0]), torch.tensor([0, 0, 1, 2]))
    assert (scores["accuracy"], scores["loss"]) == (1 / 4, pytest.approx(-math.log(2 * 2 * 3 * 1 / 6**4) / 4))
    scores = baseline_scores(values, torch.tensor([[0.0, 0, 0], [2, 4, 6]]), torch.tensor([[1.0, 2, 6]]))
    assert scores["mse"] == 3
