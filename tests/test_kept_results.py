"""The records in `results/` are those of its sweeps, and must open in every later release."""

from pathlib import Path

import pytest

from lra_bench.sweeps.expand import expand
from lra_bench.sweeps.plan import plan_runs
from lra_bench.sweeps.sweep_file import load_sweep

RESULTS = Path(__file__).parents[1] / "results"
STUDIES = {"tasks": [], "initializations": ["--baseline", "model.init=legs", "--published", "none"]}


@pytest.mark.parametrize("study", STUDIES)
def test_the_table_follows_from_the_records(invoke, study):
    report = invoke("report", RESULTS / study, "--format", "md", *STUDIES[study])
    assert report.stdout == (RESULTS / f"{study}.md").read_text(), "Run make results."


@pytest.mark.parametrize("study", STUDIES)
def test_the_sweep_still_names_these_runs(study):
    planned = plan_runs(expand(load_sweep(str(RESULTS / f"{study}.yaml")), {}), None)
    assert {run.name for run in planned} == {folder.name for folder in (RESULTS / study).iterdir()}
