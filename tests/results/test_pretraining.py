import shutil

import pytest

from lra_bench.runs.study import Candidate, Round, Search, StudyRecord, write_study

LOSS = {"metric": "loss", "mode": "min"}


@pytest.fixture
def add_pretrained(add_run):
    """Returns the parent. With `embedded`, the child's record tells of it, as training writes it."""

    def add(score, settings=None, seed=0, parent_settings=None, parent_seed=None, embedded=True):
        pretraining = {"train.objective": "masked", "train.mask_rate": 0.5, **(parent_settings or {})}
        cost = {"steps": 500, "train_seconds": 60.0}
        own_seed = seed if parent_seed is None else parent_seed
        parent = add_run(0.3, (settings or {}) | pretraining, seed=own_seed, selection=LOSS, cost=cost)
        record = parent.read_record()
        told = {"parent": {"name": record.name, "config": record.config, "cost": record.cost}} if embedded else {}
        add_run(score, (settings or {}) | {"train.parent": record.name}, seed=seed, **told)
        return parent

    return add


def on_the_task(rows):
    return [row for row in rows if not row["objective"]]


@pytest.mark.parametrize("embedded", [True, False])
def test_pretrained_seeds_pool_with_each_other_alone_and_count_both_phases(
    add_seeds, add_pretrained, rows, prose, embedded
):
    add_seeds([0.6, 0.62])
    for seed, score in enumerate([0.8, 0.82]):
        parent = add_pretrained(score, seed=seed, embedded=embedded)
        if embedded:
            shutil.rmtree(parent.path)
    scratch, pretrained = on_the_task(rows())
    assert [(row["pretraining"], row["n"], row["settings_tried"]) for row in (scratch, pretrained)] == [
        ("none", 2, 1),
        ("masked", 2, 1),
    ]
    assert [pretrained[name] for name in ("steps", "train_seconds", "pretraining_steps")] == [1500, 360, 500]
    assert (scratch["steps"], scratch["pretraining_steps"]) == (1000, None)
    assert "dplr / legs (pretrained: masked) 81.00" in prose()
    assert "its pretraining took 500 steps and 60s." in prose()
    assert "its pretraining took 500 steps." in prose("--no-timings")


def test_a_pretraining_is_not_a_score_on_the_task(add_pretrained, rows, prose):
    add_pretrained(0.8)
    add_pretrained(0.7, parent_settings={"train.mask_rate": 0.15})
    assert [(row["objective"], row["metric"]) for row in rows() if row["objective"]] == [
        ("15% masked", "loss"),
        ("50% masked", "loss"),
    ]
    assert "image, 50% masked pretraining" in prose()
    assert "Test scores" not in prose()


def test_the_pretrainings_budget_and_objective_are_not_tuned_away(add_pretrained, rows):
    add_pretrained(0.7, parent_settings={"train.epochs": 2})
    add_pretrained(0.8, parent_settings={"train.epochs": 8})
    add_pretrained(0.9, parent_settings={"train.objective": "next_step", "train.mask_rate": None})
    assert [row["kept_apart"] for row in on_the_task(rows())] == [
        {"pretraining": "masked", "pretraining.train.epochs": 2},
        {"pretraining": "masked", "pretraining.train.epochs": 8},
        {"pretraining": "next_step"},
    ]


def test_a_rate_that_both_phases_share_is_one_choice(add_pretrained, rows):
    add_pretrained(0.7, {"train.lr": 0.001}), add_pretrained(0.8, {"train.lr": 0.01})
    assert [row["chosen"] for row in on_the_task(rows("--choose", "train.lr"))] == [{"train.lr": 0.01}]
    assert [row["kept_apart"] for row in on_the_task(rows())] == [
        {"pretraining": "masked", "train.lr": rate} for rate in (0.001, 0.01)
    ]


def test_a_rate_is_chosen_even_where_one_value_is_also_the_parents(add_pretrained, rows):
    for score, rate in ((0.7, 0.001), (0.8, 0.01), (0.6, 0.1)):
        add_pretrained(score, {"train.lr": rate}, parent_settings={"train.lr": 0.01})
    assert [row["chosen"] for row in on_the_task(rows("--choose", "train.lr"))] == [{"train.lr": 0.01}]


def test_one_seed_from_two_parents_is_two_runs(add_pretrained, rows):
    add_pretrained(0.7, parent_seed=0), add_pretrained(0.8, parent_seed=1)
    assert [row["mean"] for row in on_the_task(rows())] == [0.7, 0.8]


def test_a_child_whose_parent_is_unknown_still_stands_apart(add_run, rows, prose):
    add_run(0.6), add_run(0.8, {"train.parent": "elsewhere"})
    assert [(row["pretraining"], row["mean"]) for row in rows()] == [("none", 0.6), ("elsewhere", 0.8)]
    assert "costs are of the second phase alone" in prose()


def test_comparisons_meet_a_baseline_that_was_pretrained_alike_or_ask_what_pretraining_adds(
    add_run, add_pretrained, rows, prose
):
    add_run(0.6), add_run(0.61, {"model.init": "random"})
    add_pretrained(0.8), add_pretrained(0.82, {"model.init": "random"})

    def compared(baseline):
        return [row for row in on_the_task(rows("--baseline", baseline)) if "difference" in row]

    assert [row["difference"] for row in compared("model.init=legs")] == pytest.approx([0.01, 0.02])
    assert [row["difference"] for row in compared("pretraining=none")] == pytest.approx([0.2, 0.21])
    assert compared("pretraining=none")[0]["differing_settings"] == {"pretraining": "masked"}
    assert "dplr / random (pretrained: masked) dplr / random≠ +21.00" in prose("--baseline", "pretraining=none")
    assert "pretrained: masked (model.init=random) 82.00" in prose("--by", "pretraining")
    assert "from scratch (model.init=random) 61.00" in prose("--by", "pretraining")


def test_a_search_counts_a_shared_parent_once(runs, add_run, prose):
    parent = add_run(0.3, {"train.objective": "masked"}, selection=LOSS, cost={"steps": 500})
    rates = (0.001, 0.004, 0.01)
    names = [add_run(0.6 + rate, {"train.lr": rate, "train.parent": parent.path.name}).path.name for rate in rates]
    candidates = [Candidate({"train.lr": rate}, [name]) for rate, name in zip(rates, names, strict=True)]
    write_study(runs, StudyRecord("rates", searches=[Search([0], candidates, [Round(3)])]))
    assert "The search took another 2,000 steps" in prose()
