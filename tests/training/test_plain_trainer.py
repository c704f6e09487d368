"""The module and the data module under a Trainer that the runner has no part in."""

import csv
import os
import pickle
from unittest import mock

import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import LambdaCallback, LearningRateMonitor
from pytorch_lightning.loggers import CSVLogger
from torch.utils.data import DataLoader

import lra_bench
from lra_bench.errors import UserError
from lra_bench.objectives.scoring import Scorer
from lra_bench.training.lightning import SeedEachStep, SequenceModule, collate
from tests.training.support import SIZES, as_srun_tasks, before, load, tiny_arguments, write_task

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")


def trainer(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return pl.Trainer(accelerator="cpu", enable_model_summary=False, **quiet | options)


def build(task, settings=None):
    return lra_bench.build(*tiny_arguments(task, settings))


def test_each_step_has_its_own_dropout_each_epoch_its_own_order_and_all_is_logged(task, tmp_path):
    module, data = build(task)
    probe, draws, epochs = next(iter(data.test_dataloader())), set(), [[], []]

    def note(trainer, module, batch, _):
        epochs[trainer.current_epoch] += batch.inputs[:, 0, 0].tolist()
        draws.add(module(probe.inputs, probe.lengths)[0, 0].item())

    callbacks = [LambdaCallback(on_train_batch_start=note), LearningRateMonitor()]
    with mock.patch("torch.optim.adam.adam"):  # The weights stay, so only dropout can change the outputs.
        trainer(max_epochs=2, logger=CSVLogger(tmp_path), log_every_n_steps=1, callbacks=callbacks).fit(module, data)
    assert len(draws) == 8
    assert epochs[0] != epochs[1]
    assert sorted(epochs[0]) == sorted(epochs[1]) == sorted(example.inputs[0, 0].item() for example in data.train_set)
    with next(tmp_path.rglob("metrics.csv")).open() as file:
        columns = csv.DictReader(file).fieldnames
    assert {"train/loss", "train/accuracy", "val/loss", "val/accuracy", "lr-AdamW/ssm"} <= set(columns)


def test_with_seeded_steps_it_trains_as_the_runner_does_also_from_its_own_checkpoint(task, finished, tmp_path):
    def save(trainer, _):
        trainer.save_checkpoint(tmp_path / f"{trainer.current_epoch}.ckpt")

    for resumed_from in (None, tmp_path / "0.ckpt"):
        module, data = build(task)
        callbacks = [SeedEachStep(0), LambdaCallback(on_train_epoch_end=save)]
        trainer(max_epochs=2, callbacks=callbacks).fit(module, data, ckpt_path=resumed_from)
        expected = load(finished[1].last_checkpoint)["model"]
        torch.testing.assert_close(module.model.state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("regression", [False, True])
def test_a_checkpoint_alone_gives_the_same_scores_and_predictions(tmp_path, regression):
    task = write_task(tmp_path / "task", regression=regression)
    module, data = build(task)
    fitter = trainer(max_epochs=1)
    fitter.test(module, data, verbose=False)  # What is cached under inference mode must not stop the training.
    fitter.fit(module, data)
    fitter.save_checkpoint(tmp_path / "own.ckpt")
    task.unlink()
    again = SequenceModule.load_from_checkpoint(tmp_path / "own.ckpt", weights_only=True)
    (scores,) = trainer().test(again, data, verbose=False)
    assert [scores] == fitter.test(module, data, verbose=False)
    assert scores.keys() == {"test/loss", "test/mse" if regression else "test/accuracy"}

    predictions = torch.cat(trainer().predict(again, data))
    outputs = torch.cat([again.eval()(inputs[None], lengths[None]) for inputs, lengths, _ in data.test_set])
    torch.testing.assert_close(predictions, outputs if regression else outputs.softmax(1))


@pytest.mark.parametrize("paired", [False, True])
def test_a_loader_of_ones_own_gives_the_same_scores(tmp_path, paired):
    module, data = build(write_task(tmp_path, paired=paired))
    trainer(max_epochs=1).fit(module, DataLoader(data.train_set, batch_size=5, shuffle=True, collate_fn=collate))
    own, ours = (
        trainer().test(module, loader, verbose=False)[0]
        for loader in (DataLoader(data.test_set, batch_size=50, collate_fn=collate), data.test_dataloader())
    )
    assert own == pytest.approx(ours, rel=1e-5)


def test_loaders_without_targets_are_predicted(task):
    module, data = build(task)
    unlabelled = DataLoader([(batch.inputs, batch.lengths) for batch in data.predict_dataloader()], batch_size=None)
    ours, own = trainer().predict(module, [data.predict_dataloader(), unlabelled])
    assert torch.equal(torch.cat(own), torch.cat(ours))


def test_the_module_and_the_data_can_be_pickled_after_a_fit_as_spawned_ranks_need(task):
    module, data = build(task)
    trainer(max_steps=1).fit(module, data)
    copies = pickle.loads(pickle.dumps((module, data)))
    assert trainer().test(*copies, verbose=False) == trainer().test(module, data, verbose=False)


def test_a_large_split_reaches_the_metrics_in_pieces_and_scores_the_same(task):
    module, data = build(task)
    trainer().test(module, data, verbose=False)
    whole, pieces = module.scores, []
    with (
        mock.patch("lra_bench.training.lightning.module.NUMBERS_IN_UPDATE", 60),
        before(Scorer, "update", lambda _, outputs, targets: pieces.append(outputs.numel())),
    ):
        trainer().test(module, data, verbose=False)
    assert pieces == [60, 60, 60, 22]
    assert module.scores == pytest.approx(whole, rel=1e-12)


def test_the_kernels_train_after_a_validation_that_broke_off(task):
    module, data = build(task)
    with pytest.raises(ZeroDivisionError):
        trainer(callbacks=[LambdaCallback(on_validation_batch_end=lambda *_: 1 / 0)]).validate(module, data)
    module(*list(next(iter(data.val_dataloader())))[:2]).sum().backward()
    assert all(parameter.grad is not None for parameter in module.parameters())


def test_overfit_batches_repeats_one_whole_batch(task):
    seen = []
    note = LambdaCallback(on_train_batch_start=lambda trainer, module, batch, _: seen.append(batch.inputs))
    trainer(max_epochs=2, overfit_batches=1, callbacks=[note]).fit(*build(task))
    assert seen[0].ndim == 3
    assert torch.equal(*seen)


def test_a_trainer_without_an_end_needs_the_length_of_the_schedule(task):
    with pytest.raises(UserError, match=r"train\.schedule_steps"):
        trainer(max_epochs=-1).fit(*build(task))


def gradients_and_scores(task, ranks):
    if ranks > 1:
        os.environ["LOCAL_RANK"] = os.environ["SLURM_PROCID"]  # Tells Lightning that its ranks are running already.
    module, data = build(task, {"model.dropout": 0, "train.lr": 1e-12, "train.ssm_lr": 0})
    gradients = []

    def note(*_):
        gradients.append([each.grad.numpy().copy() for each in module.parameters()])

    fitter = trainer(max_epochs=1, devices=ranks, callbacks=[LambdaCallback(on_before_optimizer_step=note)])
    fitter.fit(module, data)
    # A loader that is made apart from any Trainer is shared out too.
    fitter.test(module, build(task)[1].test_dataloader(), verbose=False)
    return gradients, module.scores, sum(map(len, fitter.predict(module, data)))


def test_lightnings_own_ddp_gives_one_ranks_gradients_and_scores_each_example_once(task):
    expected_gradients, expected, _ = gradients_and_scores(task, 1)
    results = as_srun_tasks(2, gradients_and_scores, task, 2)
    for gradients, scores, _ in results:
        torch.testing.assert_close(gradients, expected_gradients, rtol=1e-3, atol=2e-6)
        assert scores == pytest.approx(expected, rel=1e-2)
        assert scores["examples"] == SIZES["test"]
    assert sum(predicted for *_, predicted in results) == SIZES["test"]
