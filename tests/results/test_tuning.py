import random
from pathlib import Path

import pytest

from lra_bench.results import load_table
from lra_bench.results.tables.terminal import print_table
from lra_bench.runs.study import Candidate, Range, Round, Search, StudyRecord, write_study

KEPT = Path(__file__).parents[2] / "results"
RATE = ("--choose", "train.lr")


def test_settings_are_compared_on_the_seeds_that_they_share(add_run, rows, prose):
    for seed, val in enumerate((0.90, 0.80, 0.82)):
        add_run(0.7, {"train.lr": 0.004}, seed=seed, val=val)
    add_run(0.9, {"train.lr": 0.01}, val=0.88)
    assert [(row["chosen"], row["n"]) for row in rows(*RATE)] == [({"train.lr": 0.004}, 3)]
    assert "(val 90.00, n=1) on validation, over train.lr=0.01 (val 88.00, n=1)" in prose(*RATE)


def test_finalists_are_compared_on_all_their_seeds(add_run, rows):
    for rate, vals in ((0.001, [0.5]), (0.004, [0.9, 0.7, 0.7]), (0.01, [0.8, 0.8, 0.8])):
        for seed, val in enumerate(vals):
            add_run(0.7, {"train.lr": rate}, seed=seed, val=val)
    assert rows(*RATE)[0]["chosen"] == {"train.lr": 0.01}


@pytest.mark.parametrize("seed", range(5))
def test_the_first_seeds_winner_keeps_its_row_whatever_follows(add_run, rows, seed):
    draw = random.Random(seed).random
    vals = {rate: draw() for rate in (0.001, 0.002, 0.004, 0.008)}
    winner = max(vals, key=vals.get)
    for rate, val in vals.items():
        add_run(draw(), {"train.lr": rate}, val=val)
    for later in (1, 2):
        add_run(draw(), {"train.lr": winner}, seed=later, val=draw() / 10)
    assert rows(*RATE)[0]["chosen"] == {"train.lr": winner}


@pytest.mark.parametrize(
    ("key", "values", "best", "edge"),
    [
        ("train.lr", (0.001, 0.004, 0.01), 0.01, "highest"),
        ("train.lr", (0.001, 0.004, 0.01), 0.001, "lowest"),
        ("train.lr", (0.001, 0.004, 0.01), 0.004, None),
        ("model.dropout", (0.0, 0.1), 0.0, None),
        ("model.prenorm", (False, True), True, None),
    ],
)
def test_a_winner_at_the_edge_of_its_range_is_marked(add_run, rows, prose, key, values, best, edge):
    for value in values:
        add_run(0.9 if value == best else 0.8, {key: value})
    text = prose("--choose", key)
    assert rows("--choose", key)[0]["at_edge"] == ({key: edge} if edge else {})
    assert (f"edge of its range, with the {edge} {key}" in text, "‡" in text) == (bool(edge), bool(edge))


@pytest.mark.parametrize("options", [(), ("--by", "model"), ("--baseline", "model.init=legs")], ids=" ".join)
@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("model.taps", (16, None)),
        ("train.lr", (0.001, 0.01)),
        ("model.bidirectional", (False, True)),
        ("model.layer_args.kind", ("a", "b")),
        ("trainer.precision", ("32", "bf16")),
        ("train.epochs", (4, 16)),
    ],
)
def test_settings_that_differ_make_rows(add_run, rows, key, values, options):
    add_run(0.6, {key: values[0]}), add_run(0.8, {key: values[1]})
    assert [(row["kept_apart"], row["chosen"], row["mean"]) for row in rows(*options)] == [
        ({key: values[0]}, {}, 0.6),
        ({key: values[1]}, {}, 0.8),
    ]


def test_a_key_that_by_leaves_out_is_not_chosen_over(add_run, runs):
    add_run(0.6), add_run(0.8, {"model.init": "random"}), add_run(0.7, {"model.backbone": "lstm"})
    assert load_table(runs, by="model", published="none")["mean"].tolist() == [0.6, 0.8, 0.7]
    assert load_table(runs, by="model.d_model", published="none")["kept_apart"].tolist() == [
        "model.backbone=dplr, model.init=legs",
        "model.backbone=dplr, model.init=random",
        "model.backbone=lstm",
    ]


