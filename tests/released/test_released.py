"""What users stored with a release, and the programs that they wrote against it, keep working. See pin.py."""

import csv
import inspect
import json
import pkgutil
import shutil
from pathlib import Path

import pytest
import torch
import typer

from lra_bench.cli import app
from lra_bench.config.settings import KEYS
from lra_bench.config.task import load_task
from lra_bench.data import prepare
from lra_bench.errors import UserError
from lra_bench.training.saved import load_run
from tests.released import pin

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))
RUNS = [(release, path.parent.name) for release in RELEASES for path in sorted(release.glob("finished/*/result.json"))]
FUNCTIONS = [(release, name) for release in RELEASES for name in torch.load(release / "computed.pt")["program"]]

each_release = pytest.mark.parametrize("release", RELEASES, indirect=True, ids=lambda path: path.name)


def for_each(pairs):
    ids = [f"{release.name}-{name}" for release, name in pairs]
    return pytest.mark.parametrize(("release", "name"), pairs, indirect=["release"], ids=ids)


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_close(found, expected, tolerance=1e-4):
    """The tolerance allows for another processor's rounding."""
    if isinstance(expected, dict):
        for key in expected:
            assert_close(found[key], expected[key], tolerance)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
    elif isinstance(expected, torch.Tensor | float):
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)
    else:
        assert found == expected


def curves(folder):
    with (folder / "curves.csv").open() as file:
        return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]


def test_every_release_has_its_runs():
    assert len(RUNS) >= 9 * len(RELEASES) > 0


@for_each(RUNS)
def test_a_finished_run_scores_the_same(release, name, invoke):
    folder = release / "finished" / name
    assert_close(pin.outputs(folder), torch.load(release / "computed.pt")["outputs"][name])
    for split, scores in read_json(folder / "result.json")["metrics"].items():
        words = invoke("eval", folder, "--split", split).stdout.replace(",", "").split()
        assert f"on {scores.pop('examples')} examples" in " ".join(words)
        assert_close({metric: float(words[words.index(metric) + 1]) for metric in scores}, scores, 2e-4)


@for_each(RUNS)
def test_an_interrupted_run_resumes_to_the_uninterrupted_result(release, name, invoke):
    resumed, whole = release / "interrupted" / name, release / "finished" / name
    steps = []
    with pin.register_optimizer_step_post_hook(lambda *_: steps.append(None)):
        assert invoke("train", "--config", resumed / "config.yaml", "--out", resumed.parent).exit_code == 0
    found, expected = (read_json(folder / "result.json") for folder in (resumed, whole))
    assert len(steps) == expected["cost"]["steps"] - pin.STOP_AT_STEP
    assert (found["name"], found["status"]) == (name, "completed")
    for section in ("metrics", "selection", "task", "data"):
        assert_close(found[section], expected[section], 1e-3)
    assert_close(curves(resumed), curves(whole), 1e-3)
    assert_close(pin.outputs(resumed), torch.load(release / "computed.pt")["outputs"][name], 1e-3)


@for_each(RUNS)
def test_a_finished_run_exports(release, name):
    saved, expected = load_run(release / "finished" / name), torch.load(release / "computed.pt")["outputs"][name]
    inputs, lengths, _ = saved.data.split("test").batch(range(len(expected)))
    length = inputs.shape[2 if saved.data.info.paired else 1]
    lengths = torch.full((len(inputs),), length) if lengths is None else torch.from_numpy(lengths)
    program = saved.export(length).module()
    for count in (1, len(inputs)):
        assert_close(program(torch.from_numpy(inputs[:count]), lengths[:count]), expected[:count])


@each_release
@pytest.mark.parametrize("sample", ["reviews.csv", "pairs.jsonl", "waves.npz", "shapes.zip"])
def test_a_finished_run_predicts_its_split_and_raw_files(release, invoke, sample):
    folder = min(release.glob(f"finished/{Path(sample).stem}-*"))
    outputs = torch.load(release / "computed.pt")["outputs"][folder.name]
    expected = outputs if outputs.shape[1] == 1 else outputs.softmax(1)
    for paths in ([], [f"samples/{sample}"]):
        invoke("predict", folder, *paths, "--output", "out.csv")
        with Path("out.csv").open() as file:
            rows = list(csv.DictReader(file))
        columns = [name for name in rows[0] if name.startswith("probability_")] or ["prediction"]
        found = torch.tensor([[float(row[name]) for name in columns] for row in rows])
        assert len(found) == (40 if paths else len(expected))
        assert (found[:, None] - expected).abs().amax(2).amin(0).max() < 1e-4


