"""The records in `results/` are those of its sweeps, and must open in every later release."""

import re
from pathlib import Path

import pytest

from lra_bench.results import load_table
from lra_bench.sweeps.plan import plan_sweep
from lra_bench.sweeps.sweep_file import load_sweep

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
STUDIES = {"tasks": [], "synthetic": [], "initializations": ["--baseline", "model.init=legs", "--published", "none"]}


@pytest.mark.parametrize("study", STUDIES)
def test_the_table_follows_from_the_records(invoke, study):
    report = invoke("report", RESULTS / study, "--format", "md", *STUDIES[study])
    assert report.stdout == (RESULTS / f"{study}.md").read_text(), "Run make results."


@pytest.mark.parametrize("study", STUDIES)
def test_the_sweep_still_names_these_runs(study, tmp_path):
    planned = plan_sweep(load_sweep(str(RESULTS / f"{study}.yaml")), {}, tmp_path)
    assert set(planned.runs) == {folder.name for folder in (RESULTS / study).iterdir()}


def means(study, *keys):
    table = load_table(RESULTS / study, published="none")
    return {frozenset(row[key] for key in keys): 100 * row["mean"] for _, row in table.iterrows()}


def quoted_scores(page):
    """The figures in the page's tables whose row and column are each one name in backticks."""
    for table in re.findall(r"(?:^\|.*\n)+", (ROOT / page).read_text(), re.MULTILINE):
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        for row in rows:
            for column, cell in zip(header[1:], row[1:], strict=True):
                if cell and all(re.fullmatch(r"`[\w-]+`", name) for name in (row[0], column)):
                    yield frozenset(name.strip("`") for name in (row[0], column)), cell


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_the_quoted_scores_are_those_of_the_records(page):
    kept = means("tasks", "task", "model.backbone") | means("synthetic", "task", "model.backbone")
    quoted = list(quoted_scores(page))
    assert quoted
    assert quoted == [(names, f"{kept[names]:.2f}") for names, _ in quoted]


def test_the_readmes_gap_between_initializations_is_that_of_the_records():
    kept = means("initializations", "model.backbone", "model.init")
    gap = kept[frozenset({"dense", "legs"})] - kept[frozenset({"dense", "random"})]
    assert f"`legs` is {gap:.1f} points above" in (ROOT / "README.md").read_text()
