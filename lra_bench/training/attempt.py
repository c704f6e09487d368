"""One rank's share of one attempt at a run: restore, train, test, and describe what came of it."""

import logging
import math
import platform
import signal
import traceback
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
import torch

import lra_bench
from lra_bench.config.plugins import edited_plugins, plugin_digests
from lra_bench.config.resolve import config_to_dict
from lra_bench.config.schema import RunConfig
from lra_bench.config.task import Task, redefines_bundled_task
from lra_bench.data import prepare
from lra_bench.data.prepared import DataInfo
from lra_bench.errors import UserError
from lra_bench.results.record import RunFolder, RunRecord
from lra_bench.training.curves import Dashboard, dashboard, no_dashboard
from lra_bench.training.datamodule import TaskData
from lra_bench.training.display import heartbeat, progress_display
from lra_bench.training.engine import lightning_trainer
from lra_bench.training.folder import checkpoint_to_resume, logging_to
from lra_bench.training.metrics import Scorer
from lra_bench.training.module import Learner
from lra_bench.training.optimizer import Schedule
from lra_bench.training.ranks import Ranks, choose_device
from lra_bench.training.saved import load_weights, model_for
from lra_bench.training.signals import Interrupted
from lra_bench.training.state import TrainingState
from lra_bench.training.supervisor import Diverged, Supervisor

logger = logging.getLogger(__name__)

_UNSHARED_NORMS = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d, torch.nn.BatchNorm3d)


@dataclass
class Outcome:
    record: RunRecord
    signal: "signal.Signals | None" = None  # What interrupted the attempt.
    progressed: bool = False  # Whether it saved any new step.
    is_rank_zero: bool = True
    skipped: bool = False  # Whether the run had finished already.