def test_only_the_named_key_is_chosen_over(add_run, runs):
    for score, rate, taps in ((0.6, 0.001, 16), (0.7, 0.01, 16), (0.9, 0.001, None), (0.8, 0.01, None)):
        add_run(score, {"train.lr": rate, "model.taps": taps})
    table = load_table(runs, choose="train.lr", published="none")
    assert table[["kept_apart", "chosen", "mean"]].to_numpy().tolist() == [
        ["model.taps=16", "train.lr=0.01", 0.7],
        ["model.taps=null", "train.lr=0.001", 0.9],
    ]


def test_rows_that_differ_in_much_have_short_names_and_a_note(add_run, rows, prose):
    changes = {"train.epochs": 9, "train.lr": 0.1, "model.dropout": 0.1, "model.pool": "last"}
    add_run(0.6), add_run(0.8, changes)
    assert rows()[1]["kept_apart"] == changes
    assert "dplr / legs (train.epochs=9): it also has model.dropout=0.1, model.pool=last, train.lr=0.1." in prose()


def test_a_row_is_not_given_a_setting_that_it_lacks(add_run, rows):
    add_run(0.6, {"model.d_model": 16}), add_run(0.8, {"model.parameters": 5000, "model.d_model": 23})
    assert [row["kept_apart"] for row in rows()] == [
        {"model.parameters": 5000},
        {"model.parameters": None, "model.d_model": 16},
    ]


def test_each_row_of_a_wide_ablation_is_named_by_its_own_change(add_run, report):
    changes = {"model.dropout": 0.1, "model.norm": "layer", "model.pool": "last", "model.taps": 16}
    add_run()
    for key, value in changes.items():
        add_run(0.7, {key: value})
    lines = report("--format", "md").stdout.splitlines()
    assert [line.split(" | ")[0] for line in lines if line.startswith("| dplr")] == [
        "| dplr / legs",
        *(f"| dplr / legs ({key}={value})" for key, value in changes.items()),
    ]


def test_a_setting_that_diverged_on_a_seed_loses_to_one_that_did_not(add_seeds, add_run, rows):
    add_seeds([0.7, 0.7], {"train.lr": 0.001})
    add_run(0.9, {"train.lr": 0.1}), add_run(None, {"train.lr": 0.1}, seed=1, status="diverged")
    assert rows(*RATE)[0]["chosen"] == {"train.lr": 0.001}


def test_nothing_is_chosen_among_candidates_that_all_diverged(runs, add_run, rows, prose):
    rates = [0.1, 1.0]
    names = [add_run(None, {"train.lr": rate}, status="diverged").path.name for rate in rates]
    candidates = [Candidate({"train.lr": rate}, [name]) for rate, name in zip(rates, names, strict=True)]
    write_study(runs, StudyRecord("rates", searches=[Search([0], candidates, [Round(2)], [Range("train.lr", rates)])]))
    assert [(row["chosen"], row["at_edge"], row["settings_tried"]) for row in rows()] == [({}, {}, 2)]
    assert "on validation" not in prose()
    assert "of 2 runs, 2 diverged" in prose()


def test_a_choice_that_moves_the_size_says_so_and_marks_the_overview(add_run, prose):
    add_run(0.6, {"model.layer_args.kind": "narrow"}), add_run(task="text")
    add_run(0.8, {"model.layer_args.kind": "wide"}, cost={"parameters": 400_000})
    text = prose("--choose", "model.layer_args.kind")
    assert "The settings differ in parameters by over 10% (100K to 400K)" in text
    assert "80.00§ (1)" in text


def test_a_comparison_takes_the_baseline_with_its_budget():
    table = load_table(KEPT, baseline="model.init=legs", published="none").set_index(["task", "model.init"])
    (row,) = table.loc[[("image", "lin")]].query("n == 3").to_dict("records")  # The study of one epoch.
    assert row["difference"] == pytest.approx(0.0182, abs=5e-5)
    assert "train.epochs" not in row["differing_settings"]


def test_a_row_with_no_baseline_of_its_budget_is_not_compared(add_run, prose):
    add_run(0.6, {"train.epochs": 1}), add_run(0.8, {"train.epochs": 4})
    add_run(0.7, {"train.epochs": 2, "model.init": "fout"})
    assert "No matching baseline for dplr / fout" in prose("--baseline", "model.init=legs")


