"""A user's layer, task file or record changes after a run has begun."""

import signal
import sys

import pytest

from lra_bench.errors import UserError
from lra_bench.training.run import run
from lra_bench.training.runner.module import ResumableModule
from lra_bench.training.saved import load_run
from tests.training.support import before, completed, tiny, write_task

LAYER = """
import torch

class Layer(torch.nn.Linear):
    def __init__(self, d_model):
        super().__init__(d_model, d_model, bias=True)
"""


@pytest.fixture
def write_layer(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(text):
        sys.modules.pop("my_layer", None)
        (tmp_path / "my_layer.py").write_text(text)

    write(LAYER)
    yield write
    sys.modules.pop("my_layer", None)


@pytest.fixture
def config(task, write_layer):
    return tiny(task, {"model.backbone": "my_layer:Layer"})


def test_a_finished_run_warns_that_its_layer_was_edited(config, write_layer, invoke, tmp_path):
    _, folder = completed(config, tmp_path / "runs")
    commands = [("train", "--config", folder.config_file), ("eval", folder.path)]
    assert not any("edited" in invoke(*command).stderr for command in commands)
    write_layer(LAYER + "# Edited")
    assert all("my_layer:Layer has been edited" in invoke(*command).stderr for command in commands)


def test_a_resumed_run_records_the_edit(config, write_layer, tmp_path):
    with before(ResumableModule, "training_step", lambda *_: signal.raise_signal(signal.SIGTERM)):
        run(config, tmp_path)
    write_layer(LAYER + "# Edited")
    edits = [note for note in completed(config, tmp_path)[0].notes if "edited" in note]
    assert edits == ["The module of my_layer:Layer was edited between steps 1 and 2."]


def test_weights_that_no_longer_fit_are_named(config, write_layer, tmp_path):
    _, folder = completed(config, tmp_path)
    write_layer(LAYER.replace("True", "False"))
    with pytest.raises(UserError, match=r"do not fit the model: Unexpected key.*bias"):
        load_run(folder.path)


def test_another_task_of_the_same_name_leaves_the_run_alone(task, tmp_path):
    record, folder = completed(tiny(task), tmp_path)
    with pytest.raises(UserError, match="would share their runs"):
        run(tiny(write_task(tmp_path / "other", test_label_seed=1)), tmp_path)
    assert folder.read_record() == record


def test_a_run_outlives_the_move_of_its_task(tmp_path):
    record, folder = completed(tiny(write_task(tmp_path / "old")), tmp_path / "runs")
    (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(UserError, match="Write its new path after 'task:'"):
        _ = load_run(folder.path).data
    assert run(tiny(tmp_path / "new" / "tiny.yaml"), tmp_path / "runs").record == record
    folder.config_file.write_text(folder.config_file.read_text().replace("/old/", "/new/"))
    assert load_run(folder.path).data.info.fingerprint == record.data["fingerprint"]


def test_a_damaged_record_can_be_rebuilt_as_its_error_says(task, tmp_path):
    record, folder = completed(tiny(task), tmp_path)
    folder.record_file.write_text("{")
    with pytest.raises(UserError, match="Delete that file"):
        run(tiny(task), tmp_path)
    folder.record_file.unlink()
    with before(ResumableModule, "training_step", lambda *_: pytest.fail("It trained again.")):
        assert completed(tiny(task), tmp_path)[0].metrics == record.metrics
