import shutil
import signal

import pytest
import torch

import lra_bench
from lra_bench.errors import UserError
from lra_bench.training.run import run
from lra_bench.training.runner.module import ResumableModule
from lra_bench.training.saved_config import read_config
from tests.training.support import before, completed, folder_of, load, tiny, tiny_arguments, write_task


@pytest.fixture
def parent(finished, tmp_path):
    return shutil.copytree(finished[1].path, tmp_path / "moved")


def test_the_name_follows_the_parent_and_not_its_path(task, finished, parent, tmp_path):
    def name(folder):
        return folder_of(tiny(task, {"train.init_from": folder and str(folder)}), tmp_path).path.name

    _, other = completed(tiny(task, {"train.max_steps": 1}), tmp_path)
    assert name(parent) == name(finished[1].path)
    assert len({name(parent), name(other.path), name(None)}) == 3


def test_a_run_starts_from_the_selected_weights_and_resumes_without_its_parent(task, parent, tmp_path):
    config, expected = tiny(task, {"train.init_from": str(parent)}), load(parent / "best.ckpt")["model"]

    def check_and_stop(module):
        torch.testing.assert_close(module.model.state_dict(), expected, rtol=0, atol=0)
        signal.raise_signal(signal.SIGUSR1)

    with before(ResumableModule, "on_train_start", check_and_stop):
        assert run(config, tmp_path).record.status == "interrupted"
    shutil.rmtree(parent)
    folder = folder_of(config, tmp_path)
    record, resumed = completed(read_config(folder.config_file), tmp_path)
    assert resumed == folder
    assert not any("parent" in note for note in record.notes)


def test_the_record_says_which_weights_were_not_taken(parent, tmp_path):
    config = tiny(write_task(tmp_path, regression=True), {"train.init_from": str(parent), "model.norm": "layer"})
    fresh, unused, other_data = completed(config, tmp_path)[0].notes[-3:]
    assert fresh.endswith("start afresh: head.weight, head.bias.")
    assert unused.endswith("blocks.0.norm.running_mean, blocks.0.norm.running_var.")
    assert "other data" in other_data


def test_a_parent_that_cannot_serve_is_refused(task, parent):
    def build(**settings):
        return lra_bench.build(*tiny_arguments(task, {"train.init_from": parent, **settings}))

    with pytest.raises(UserError, match="No block"):
        build(**{"model.d_model": 6})
    with pytest.raises(UserError, match="starts from another, but"):
        build(**{"train.parent": "another"})
    (parent / "best.ckpt").unlink()
    with pytest.raises(UserError, match=r"best\.ckpt, which is missing"):
        build()
    (parent / "result.json").unlink()
    with pytest.raises(UserError, match="a finished run"):
        build()
