"""The interface of an objective. Its defaults give one answer for each sequence, from the pooled features."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn
from torchmetrics import Metric

from lra_bench.config.schema import ModelConfig, TrainConfig
from lra_bench.data.prepared import Split
from lra_bench.errors import UserError
from lra_bench.models import SequenceModel, TaskShape
from lra_bench.objectives.batch import MicroBatch
from lra_bench.objectives.task_spec import TaskSpec


class Loss(NamedTuple):
    """A sum and a count, so that unequal micro-batches add up to the loss of the whole."""

    sum: Tensor
    count: float  # type: ignore[assignment]  # Of the terms in the sum.


class Objective(nn.Module, ABC):
    """Owns the head, the preparation of a batch, the loss, the metrics and the trivial baseline."""

    needs_causal_model: ClassVar[bool] = False  # Whether a later input gives an earlier target away.
    training_metrics: ClassVar[tuple[str, ...]] = ()  # The names of what `training_means` gives.

    def __init__(self, task: TaskSpec, config: TrainConfig) -> None:
        super().__init__()
        self.task = task

    @property
    def shape(self) -> TaskShape:
        """Of the model to build: what its encoder reads and how wide its head is."""
        task = self.task
        return TaskShape(task.max_length, task.n_outputs, task.vocab_size, task.channels, task.paired)

    @property
    def outputs_per_example(self) -> int:
        """The most numbers that `outputs` gives for one example."""
        return self.task.n_outputs

    def check_model(self, model: ModelConfig) -> None:
        if self.needs_causal_model and (model.bidirectional or model.norm == "batch"):
            raise UserError(
                f"The {self.task.objective} objective needs a model that cannot read ahead, as a second direction "
                "and batch norm do. Set model.bidirectional=false and model.norm=layer."
            )

    def prepare(self, batch: MicroBatch) -> MicroBatch:
        """Shift, mask or augment a batch on its device. In training, the step's random streams are already seeded."""
        return batch

    def outputs(self, model: SequenceModel, batch: MicroBatch) -> Tensor:
        """What the head answers, in float32: (batch, n_outputs)."""
        return model(batch.inputs, batch.lengths).float()

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Loss:
        """As it is reported on validation and test, so no setting of a run changes its meaning."""

    def training_loss(self, outputs: Tensor, targets: Tensor) -> Loss:
        """What the optimizer lowers. It has the count of `loss`."""
        return self.loss(outputs, targets)

    def count(self, split: Split, indices: np.ndarray) -> float:
        """The count that `loss` will give for these examples, known before any of them is computed."""
        return len(indices)

    def training_means(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        """A scalar for each of `training_metrics`, cheap enough for every step. It must not wait for the device."""
        return []

    @staticmethod
    @abstractmethod
    def predictions(outputs: Tensor) -> Tensor:
        """The outputs as a user reads them: probabilities, or values."""

    @abstractmethod
    def standard_metrics(self) -> dict[str, Metric]:
        """Those that are always reported, the main one first."""

    @abstractmethod
    def metric_arguments(self, metric: Metric, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The predictions and targets in the form that `metric.update` takes."""

    @abstractmethod
    def made_up_targets(self, outputs: Tensor) -> Tensor:
        """Targets that fit these outputs, on which a task's own metric is tried before training."""

    @abstractmethod
    def baseline_outputs(self, training_targets: Tensor) -> Tensor:
        """(n_outputs,): the best answer that ignores the input."""
