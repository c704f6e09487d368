"""The records in `results/` are those of its sweeps, and must open in every later release."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from lra_bench import catalog
from lra_bench.config.resolve import config_from_dict
from lra_bench.config.spec import RunSpec
from lra_bench.config.task.loading import load_task
from lra_bench.results import load_table
from lra_bench.results.analysis.published import read_rows
from lra_bench.results.load.finding import load
from lra_bench.runs import RunFolder
from lra_bench.runs.ranking import Rankings
from lra_bench.runs.study import read_studies
from lra_bench.sweeps.spec.file import load_sweep
from lra_bench.sweeps.spec.plan import plan_sweep
from lra_bench.sweeps.state.status import planned_runs

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
STUDIES = sorted(sweep.stem for sweep in RESULTS.glob("*.yaml"))


@pytest.mark.parametrize("study", [*STUDIES, "reproduced"])
def test_make_results_gives_the_kept_report(invoke, study, tmp_path):
    recipe = subprocess.check_output(["make", "--dry-run", "results"], cwd=ROOT, text=True)
    (command,) = re.findall(rf"lra-bench (report .* results/{study} .*)", recipe.replace("\\\n", ""))
    shutil.copytree(RESULTS / study, tmp_path / "results" / study)
    invoke(*shlex.split(command))
    report = f"results/{study}.md"
    assert (tmp_path / report).read_text() == (ROOT / report).read_text(), "Run make results."


def records(study):
    return {path.parent.name: RunFolder(path.parent).read_record() for path in RESULTS.glob(f"{study}/*/result.json")}


@pytest.mark.parametrize("study", [*STUDIES, "reproduced", "quickstart"])
def test_each_stored_config_still_gives_its_own_name(study):
    for name, record in records(study).items():
        config = config_from_dict(record.config, name)
        assert RunSpec(config, load_task(config.task, config.edition, config.variant)).name == name


@pytest.mark.parametrize("study", STUDIES)
def test_the_sweep_still_plans_and_chooses_these_runs(study, tmp_path):
    """A change that moves a run's numbers moves its name, so this fails until that run is trained again."""
    plan = plan_sweep(load_sweep(str(RESULTS / f"{study}.yaml")), {}, tmp_path)
    trained = {slot.run for slot in plan.slots if slot.run}
    searches = [search for each in read_studies(RESULTS / study) for search in each.searches]
    assert [[each.runs[0] for each in search.candidates] for search in plan.searches] == [
        [each.runs[0] for each in search.candidates] for search in searches
    ]
    for planned, search in zip(plan.searches, searches, strict=True):
        winner = planned.candidates[search.candidates.index(Rankings(RESULTS / study).winner(search))]
        trained |= set(winner.runs)
    assert trained == records(study).keys()


def rows(study, *keys):
    """A study's scores on its tasks, by the values of these keys."""
    table = load_table(RESULTS / study, by=[key for key in keys if key != "task"], published="none", choose="train.lr")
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


def test_the_demos_table_is_that_of_the_sweeps_records(invoke, tmp_path):
    assert records("quickstart").keys() == plan_sweep(load_sweep("quickstart"), {}, tmp_path).runs.keys()
    scores = re.compile(r"^(?:\w+ / \w+|trivial answer) +\d+\.\d\d(?: ± [\d.]+)?", re.MULTILINE)
    quoted, kept = (
        {" ".join(row.split()) for row in scores.findall(text)}
        for text in ((ROOT / "README.md").read_text(), invoke("report", RESULTS / "quickstart").stdout)
    )
    assert len(quoted) == 8
    assert quoted == kept


def test_the_scores_of_the_medium_recipe_are_those_of_the_records():
    kept = {row["task"]: percent(row) for row in rows("medium", "task").values() if "-easy" not in row["task"]}
    assert quoted_in("Medium") == quoted_in("Medium", "README.md") == kept


def test_the_quoted_trivial_answers_are_those_of_the_records():
    kept = {row["task"]: percent(row, "trivial") for study in STUDIES for row in rows(study, "task").values()}
    quoted = [(name.split("`")[1], text) for name, column, text in cells("docs/results.md") if column == "Chance"]
    assert len(quoted) == 13
    assert quoted == [(task, kept[task]) for task, _ in quoted]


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


