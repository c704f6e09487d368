"""Score a saved run."""

import dataclasses
from contextlib import nullcontext

import torch

from lra_bench.training.datamodule import TaskData
from lra_bench.training.engine import lightning_trainer
from lra_bench.training.metrics import Scorer
from lra_bench.training.module import Evaluator
from lra_bench.training.ranks import Ranks, choose_device
from lra_bench.training.saved import SavedRun
from lra_bench.training.state import TrainingState


def evaluate(saved: SavedRun, split: str, stride: int = 1) -> dict[str, float]:
    """The scores on one split, keeping every `stride`-th step. Uses a GPU unless the run forbade it."""
    settings = saved.config.trainer
    if settings.accelerator == "cpu" or not torch.cuda.is_available():
        precision = "32" if settings.precision == "16" else settings.precision
        settings = dataclasses.replace(settings, accelerator="cpu", precision=precision)
    # One device now does the work of all, in parts no larger than those that each of them had.
    parts = settings.accumulate * settings.devices * settings.nodes
    config = dataclasses.replace(saved.config, trainer=dataclasses.replace(settings, accumulate=parts))
    ranks, device = Ranks(), choose_device(settings)
    loader = TaskData(saved.data, config, TrainingState(), ranks, device).evaluation_loader(split, stride)
    evaluator = Evaluator(saved.model, Scorer(saved.task, saved.data.info.n_outputs), ranks)
    resampled = saved.model.sampled_at(1 / stride) if stride > 1 else nullcontext()
    with resampled, lightning_trainer(config, ranks, device, callbacks=[]) as trainer:
        trainer.test(evaluator, loader, verbose=False)
    return evaluator.scores
