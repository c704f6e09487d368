import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint

import lra_bench
from lra_bench.errors import UserError
from lra_bench.runs import RunFolder
from lra_bench.training.lightning import SequenceModule
from tests.training.support import as_srun_tasks, assert_same_run, curves, load, tiny_arguments


def train(task, out, *callbacks, **settings):
    record = lra_bench.train(*tiny_arguments(task, settings), out=out, callbacks=callbacks)
    return record, RunFolder(out / record.name)


def test_importing_the_package_does_not_import_torch():
    script = "import sys, lra_bench; print('torch' in sys.modules, 'train' in dir(lra_bench))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False True\n"


def test_runs_in_threads_with_callbacks_have_the_numbers_of_the_command(task, finished, tmp_path):
    drawing = LambdaCallback(on_train_batch_start=lambda *_: torch.rand(3))
    random_state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        for _, folder in pool.map(lambda name: train(task, tmp_path / name, drawing), "ab"):
            assert_same_run(folder, finished[1])
    assert torch.equal(torch.get_rng_state(), random_state)


def stopped_by_lightnings_callbacks(task, out, devices):
    callbacks = EarlyStopping("val/loss", min_delta=100, patience=1), ModelCheckpoint(monitor="val/loss")
    return train(task, out, *callbacks, **{"train.epochs": 9, "trainer.devices": devices})


@pytest.mark.parametrize("devices", [1, 2])
def test_lightnings_callbacks_can_save_and_stop_a_run_and_the_record_says_so(task, tmp_path, devices):
    record, folder = as_srun_tasks(devices, stopped_by_lightnings_callbacks, task, tmp_path, devices)[0]
    assert (record.status, record.cost["steps"]) == ("completed", 8)
    assert "A callback ended the training early" in record.notes[-1]
    (saved,) = folder.path.glob("checkpoints/*.ckpt")
    assert (
        SequenceModule.load_from_checkpoint(saved).model.state_dict().keys()
        == load(folder.best_checkpoint)["model"].keys()
    )


def test_a_callback_may_stop_between_two_rows_of_the_curves(task, tmp_path):
    record, folder = train(
        task, tmp_path, LambdaCallback(on_train_batch_end=lambda trainer, *_: setattr(trainer, "should_stop", True))
    )
    assert [(row["step"], bool(row["val/loss"])) for row in curves(folder)] == [("1", True)]
    assert record.selection["step"] == 1


@pytest.mark.parametrize(("callbacks", "steps"), [(None, 8), (EarlyStopping("val/loss", stopping_threshold=100), 4)])
def test_callbacks_may_be_one_or_none_as_for_a_trainer(task, tmp_path, callbacks, steps):
    assert lra_bench.train(*tiny_arguments(task, {}), out=tmp_path, callbacks=callbacks).cost["steps"] == steps


def test_a_failure_raises_and_ctrl_c_raises_once_the_run_is_saved(task, tmp_path):
    with pytest.raises(UserError, match=r"(?s)ZeroDivisionError.*run\.log"):
        train(task, tmp_path, LambdaCallback(on_train_start=lambda *_: 1 / 0))
    with pytest.raises(KeyboardInterrupt):
        train(task, tmp_path, LambdaCallback(on_after_backward=lambda *_: signal.raise_signal(signal.SIGINT)))
    assert load(next(tmp_path.glob("*/last.ckpt")))["state"]["step"] == 1


def test_callbacks_that_other_ranks_cannot_be_given_are_refused(task, tmp_path):
    from_a_notebook = type("Mine", (pl.Callback,), {"__module__": "__main__"})()
    for callback in (from_a_notebook, LambdaCallback(on_train_start=lambda *_: None)):
        with pytest.raises(UserError, match=type(callback).__name__):
            train(task, tmp_path, callback, **{"trainer.devices": 2})
    assert not list(tmp_path.iterdir())