class Attempt:
    def __init__(self, config: RunConfig, task: Task, folder: RunFolder, ranks: Ranks, signals: set[int]) -> None:
        self.config, self.task, self.folder, self.ranks, self.signals = config, task, folder, ranks, signals
        main_metric = "accuracy" if task.objective == "classification" else "mse"
        unscored = {**dict.fromkeys([main_metric, *task.metrics, "loss"]), "examples": 0}
        self.record = RunRecord(
            name=folder.path.name,
            status="failed",
            config=config_to_dict(config),
            task={"name": task.name, "version": task.version, "digest": task.digest},
            metrics={"val": dict(unscored), "test": dict(unscored)},
        )
        self.outcome = Outcome(self.record, is_rank_zero=ranks.is_first)

    def make(self) -> Outcome:
        with logging_to(self.folder, self.ranks.rank):
            try:
                with ExitStack() as stack:
                    self._restore_and_train(stack)
            except Interrupted as interruption:
                self.record.status, self.outcome.signal = "interrupted", interruption.cause
            except Exception as error:
                logger.error("%s", traceback.format_exc())
                cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
                self.record.status, self.record.error = "failed", self.ranks.first_failure(cause)
            logger.info("Ended as %s.", self.record.status)
        return self.outcome

    def _restore_and_train(self, stack: ExitStack) -> None:
        config, ranks = self.config, self.ranks
        prepared = prepare(self.task, download=False)
        self.record.data = _described(prepared.info, self.task)
        fingerprint = prepared.info.fingerprint
        checkpoint = ranks.on_first(lambda: checkpoint_to_resume(self.folder, config, fingerprint))
        state = TrainingState(**checkpoint["state"]) if checkpoint else TrainingState()
        for path in edited_plugins(config.model, state.code):
            state.notes.append(f"The module of {path} was edited between steps {state.step} and {state.step + 1}.")
        state.code = self.record.code = plugin_digests(config.model)
        device = choose_device(config.trainer, ranks.local_rank)
        data = TaskData(prepared, config, state, ranks, device)
        first_step = state.step
        logger.info("Training from step %d of %d on %d × %s.", first_step, data.total_steps, ranks.size, device.type)

        log, displays = self._open_displays(stack, data)
        learner = self._learner(data, device)
        supervisor = Supervisor(learner, data, self.task, self.folder, self.signals, log)
        trainer = stack.enter_context(
            lightning_trainer(config, ranks, device, [supervisor, *displays], data.epochs_left)
        )
        if checkpoint:
            _restore(learner, trainer, checkpoint)
        try:
            divergence = self._train(trainer, learner, data)
            self._test(trainer, learner, data)
        finally:
            self.outcome.progressed = supervisor.saved_step > first_step
            self._record_progress(learner, data)
        self.record.status, self.record.error = "diverged" if divergence else "completed", divergence

    def _open_displays(self, stack: ExitStack, data: TaskData) -> tuple[Dashboard, list[pl.Callback]]:
        if not self.ranks.is_first:
            return no_dashboard, []
        stack.enter_context(heartbeat(self.folder, data.state, data.total_steps))
        log = stack.enter_context(dashboard(self.config, self.folder.path, data.state))
        if not self.config.trainer.progress:
            return log, []
        return log, [stack.enter_context(progress_display(data.state, data.total_steps))]

    def _learner(self, data: TaskData, device: torch.device) -> Learner:
        config, info = self.config, data.data.info
        scorer = Scorer(self.task, info.n_outputs)
        if device.type == "cuda":
            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(device)
        model = model_for(config, info).to(device)
        if backend := model.backend(device):
            self.record.backend = {"name": backend.name, "reason": backend.reason}
        self.record.environment = _environment(device, self.ranks)
        model.recompute = config.trainer.recompute
        if self.ranks.size > 1:
            model.share_norm_statistics()
            if any(isinstance(module, _UNSHARED_NORMS) for module in model.modules()):
                data.state.notes.append("The layer's own batch norm took its statistics from one rank at a time.")
        self.record.notes = list(dict.fromkeys(model.notes + data.state.notes))
        if config.trainer.compile:
            model.compile()
        return Learner(model, scorer, self.ranks, config, Schedule.of(config.train, data.total_steps), data.state)

    def _train(self, trainer: pl.Trainer, learner: Learner, data: TaskData) -> str | None:
        """Returns how the run diverged, if it did."""
        state = learner.state
        try:
            if data.ends_epoch(state.step) and state.validated_step < state.step:
                trainer.validate(learner, datamodule=data, verbose=False)
            if state.step < data.total_steps:
                trainer.fit(learner, datamodule=data)
        except Diverged as divergence:
            logger.info("%s", divergence)
            return str(divergence)
        return None

    def _test(self, trainer: pl.Trainer, learner: Learner, data: TaskData) -> None:
        if best := learner.state.best:
            learner.model.load_state_dict(best["model"])
            trainer.test(learner, datamodule=data, verbose=False)
            self.record.metrics["test"] = _finite(learner.scores)

    def _record_progress(self, learner: Learner, data: TaskData) -> None:
        state, best = learner.state, learner.state.best or {}
        if best:
            self.record.metrics["val"] = _finite(best["scores"])
        self.record.selection = {
            "split": self.config.train.select_on,
            "metric": self.task.select,
            "mode": self.task.select_mode,
            "step": best.get("step"),
            "epoch": best.get("epoch"),
        }
        self.record.cost = {
            "parameters": sum(
                each.numel() * (1 + each.is_complex()) for each in learner.parameters() if each.requires_grad
            ),
            "steps": state.step,
            "total_steps": data.total_steps,
            "train_seconds": state.train_seconds,
            "examples_per_second": state.examples / state.train_seconds if state.train_seconds else None,
            "peak_memory_bytes": state.peak_memory_bytes,
        }


def _restore(learner: Learner, trainer: pl.Trainer, checkpoint: dict[str, Any]) -> None:
    load_weights(learner.model, checkpoint)
    # Only the moments: the groups follow from the config, and whether they are fused from today's device.
    learner.optimizer.load_state_dict(learner.optimizer.state_dict() | {"state": checkpoint["optimizer"]["state"]})
    trainer.precision_plugin.load_state_dict(checkpoint["precision"])


def _described(info: DataInfo, task: Task) -> dict[str, Any]:
    return {
        "fingerprint": info.fingerprint,
        "official": info.official and not redefines_bundled_task(task),
        "chance": info.chance,
        **info.encoding,
    }


def _environment(device: torch.device, ranks: Ranks) -> dict[str, Any]:
    return {
        "lra_bench": lra_bench.__version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "ranks": ranks.size,
        "threads": torch.get_num_threads(),
    }


def _finite(scores: dict[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}
