"""What happens between steps: the curves, selection, divergence, checkpoints and stopping."""

import dataclasses
import logging
import math
import resource
import sys
import time
from typing import Any

import pytorch_lightning as pl
import torch

from lra_bench.config.task import Task
from lra_bench.results.record import RunFolder
from lra_bench.training.checkpoint import write_checkpoint
from lra_bench.training.curves import CurvesFile, Dashboard
from lra_bench.training.datamodule import TaskData
from lra_bench.training.module import Learner
from lra_bench.training.signals import STOP_SIGNALS, Interrupted

logger = logging.getLogger(__name__)


class Diverged(Exception):
    """Raised on every rank at the same boundary."""


class Supervisor(pl.Callback):
    """Every rank reaches the same decisions from the same figures. Only rank 0 writes."""

    def __init__(
        self,
        learner: Learner,
        data: TaskData,
        task: Task,
        folder: RunFolder,
        signals: set[int],
        dashboard: Dashboard,
    ) -> None:
        self.learner, self.data, self.task, self.folder = learner, data, task, folder
        self.signals, self.dashboard = signals, dashboard
        self.state, self.ranks, self.config = learner.state, learner.ranks, learner.config
        self.saved_step = self.state.step
        self._saved_at = self._counted_at = time.monotonic()
        # A layer may hold -inf by design, in an attention mask.
        self._watched = [name for name, each in learner.model.state_dict().items() if each.isfinite().all()]
        self._train_columns = ["train/loss", "train/accuracy"] if learner.scorer.classifies else ["train/loss"]
        val_columns = [f"val/{name}" for name in ("loss", *learner.scorer.metrics)]
        self._curves = CurvesFile(folder.curves_file, ["step", "epoch", "lr", *self._train_columns, *val_columns])
        self._publish()

    def on_train_epoch_start(self, *_: Any) -> None:
        self._counted_at = time.monotonic()

    def on_train_batch_end(self, trainer: pl.Trainer, _: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if (batch_idx + 1) % self.config.trainer.accumulate:
            return
        self.state.step += 1
        if self.state.step % self.config.trainer.log_every == 0 or self.data.ends_epoch(self.state.step):
            self._count()
            self._log_training()
        self._save_or_stop_if_asked(trainer)

    def on_validation_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        self._save_or_stop_if_asked(trainer)

    on_test_batch_end = on_validation_batch_end

    def on_validation_end(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        state, scores = self.state, self.learner.scores
        figures = {f"val/{name}": value for name, value in scores.items() if name != "examples"}
        state.curves[-1] |= figures
        state.validated_step = state.step
        weights = self.learner.model.state_dict()
        is_finite = math.isfinite(scores["loss"]) and all(weights[name].isfinite().all() for name in self._watched)
        if is_finite and (state.best is None or self._merit(scores) > self._merit(state.best["scores"])):
            copied = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
            state.best = {
                "step": state.step,
                "epoch": self.data.epoch_of(state.step),
                "scores": scores,
                "model": copied,
            }
        self._publish()
        self.dashboard({"step": state.step, **figures})
        if self.ranks.is_first:
            logger.info("Step %d: %s", state.step, ", ".join(f"{name} {value:.6g}" for name, value in figures.items()))
        if not is_finite:
            raise Diverged(f"The validation loss or the weights were not finite at step {state.step}.")
        self._save(trainer)

    def _merit(self, scores: dict[str, float]) -> tuple[float, float]:
        """Higher is better. The loss breaks a tie, and an undefined metric comes last."""
        value = scores[self.task.select] * (1 if self.task.select_mode == "max" else -1)
        return -math.inf if math.isnan(value) else value, -scores["loss"]

    def _count(self) -> None:
        """Bring the state up to date with the steps taken since the last count."""
        state, totals, now = self.state, self.learner.take_totals(), time.monotonic()
        state.unlogged = [before + added for before, added in zip(state.unlogged, totals, strict=True)]
        state.examples += totals[-1]
        state.train_seconds += now - self._counted_at
        state.peak_memory_bytes = max(state.peak_memory_bytes, _peak_memory(self.learner.device))
        self._counted_at = now

    def _log_training(self) -> None:
        state = self.state
        *sums, examples = state.unlogged
        state.unlogged = [0.0, 0.0, 0.0]
        row = {
            "step": state.step,
            "epoch": self.data.epoch_of(state.step),
            "lr": self.config.train.lr * self.learner.schedule.factor(state.step - 1),
            **{name: total / examples for name, total in zip(self._train_columns, sums, strict=False)},
        }
        state.curves.append(row)
        self.dashboard(dict(row))
        if self.ranks.is_first:
            self._curves.append(row)
        if not math.isfinite(row["train/loss"]):
            raise Diverged(f"The training loss was not finite by step {state.step}.")

    def _save_or_stop_if_asked(self, trainer: pl.Trainer) -> None:
        is_due = time.monotonic() - self._saved_at >= 60 * self.config.trainer.checkpoint_minutes
        due, *votes = self.ranks.sum([is_due, *(number in self.signals for number in STOP_SIGNALS)])
        received = [number for number, count in zip(STOP_SIGNALS, votes, strict=True) if count]
        # A test pass has the selected weights loaded, which are not those to go on from.
        if (due or received) and self.state.step > self.saved_step and not trainer.testing:
            if trainer.training:
                self._count()
            self._save(trainer)
        if received:
            raise Interrupted(received[-1])

    def _save(self, trainer: pl.Trainer) -> None:
        if self.ranks.is_first:
            content = {
                "fingerprint": self.data.data.info.fingerprint,
                "model": self.learner.model.state_dict(),
                "optimizer": self.learner.optimizer.state_dict(),
                "precision": trainer.precision_plugin.state_dict(),
                "state": {field.name: getattr(self.state, field.name) for field in dataclasses.fields(self.state)},
            }
            write_checkpoint(self.folder.last_checkpoint, content)
        self.saved_step, self._saved_at = self.state.step, time.monotonic()

    def _publish(self) -> None:
        """Make `curves.csv` and `best.ckpt` agree with the state."""
        if not self.ranks.is_first:
            return
        self._curves.rewrite(self.state.curves)
        if self.state.best is None:
            self.folder.best_checkpoint.unlink(missing_ok=True)
        else:
            fingerprint = self.data.data.info.fingerprint
            write_checkpoint(self.folder.best_checkpoint, {"fingerprint": fingerprint, **self.state.best})


def _peak_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
