import numpy as np
import pytest

from lra_bench.errors import UserError
from lra_bench.results.findings import find
from lra_bench.results.terminal import print_table

BEST, CLOSE, BEHIND = [0.90, 0.92, 0.91], [0.91, 0.90, 0.905], [0.70, 0.721, 0.708]


@pytest.fixture
def three_rows(add_seeds):
    for init, scores in (("legs", BEST), ("lin", CLOSE), ("random", BEHIND)):
        add_seeds(scores, {"model.init": init})


def test_a_task_opens_with_what_the_seeds_can_and_cannot_tell(three_rows, add_run, prose):
    add_run(0.5, {"model.init": "fout"})
    assert prose("--by", "model.init").startswith(
        "image legs has the highest mean accuracy, 91.00%. The seeds tell it from random, but not from lin. "
        "Telling it from fout takes at least 3 seeds in common."
    )


def test_the_lowest_error_leads_and_ties_share_the_lead(add_run, prose):
    for init, error in (("a", 1.5e-6), ("b", 1.5e-6), ("c", 0.2)):
        add_run(error, {"model.init": init}, selection={"metric": "mse", "mode": "min"})
    assert "a and b share the lowest mean mse, 1.5e-06." in prose("--by", "model.init")


def test_equal_rows_are_seldom_told_apart():
    random = np.random.default_rng(0)
    studies = [{row: dict(enumerate(random.normal(size=3))) for row in range(4)} for _ in range(1000)]
    # Picking the best after seeing the scores costs a little more than the nominal 5%.
    assert 0.01 < np.mean([bool(find(study).behind) for study in studies]) < 0.12


def test_latex_sets_the_best_and_its_equals_in_bold_under_the_users_names(three_rows, report):
    names = ["dplr / legs=S4", "dplr=DPLR", "lin=Δ=1", "image=sCIFAR", "accuracy=Top-1", "model / init=Layer"]
    options = [part for name in names for part in ("--name", name)]
    text = report("--format", "latex", "--label", "tab:init", "--title", "Starts", *options).stdout
    assert r"\caption{Starts. S4 has the highest mean Top-1" in text
    assert r"\label{tab:init}" in text
    lines = dict(line.split(" & ")[:2] for line in text.splitlines() if " & " in line)
    assert lines["Layer"] == r"Top-1 \%"
    assert lines["S4"].startswith(r"\textbf{\underline{91.00}}")
    assert lines[r"DPLR / $\Delta$=1"].startswith(r"\textbf{90.50}")
    assert lines["DPLR / random"].startswith("70.97")


def test_each_latex_table_has_its_own_label(three_rows, add_run, report):
    add_run(task="text")
    text = report("--format", "latex", "--baseline", "model.init=legs").stdout
    labels = [part.partition("}")[0] for part in text.split(r"\label{")[1:]]
    assert labels == ["tab:results", "tab:results-text", "tab:results-image", "tab:results-image-comparison"]


def test_a_comparison_names_its_baseline_in_each_row(three_rows, prose):
    assert "dplr / random dplr / legs -20.03" in prose("--baseline", "model.init=legs")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--name", "lges=x"), "nothing called 'lges'. Did you mean 'legs'"),
        (("--name", "legs"), "Write OLD=NEW"),
        (("--format", "latex", "--label", r"}\input{x"), "--label cannot be"),
        (("--label", "tab:x"), "is for LaTeX"),
    ],
)
def test_mistaken_names_are_refused(add_run, report, arguments, message):
    add_run()
    with pytest.raises(UserError, match=message):
        report(*arguments)


def test_diverged_seeds_are_given_with_their_cause(add_seeds, rows, prose):
    add_seeds(BEST)
    add_seeds([None] * 3, {"model.init": "random"}, status="diverged", error="The loss was not finite by step 50.")
    assert rows("--baseline", "model.init=legs")[1]["verdict"] == "diverged"
    assert rows("--baseline", "model.init=random")[0]["verdict"] == "baseline diverged"
    assert "3 diverged. Seeds 0, 1 and 2: The loss was not finite by step 50." in prose()


def test_the_table_after_a_sweep_reads_at_once(runs, add_seeds, rows, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    written = add_seeds([0.497, 0.675], {"model.init": "random"}, task="delay", data={"official": False, "chance": 0.1})
    print_table([runs], lambda folder: (), {run.path.name for run in written})
    text = capsys.readouterr().out
    assert (text.count("model / init"), "unofficial" in text, "58.60 ± 12.59" in text) == (1, False, True)
    assert [(row["low"], row["high"]) for row in rows()] == [(0, 1)]


def test_costs_stay_together_in_a_narrow_terminal(add_seeds, report):
    add_seeds([0.99, 1.0], {"model.backbone": "diagonal", "model.init": "gaussian"})
    headings = [line.split()[3:] for line in report(width=80).stdout.splitlines() if line.startswith("model / init")]
    assert [line[0] for line in headings] == ["accuracy", "params"]