@pytest.mark.parametrize(("study", "column"), [("mqar", "MQAR"), ("copying", "Copying"), ("image", "Image")])
def test_the_table_of_backbones_is_that_of_the_records(study, column):
    kept = {
        row["model.backbone"]: row for _, row in load_table(RESULTS / f"backbones-{study}", published="none").iterrows()
    }
    assert {row["n"] for row in kept.values()} == {3}
    assert kept.keys() >= catalog.BACKBONES.keys()
    expected = {name: f"{100 * row['mean']:.1f} ± {100 * row['std']:.1f}" for name, row in kept.items()}
    assert quoted_in(column) == expected | {"Chance": f"{100 * kept['dense']['trivial']:.1f}"}


def test_attention_solves_recall_in_the_table_and_its_states_are_those_of_the_records():
    kept = load_table(RESULTS / "backbones-mqar").set_index("model.backbone")
    assert kept["mean"]["transformer"] > 0.99
    assert quoted_in("State") == {name: f"{size / 4:,.0f}" for name, size in kept["state_bytes"].dropna().items()}


def test_the_readmes_gap_between_initializations_is_that_of_the_records():
    kept = rows("initializations", "model.backbone", "model.init")
    gap = 100 * (kept[frozenset({"dense", "legs"})]["mean"] - kept[frozenset({"dense", "random"})]["mean"])
    assert f"`legs` is {gap:.1f} points above" in (ROOT / "README.md").read_text()


def test_the_reproduced_figures_are_those_of_the_sweeps_records_and_of_the_papers(tmp_path):
    assert records("reproduced").keys() == plan_sweep(load_sweep("reproduce"), {}, tmp_path).runs.keys()
    runs = load([RESULTS / "reproduced"], pytest.fail, planned_runs)
    parents = {run.config["train.parent"] for run in runs}
    expected = {"Ours": {}, "Published": {}, "Steps": {}}
    for run in (run for run in runs if run.name not in parents):
        variant = ", negative_eigenvalues" * bool(run.config.get("model.layer_args.negative_eigenvalues"))
        name = f"{run.column.task}, {run.config['model.backbone']}{variant}"
        (paper,) = (
            row.figures[run.column.task]
            for row in read_rows()
            if row.protocol and row.is_related(run) and row.speaks_of(run)
        )
        spread = f" ± {100 * paper.deviation:.1f}" if paper.deviation else ""
        expected["Ours"][name] = f"{100 * run.test:.2f}"
        expected["Published"][name] = f"{100 * paper.mean:.4g}{spread}"
        expected["Steps"][name] = f"{run.cost['steps']:,.0f}"
    assert {column: quoted_in(column, "docs/published.md") for column in expected} == expected


PEERS = {"diagonal": "S4D", "dplr": "S4", "dense": "S4"}


def timings(folder):
    """For each record: its part, its shape, and each contender's median time."""
    for path in sorted(folder.glob("*.json")):
        record = json.loads(path.read_text())
        seconds = {each["contender"].split("label=")[-1]: each["median_seconds"] for each in record["measurements"]}
        yield (
            record["measurements"][0]["part"],
            [record["setup"][key] for key in ("batch", "width", "longest")],
            seconds,
        )


def block_gains(folder):
    blocks = [seconds for part, _, seconds in timings(folder) if part == "block"]
    return [seconds[peer] / seconds[ours] for seconds in blocks for ours, peer in PEERS.items()]


def test_the_times_beside_the_reference_are_those_of_the_records():
    expected = []
    for part, shape, seconds in timings(RESULTS / "speed"):
        row = [part.capitalize(), ", ".join(f"{size:,}" for size in shape)]
        for name, time in seconds.items():
            row.append(f"{1000 * time:,.0f}" + (f" ({seconds[PEERS[name]] / time:.1f}×)" if name in PEERS else ""))
        expected.append(f"| {' | '.join(row)} |")
    page = (ROOT / "docs/speed.md").read_text()
    assert sorted(re.findall(r"^\| (?:Block|Step) .*", page, re.MULTILINE)) == sorted(expected)


def test_the_ranges_of_speed_are_those_of_the_records():
    xeon, zen5 = block_gains(RESULTS / "speed"), block_gains(RESULTS / "speed/zen5")
    page = (ROOT / "docs/speed.md").read_text()
    assert f"**{min(xeon):.1f} to {max(xeon):.0f} times**" in page
    assert f"Zen 5 it is {min(zen5):.1f} to {max(zen5):.0f} times" in page
    assert f" to {max(xeon + zen5):.0f} times as fast" in (ROOT / "README.md").read_text()
