"""The records in `results/` are those of its sweeps, and must open in every later release."""

import json
import re
import shlex
import shutil
import statistics
from collections import defaultdict
from pathlib import Path

import pytest

from lra_bench.results import load_table
from lra_bench.sweeps.plan import plan_sweep
from lra_bench.sweeps.sweep_file import load_sweep

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
STUDIES = sorted(sweep.stem for sweep in RESULTS.glob("*.yaml"))


@pytest.mark.parametrize("study", STUDIES)
def test_make_results_gives_the_kept_report(invoke, study, tmp_path):
    makefile = (ROOT / "Makefile").read_text().replace("\\\n", "")
    (command,) = re.findall(rf"lra-bench (report results/{study} .*)", makefile)
    shutil.copytree(RESULTS / study, tmp_path / "results" / study)
    invoke(*shlex.split(command))
    report = f"results/{study}.md"
    assert (tmp_path / report).read_text() == (ROOT / report).read_text(), "Run make results."


@pytest.mark.parametrize("study", STUDIES)
def test_the_sweep_still_names_and_chooses_these_runs(study, tmp_path):
    plan = plan_sweep(load_sweep(str(RESULTS / f"{study}.yaml")), {}, tmp_path)
    stages = plan.stages(RESULTS / study, {})
    assert {stages.run_of(slot) for slot in plan.slots} == {folder.name for folder in (RESULTS / study).iterdir()}


def rows(study, *keys):
    """A study's scores on its tasks, by the values of these keys."""
    table = load_table(RESULTS / study, by=[key for key in keys if key != "task"], published="none")
    return {
        frozenset(row[key] for key in keys): row for _, row in table[table["objective"].fillna("") == ""].iterrows()
    }


def percent(row, field="mean"):
    return f"{100 * row[field]:.2f}"


def diagonal_scores(study):
    """By "TASK, RECIPE"."""
    records = [json.loads(path.read_text()) for path in (RESULTS / study).glob("*-diagonal-*/result.json")]
    return {"{task}, {recipe}".format(**run["config"]): percent(run["metrics"]["test"], "accuracy") for run in records}


def cells(page):
    """(row, column, text) for each cell in the page's tables that is not empty."""
    for table in re.findall(r"(?:^\|.*\n)+", (ROOT / page).read_text(), re.MULTILINE):
        header, _, *body = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        for name, *texts in body:
            yield from ((name, column, text) for column, text in zip(header[1:], texts, strict=True) if text)


def quoted_in(column, page="docs/results.md"):
    return {name.replace("`", ""): text for name, heading, text in cells(page) if heading == column}


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_the_quoted_scores_are_those_of_the_records(page):
    kept = rows("tasks", "task", "model.backbone") | rows("synthetic", "task", "model.backbone")
    quoted = [
        (frozenset(name.strip("`") for name in names), text)
        for *names, text in cells(page)
        if all(re.fullmatch(r"`[\w-]+`", name) for name in names)
    ]
    assert quoted
    assert quoted == [(names, percent(kept[names])) for names, _ in quoted]


def test_the_scores_of_the_medium_recipe_are_those_of_the_records():
    kept = {row["task"]: percent(row) for row in rows("medium", "task").values()}
    assert quoted_in("Medium") == kept
    assert quoted_in("Medium", "README.md") == {task: kept[task] for task in kept if not task.endswith("-easy")}


def milliseconds_a_step(study, task, backbone):
    """The median over the runs that tried the rates."""
    costs = [
        json.loads(path.read_text())["cost"] for path in RESULTS.glob(f"{study}/{task}-{backbone}-*seed0-*/*.json")
    ]
    return statistics.median(1000 * cost["train_seconds"] / cost["steps"] for cost in costs)


def test_the_scores_and_costs_at_matched_size_are_those_of_the_records():
    studies = {"backbones-image": ["image"], "backbones-synthetic": ["selective-copying", "mqar", "parity-easy"]}
    expected = defaultdict(list)
    for study, tasks in studies.items():
        for row in sorted(rows(study, "task", "model.backbone").values(), key=lambda row: tasks.index(row["task"])):
            assert row["n"] == 3
            cost = milliseconds_a_step(study, row["task"], row["model.backbone"])
            expected[f"`{row['model.backbone']}`"] += [f"{percent(row)} ± {percent(row, 'std')}", f"{cost:.0f}"]
    quoted = defaultdict(list)
    for name, column, text in cells("docs/results.md"):
        if name != "Chance" and column in ("Image", "Selective copying", "MQAR", "Parity", "ms"):
            quoted[name].append(text)
    assert quoted == expected


def test_the_scores_with_whole_and_cut_kernels_are_those_of_the_records():
    whole, cut = diagonal_scores("tasks") | diagonal_scores("medium"), diagonal_scores("taps")
    assert quoted_in("16 taps") == cut
    assert quoted_in("Whole kernels") == {name: whole[name] for name in cut}


def test_the_scores_by_state_size_and_after_pretraining_are_those_of_the_records():
    kept = rows("hippo", "model.init", "model.d_state")
    columns = {f"N = {size}": [row for names, row in kept.items() if size in names] for size in (4, 16, 64)}
    columns["N = 16, pretrained"] = rows("pretraining", "model.init").values()
    for column, found in columns.items():
        assert found
        assert quoted_in(column) == {row["model.init"]: f"{percent(row)} ± {percent(row, 'std')}" for row in found}


def test_the_readmes_gap_between_initializations_is_that_of_the_records():
    kept = rows("initializations", "model.backbone", "model.init")
    gap = 100 * (kept[frozenset({"dense", "legs"})]["mean"] - kept[frozenset({"dense", "random"})]["mean"])
    assert f"`legs` is {gap:.1f} points above" in (ROOT / "README.md").read_text()
