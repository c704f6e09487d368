"""Each metric is set against what a trivial answer scores on that metric."""

import pytest


def scored(metric, mode, trivial=None, name="the commonest class", **others):
    baseline = {"baseline": {"name": name, "test": {metric: trivial, **others}}} if trivial is not None else {}
    return {"selection": {"metric": metric, "mode": mode}, **baseline}


@pytest.mark.parametrize(
    ("objective", "metric", "mode", "trivial", "stuck", "learned"),
    [
        ("classification", "auroc", "max", 0.5, 0.505, 0.87),
        ("tagging", "accuracy", "max", 0.7, 0.705, 0.712),
        ("multilabel", "f1", "max", 0.0, 0.0, 0.3),
        ("regression", "r2", "max", -0.001, -11.56, 0.2),
        ("forecast", "mse", "min", 2e-6, 1.99e-6, 1.5e-6),
        ("masked", "loss", "min", 3.1, 3.2, 2.0),
        ("next_step", "loss", "min", 3.1, 3.09, 3.0),
    ],
)
def test_a_run_is_at_chance_by_its_own_metric(add_run, rows, objective, metric, mode, trivial, stuck, learned):
    for seed, score in enumerate((stuck, learned)):
        metrics = {split: {metric: score, "examples": 500} for split in ("val", "test")}
        options = scored(metric, mode, trivial) | {"objective": objective, "data": {"chance": None}}
        add_run(score, seed=seed, metrics=metrics, **options)
    [row] = rows()
    assert [run["at_chance"] for run in row["candidates"][0]["runs"]] == [True, False]
    assert row["trivial"] == trivial


def test_a_released_record_is_not_judged_by_another_metrics_chance(add_run, rows):
    metrics = {"test": {"auroc": 0.87, "accuracy": 0.96, "examples": 1000}}
    add_run(0.87, metrics=metrics, data={"chance": 0.96}, **scored("auroc", "max"))
    assert [(row["at_chance"], row["trivial"]) for row in rows()] == [(0, None)]


def test_a_test_split_of_one_class_is_marked(add_run, prose):
    add_run(1.0, data={"chance": 1.0})
    assert "100.00!" in prose()
    assert "holds one class only" in prose()


def test_every_metric_stands_beside_its_trivial_score(add_run, prose):
    metrics = {"test": {"mse": 1.2e-6, "mae": 0.0011, "loss": 0.1, "examples": 100}}
    add_run(1.2e-6, metrics=metrics, **scored("mse", "min", 4.5e-6, "the last value", mae=0.0018))
    text = " ".join(prose().replace("─", " ").split())
    assert "trivial answer 4.5e-06 The trivial answer is the last value." in text
    assert "mae dplr / legs 0.0011 trivial answer 0.0018" in text


def test_an_undefined_metric_is_no_score_and_no_divergence_and_the_loss_chooses(add_run, rows):
    for rate, loss in ((0.001, 0.9), (0.01, 0.2)):
        metrics = {split: {"r2": None, "loss": loss, "examples": 9} for split in ("val", "test")}
        undefined = {split: {"r2": "the targets are all equal"} for split in metrics}
        add_run(None, {"train.lr": rate}, metrics=metrics, undefined=undefined, **scored("r2", "max"))
    assert [(row["mean"], row["completed"], row["diverged"], row["chosen"]) for row in rows()] == [
        (None, 1, 0, {"train.lr": 0.01})
    ]


def test_the_models_memory_is_never_mixed_with_a_processs(add_run, prose):
    add_run()
    assert "process" in prose()
    add_run(settings={"model.init": "fout"}, cost={"model_memory_bytes": 12_000_000})
    assert ("12MB" in prose(), "900MB" in prose(), "process" in prose()) == (True, False, False)