@each_release
def test_every_model_scores_inputs_longer_than_it_was_trained_on(release, invoke):
    task = {"extends": "study/reviews.yaml", "source": {"path": "samples/reviews.csv"}, "input": {"max_length": 64}}
    Path("longer.yaml").write_text(json.dumps(task))
    for folder in release.glob("finished/reviews-*"):
        saved = load_run(folder)
        split = saved.encoding.prepare(load_task("longer.yaml")).split("train")
        inputs, lengths, targets = map(torch.from_numpy, split.batch(range(len(split))))
        assert lengths.max() > saved.data.info.max_length
        printed = invoke("eval", folder, "--task", "longer.yaml", "--split", "train", "--format", "json").stdout
        loss = torch.nn.functional.cross_entropy(saved.model(inputs, lengths), targets)
        assert_close(json.loads(printed)["metrics"]["loss"], loss.item())


@each_release
def test_a_config_that_is_cut_off_is_refused(release):
    file = min(release.glob("finished/*/config.yaml"))
    lines = file.read_text().splitlines(keepends=True)
    for count in range(len(lines)):
        file.write_text("".join(lines[:count]))
        with pytest.raises(UserError, match="delete it"):
            load_run(file.parent)


@each_release
def test_damage_to_prepared_data_is_noticed(release):
    folder = min(release.glob("finished/recall-*"))
    targets = load_run(folder).data.folder / "targets.npy"
    sound = targets.read_bytes()
    targets.write_bytes(sound[:-64] + bytes(64))
    assert (load_run(folder).data.folder / "targets.npy").read_bytes() == sound


@each_release
def test_a_sweep_finds_its_runs_finished(release, invoke):
    records = {path: path.read_bytes() for path in release.glob("finished/*/result.json")}
    assert f"{len(records)} completed" in invoke("status", "finished").stdout
    assert invoke("sweep", "study/sweep.yaml", "--out", "finished").exit_code == 0
    assert {path: path.read_bytes() for path in release.glob("finished/*/result.json")} == records


@each_release
def test_a_manifest_names_the_runs_that_are_gone(release, invoke):
    folders = [path.parent for path in release.glob("finished/*/result.json")]
    for folder in folders[:2]:
        shutil.rmtree(folder)
    shown = invoke("status", "finished").stdout
    assert f"{len(folders) - 2} completed, 2 missing" in shown


@each_release
def test_interrupted_runs_are_shown_as_interrupted(release, invoke):
    assert f"{len(list(release.glob('interrupted/*')))} interrupted" in invoke("status", "interrupted").stdout


@each_release
def test_the_same_files_import_to_the_same_data(release, monkeypatch):
    stored = {run.task.name: run.data for run in map(load_run, release.glob("finished/*-seed*"))}
    monkeypatch.setenv("LRA_BENCH_DATA", str(release / "new-cache"))
    for name, old in stored.items():
        new = prepare(load_task(f"study/{name}.yaml"), list(release.glob(f"samples/{name}.*")))
        assert (new.info.fingerprint, new.classes, new.vocabulary) == (
            old.info.fingerprint,
            old.classes,
            old.vocabulary,
        )


@each_release
def test_settings_give_the_same_run_names(release):
    names = read_json("surface.json")["run_names"]
    assert {settings: pin.name_for(settings) for settings in names} == names


@each_release
def test_every_command_flag_and_key_remains(release):
    surface, flags = read_json("surface.json"), pin.flags(typer.main.get_command(app))
    for command, released in surface["flags"].items():
        assert set(released) <= set(flags[command]), command
    assert set(surface["keys"]) <= set(KEYS)


@each_release
def test_every_python_name_takes_its_released_arguments(release):
    for name, released in read_json("surface.json")["python"].items():
        value = pkgutil.resolve_name(name)
        if released is None:
            continue
        signature, today = inspect.signature(value), {each.lstrip("*") for each in pin.parameters(value)}
        names = [each.lstrip("*").partition("=")[0] for each in released]
        positional = [name for name, each in zip(names, released, strict=True) if not each.startswith("*")]
        assert list(signature.parameters)[: len(positional)] == positional, name
        signature.bind(**dict.fromkeys(names))
        signature.bind(**{each.lstrip("*"): None for each in released if "=" not in each})
        assert {each.lstrip("*") for each in released if "=" in each} <= today, f"A default of {name} has changed."


@for_each(FUNCTIONS)
def test_a_released_program_computes_the_same(release, name):
    found = pin.functions_of(release / "study/program.py")[name]()
    assert_close(found, torch.load(release / "computed.pt")["program"][name], 1e-3 if name == "training" else 1e-4)
