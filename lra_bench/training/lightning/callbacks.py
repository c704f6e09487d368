"""Callbacks for a Trainer that runs a `SequenceModule`."""

import random
from contextlib import ExitStack
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

_DROPOUT_STREAM = 0x64726F70  # Keeps these seeds apart from everything else that is drawn from a run's seed.


class SeedEachStep(pl.Callback):
    """Seeds the global random streams before each micro-batch, from the step and the rank.

    A run that resumes then has no random state to restore. `first_step` is added to the Trainer's own step.
    """

    def __init__(self, seed: int, first_step: int = 0) -> None:
        self.seed, self.first_step = seed, first_step

    def on_train_batch_start(self, trainer: pl.Trainer, module: pl.LightningModule, batch: Any, batch_idx: int) -> None:
        step, micro_batch = self.first_step + trainer.global_step, batch_idx % trainer.accumulate_grad_batches
        key = [_DROPOUT_STREAM, step, micro_batch, trainer.global_rank, self.seed]
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if module.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)


class FixKernels(pl.Callback):
    """Computes each layer's kernel once for a whole pass of evaluation. The module adds it to its Trainer."""

    def __init__(self) -> None:
        self._fixed = ExitStack()

    def _fix(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self._fixed.enter_context(pl_module.model.fixed_kernels())

    def _release(self, *_: Any, **__: Any) -> None:
        self._fixed.close()

    on_validation_start = on_test_start = on_predict_start = _fix
    # A kernel that stayed fixed after Ctrl-C would take no gradient in the next fit.
    on_validation_epoch_end = on_test_epoch_end = on_predict_epoch_end = on_exception = _release