@pytest.fixture
def add_search(add_run):
    """Three widths, of which the first is paused and the others tie, but for the loss."""

    def add(settings):
        candidates = []
        for width, status, loss in ((8, "paused", 0.9), (16, "completed", 0.6), (32, "completed", 0.4)):
            scores = {"val": {"accuracy": 0.8, "loss": loss, "examples": 100}}
            run = add_run(width / 40, settings | {"model.d_model": width}, status=status, metrics=scores)
            candidates.append(Candidate({"model.d_model": width}, [run.path.name]))
        return Search([0], candidates[::-1], [Round(2)], [Range("model.d_model", [8, 16, 32])])

    return add


def test_a_tuned_study_chooses_over_what_it_searched_and_gives_each_cell_a_row(runs, add_search, rows, prose):
    write_study(runs, StudyRecord("widths", searches=[add_search({"model.dropout": rate}) for rate in (0.0, 0.1)]))
    assert [(row["kept_apart"], row["chosen"], row["at_edge"], row["mean"]) for row in rows()] == [
        ({"model.dropout": rate}, {"model.d_model": 32}, {"model.d_model": "highest"}, 0.8) for rate in (0.0, 0.1)
    ]
    assert "model.d_model=8 (paused)" in prose()
    assert "The search took another 2,000 steps" in prose()


def test_a_candidate_that_lost_a_round_and_ended_better_is_explained(runs, add_run, rows, prose):
    trained = {
        0.001: add_run(0.1, {"train.lr": 0.001}, status="paused"),
        0.01: add_run(0.9, {"train.lr": 0.01}),
        0.1: add_run(0.8, {"train.lr": 0.1}),
    }
    for run, halfway in zip(trained.values(), (0.1, 0.5, 0.6), strict=True):
        run.curves_file.write_text(f"step,epoch,val/accuracy,val/loss\n500,0,{halfway},1\n")
    candidates = [Candidate({"train.lr": rate}, [run.path.name]) for rate, run in trained.items()]
    search = Search([0], candidates, [Round(3, "1/2")], [Range("train.lr", list(trained))])
    write_study(runs, StudyRecord("rates", searches=[search]))
    assert [row["chosen"] for row in rows()] == [{"train.lr": 0.1}]
    assert "as did any that ended better than the winner" in prose()


def test_a_run_outside_a_search_has_its_own_row(runs, add_search, add_run, rows, prose):
    write_study(runs, StudyRecord("widths", searches=[add_search({})]))
    add_run(0.99, {"model.d_model": 64})
    assert [(row["chosen"], row["mean"]) for row in rows()] == [({}, 0.99), ({"model.d_model": 32}, 0.8)]
    assert "dplr / legs (model.d_model tuned) 80.00" in prose()
    assert [row["mean"] for row in rows("--choose", "model.d_model")] == [0.99]


def test_the_table_after_a_grid_is_not_folded_by_another_sweeps_search(runs, add_search, capsys):
    search = add_search({})
    write_study(runs, StudyRecord("widths", searches=[search]))
    print_table([runs], lambda folder: (), {each.runs[0] for each in search.candidates[:2]}, sweep="grid")
    assert "(model.d_model=16)" in capsys.readouterr().out


def test_an_undecided_search_is_said_to_be(runs, add_search, prose):
    search = add_search({})
    search.candidates.insert(0, Candidate({"model.d_model": 64}, ["not-started"]))
    write_study(runs, StudyRecord("widths", searches=[search]))
    assert "The search is not finished" in prose()
    assert "Chosen on validation" not in prose()


def test_a_damaged_study_is_named_and_its_runs_still_report(runs, add_search, report):
    write_study(runs, StudyRecord("widths", searches=[add_search({})]))
    next(runs.rglob("widths.json")).write_text("{")
    result = report()
    assert "widths.json" in result.stderr
    assert "80.00" in result.stdout


def test_a_width_that_follows_from_the_parameter_count_is_not_a_setting(add_run, rows):
    """A run that has not started has only a guess at its width."""
    for seed, width in enumerate((52, 71)):
        add_run(0.7, {"model.parameters": 20000, "model.d_model": width, "model.is_sized": True}, seed=seed)
    assert [row["n"] for row in rows()] == [2]
