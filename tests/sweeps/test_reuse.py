"""`reuse`: which runs a sweep takes from other folders, what it trains after all, and what a report then says."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import lra_bench
from lra_bench import resources
from lra_bench.errors import UserError
from lra_bench.results import load_runs
from lra_bench.runs import RunFolder, State
from lra_bench.runs.ranking import Rankings
from lra_bench.sweeps.spec.file import load_sweep
from lra_bench.sweeps.state.manifest import launches
from lra_bench.sweeps.state.reuse import copy_runs, find_reusable

PLAIN = "base: {task: delay}\ngrid: {seed: [0, 1]}\n"
HALVED = PLAIN + "tune: {train.lr: [0.0001, 0.001, 0.01, 0.1], halving: 2}\n"
PRETRAINED = PLAIN + "pretrain: {train.objective: masked}\n"
LAYER = "import torch\n\nclass Layer(torch.nn.Linear):\n    def __init__(self, d_model):\n"
LAYER += "        super().__init__(d_model, d_model, bias={})\n"


@pytest.fixture
def old(bench, tmp_path):
    """Train a sweep in the folder `old`, and leave the bench at a new study."""

    def old(text, *overrides):
        bench.out = tmp_path / "old"
        trained = bench.sweep(bench.plan(text, *overrides))
        bench.out = tmp_path / "new"
        bench.out.mkdir()
        return trained

    return old


def take(bench, plan, folder="old"):
    fingerprints = {run.task.identity: bench.data for run in plan.runs.values()}
    reuse = find_reusable(plan, bench.pending(plan), fingerprints, [bench.out.parent / folder])
    copy_runs(reuse, plan, bench.out)
    return reuse


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_only_what_is_new_is_trained_and_the_other_folder_may_go(bench, old, tmp_path):
    baselines, before = old(PLAIN), snapshot(tmp_path / "old")
    plan = bench.plan(PLAIN, "seed=[0,1,2]")
    assert take(bench, plan).lines() == ["Reusing 2 runs from old."]
    assert bench.sweep(plan) == [name for name in plan.runs if name not in baselines]
    assert snapshot(tmp_path / "old") == before
    shutil.rmtree(tmp_path / "old")
    assert not take(bench, plan).taken
    assert list(bench.states().values()) == [State.COMPLETED] * 3
    with pytest.raises(UserError, match=r"no folder .*odl to reuse"):
        take(bench, plan, "odl")


def test_a_run_on_other_data_is_trained_and_the_user_is_told(bench, old):
    baselines = old(PLAIN)
    bench.data, plan = "edited", bench.plan(PLAIN)
    assert take(bench, plan).lines() == [f"Not reused from old, as the data has changed: {', '.join(baselines)}."]
    assert bench.sweep(plan) == baselines


def test_a_stale_run_of_the_study_is_set_aside_for_a_current_one(bench, old):
    (name,) = old(PLAIN, "seed=0")
    bench.data, plan = "earlier", bench.plan(PLAIN, "seed=0")
    bench.sweep(plan)
    bench.data = "today"
    take(bench, plan)
    assert (bench.states(), bench.pending(plan).slots) == ({name: State.COMPLETED}, [])
    assert RunFolder(bench.out / ".set-aside" / f"{name}.1").read_record().data == {"fingerprint": "earlier"}


def test_a_finished_search_is_taken_whole_with_its_winner(bench, old):
    trained = old(HALVED)
    plan = bench.plan(HALVED)
    assert take(bench, plan).taken.keys() == set(trained)
    assert bench.sweep(plan) == []
    assert bench.winners(plan) == [{"train.lr": 0.01}]


@pytest.mark.parametrize("change", ["tune.train.lr=[0.0001,0.001,0.003,0.1]", "tune.halving=false"])
def test_a_changed_search_ends_as_it_would_without_reuse(bench, old, tmp_path, change):
    old(HALVED)
    plan = bench.plan(HALVED, change)
    assert "it was paused" in take(bench, plan).lines()[-1]
    bench.sweep(plan)
    with_reuse = bench.winners(plan), bench.steps()
    bench.out = tmp_path / "afresh"
    bench.sweep(plan)
    assert with_reuse == (bench.winners(plan), bench.steps())


def test_the_seeds_of_a_winner_that_is_yet_to_be_chosen_are_taken(bench, old):
    tuned = PLAIN + "tune: {train.lr: [0.001, 0.01]}\n"
    old(tuned)
    plan = bench.plan(tuned, "tune.train.lr=[0.001,0.01,0.1]")
    take(bench, plan)
    assert [plan.runs[name].config.train.lr for name in bench.sweep(plan)] == [0.1]


@pytest.mark.parametrize("has_weights", [True, False])
def test_a_parent_is_taken_for_a_new_child_only_with_its_weights(bench, old, tmp_path, has_weights):
    parent, _ = old(PRETRAINED, "seed=0")
    if not has_weights:
        RunFolder(tmp_path / "old" / parent).best_checkpoint.unlink()
    plan = bench.plan(PRETRAINED, "seed=0", "train.lr=[0.01,0.5]", "pretrain.train.lr=0.01")
    assert parent in plan.runs
    take(bench, plan)
    assert (parent in bench.sweep(plan)) != has_weights
    assert RunFolder(bench.out / parent).best_checkpoint.exists()


def test_a_parent_that_was_taken_without_weights_stops_a_later_child_at_once(bench, old, tmp_path):
    parent, child = old(PRETRAINED, "seed=0")
    RunFolder(tmp_path / "old" / parent).best_checkpoint.unlink()
    plan = bench.plan(PRETRAINED, "seed=0")
    assert take(bench, plan).taken.keys() == {parent, child}
    shutil.rmtree(bench.out / child)
    shutil.rmtree(tmp_path / "old" / child)
    with pytest.raises(UserError, match="was reused from old, and has no weights"):
        take(bench, plan)


def test_the_files_folders_start_from_its_own(tmp_path):
    (tmp_path / "study.yaml").write_text("reuse: [../old, bundled]")
    assert load_sweep(str(tmp_path / "study.yaml")).reuse == [tmp_path.parent / "old", resources.bundled_results()]
    (tmp_path / "study.yaml").write_text("reuse: {from: old}")
    with pytest.raises(UserError, match="give a folder"):
        load_sweep(str(tmp_path / "study.yaml"))


@pytest.mark.slow
def test_a_bundled_study_is_reused_where_todays_task_is_the_same(invoke, tmp_path):
    kept = resources.bundled_results() / "backbones-copying"
    sweep = ["sweep", f"{kept}.yaml", "model=lru", "--reuse", "bundled"]
    older = invoke(*sweep, "task.source.version=1", "--dry-run").output
    assert "the task selective-copying had another definition there" in older
    foreseen = invoke(*sweep, "--dry-run").output
    assert "Reusing 11 runs from bundled/backbones-copying." in foreseen
    assert "11 runs: 8 paused, 3 completed. To launch: 0." in foreseen
    assert not (tmp_path / "runs").exists()
    assert "Reused from bundled/backbones-copying: lru." in invoke(*sweep).output
    ours, theirs = (load_runs(folder).set_index("name") for folder in (tmp_path / "runs", kept))
    ours = ours[ours["state"] == "completed"]
    assert ours["test"].to_dict() == theirs["test"][ours.index].to_dict()
    with pytest.raises(UserError, match="has no weights"):
        invoke("eval", tmp_path / "runs" / ours.index[0])


@pytest.mark.slow
def test_slurm_gets_only_the_seed_that_the_bundled_winner_lacks(invoke, stub, tmp_path):
    stub("scontrol", "echo 'MaxArraySize = 1001'")
    stub("sbatch", 'wc -l < "$0.calls"')
    sweep = resources.bundled_results() / "backbones-copying.yaml"
    cell = ["model=lru", "seed=[0,1,2,3]"]
    invoke("sweep", sweep, *cell, "--reuse", "bundled", "--slurm", "single-gpu")
    (launch,) = launches(tmp_path / "runs")
    manifest = launch.read_manifest()
    (name,) = map(manifest.stages(Rankings(launch.out)).due, manifest.slots)
    kept = load_runs(launch.out).set_index("seed")
    assert manifest.by_name()[name].settings.items() >= {"seed": 3, "train.lr": kept["train.lr"][1]}.items()


@pytest.mark.slow
def test_real_runs_are_reused_with_their_weights_unless_their_code_was_edited(
    invoke, tiny_sweep, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    (tmp_path / "reused_layer.py").write_text(LAYER.format(True))
    backbones = "model.backbone=[diagonal,'reused_layer:Layer']"
    first = lra_bench.sweep(tiny_sweep, backbones, out="old").set_index("model.backbone")
    (tmp_path / "reused_layer.py").write_text(LAYER.format(False))
    dry_run = invoke("sweep", tiny_sweep, backbones, "--reuse", "old", "--dry-run", "--keep-finished").output
    assert "Not reused from old, as the code of reused_layer:Layer has changed" in dry_run
    runs = lra_bench.sweep(tiny_sweep, backbones, out="deeper/new", reuse="old").set_index("model.backbone")
    shutil.rmtree(tmp_path / "old")

    reused = Path(runs["folder"]["diagonal"])
    assert invoke("eval", reused).exit_code == 0
    assert invoke("train", "--config", reused, "--out", "again").exit_code == 0
    assert load_runs("again")["test/loss"][0] == runs["test/loss"]["diagonal"] == first["test/loss"]["diagonal"]
    rows = json.loads(invoke("report", "deeper/new", "--format", "json").stdout)["rows"]
    costs = {row["model.backbone"]: (row["reused_from"], row["steps"], bool(row["train_seconds"])) for row in rows}
    assert costs == {"diagonal": ("old", 3, False), "reused_layer:Layer": (None, 3, True)}
    assert "measured in another study are left out" in invoke("report", "deeper/new").output
