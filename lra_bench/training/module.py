"""The LightningModule: a model, its loss and its optimizer."""

import random
from contextlib import ExitStack
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from lra_bench.config.schema import RunConfig
from lra_bench.models import SequenceModel
from lra_bench.training.datamodule import LoadedPart
from lra_bench.training.metrics import Scorer
from lra_bench.training.optimizer import Schedule, build_optimizer
from lra_bench.training.ranks import Ranks
from lra_bench.training.state import TrainingState

_DROPOUT_STREAM = 0x64726F70


class _Rows:
    """Rows in one buffer that doubles.

    A small tensor kept from each batch would pin a batch's worth of the CPU's heap, and so fill the memory.
    """

    def __init__(self) -> None:
        self._buffer, self._count = torch.empty(0), 0

    def extend(self, rows: Tensor) -> None:
        start, self._count = self._count, self._count + len(rows)
        if self._count > len(self._buffer):
            kept = self._buffer[:start] if start else rows[:0]
            self._buffer = torch.cat([kept, rows.new_empty(2 * self._count, *rows.shape[1:])])
        self._buffer[start : self._count] = rows

    def take(self) -> np.ndarray:
        rows = self._buffer[: self._count].cpu().numpy()
        self._buffer, self._count = torch.empty(0), 0
        return rows


class Evaluator(pl.LightningModule):
    """Scores a model. After each pass, every rank holds the same `scores`."""

    def __init__(self, model: SequenceModel, scorer: Scorer, ranks: Ranks) -> None:
        super().__init__()
        self.model, self.scorer, self.ranks = model, scorer, ranks
        self.scores: dict[str, float] = {}
        self._answers = _Rows(), _Rows()
        self._fixed_kernels = ExitStack()

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        return self.model(inputs, lengths).float()

    def on_validation_start(self) -> None:
        self._fixed_kernels.enter_context(self.model.fixed_kernels())

    def validation_step(self, part: LoadedPart) -> None:
        if part.examples:
            for rows, new in zip(self._answers, (self(part.inputs, part.lengths), part.targets), strict=True):
                rows.extend(new)

    def on_validation_epoch_end(self) -> None:
        self._fixed_kernels.close()
        own = [rows.take() for rows in self._answers]
        answers = [pair for pair in self.ranks.gather(own) if len(pair[0])]
        outputs, targets = (torch.from_numpy(np.concatenate(column)) for column in zip(*answers, strict=True))
        self.scores = self.scorer.scores(outputs, targets)

    on_test_start = on_validation_start
    test_step = validation_step
    on_test_epoch_end = on_validation_epoch_end


class Learner(Evaluator):
    """Trains a model from `state.step` on. Nothing in a step waits for the device."""

    def __init__(
        self,
        model: SequenceModel,
        scorer: Scorer,
        ranks: Ranks,
        config: RunConfig,
        schedule: Schedule,
        state: TrainingState,
    ) -> None:
        super().__init__(model, scorer, ranks)
        self.config, self.schedule, self.state = config, schedule, state
        # Lightning cannot clip gradients that a fused optimizer unscales for itself.
        clips_scaled_gradients = config.trainer.precision == "16" and config.train.clip_norm is not None
        fused = not clips_scaled_gradients and all(
            parameter.is_cuda and parameter.is_floating_point() for parameter in model.parameters()
        )
        self.optimizer = build_optimizer(model.parameter_groups(), config.train, fused)
        self._totals: Tensor | None = None

    def configure_optimizers(self) -> Any:
        start = self.state.step
        rates = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda done: self.schedule.factor(start + done))
        return {"optimizer": self.optimizer, "lr_scheduler": {"scheduler": rates, "interval": "step"}}

    def on_train_batch_start(self, batch: LoadedPart, batch_idx: int) -> None:
        """Each part seeds the random streams afresh, so a resume has none to restore, on any rank count."""
        position = [self.state.step, batch_idx % self.config.trainer.accumulate, self.ranks.rank]
        seed = int(np.random.SeedSequence([_DROPOUT_STREAM, *position, self.config.seed]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)

    def training_step(self, part: LoadedPart) -> Tensor:
        outputs = self(part.inputs, part.lengths)
        loss = self.scorer.loss(outputs, part.targets)
        self._tally(loss.detach(), outputs.detach(), part.targets, part.examples)
        # DDP averages over ranks, and Lightning over accumulated parts.
        return loss * (part.examples / part.step_examples * self.ranks.size * self.config.trainer.accumulate)

    def take_totals(self) -> list[float]:
        """All ranks' summed loss, correct answers and examples since the last call. Waits for the device."""
        own = [0.0, 0.0, 0.0] if self._totals is None else self._totals.tolist()
        self._totals = None
        return self.ranks.sum(own)

    def _tally(self, loss: Tensor, outputs: Tensor, targets: Tensor, examples: float) -> None:
        loss = loss.double()
        correct = (outputs.argmax(dim=1) == targets).double().mean() if self.scorer.classifies else 0 * loss
        totals = examples * torch.stack([loss, correct, torch.ones_like(loss)])
        self._totals = totals if self._totals is None else self._totals + totals
