"""The values that follow a window of a series."""

import dataclasses

from torch import Tensor

from lra_bench.data.prepared import Split
from lra_bench.models import SequenceModel, TaskShape
from lra_bench.models.heads import Horizon, last_values
from lra_bench.objectives.base import Baseline, Objective
from lra_bench.objectives.batch import MicroBatch, PreparedBatch
from lra_bench.objectives.values import ForecastValues


class Forecast(Objective):
    """Targets are (batch, horizon, width). The model gives all the steps at once, as changes from the last value."""

    values = ForecastValues

    @property
    def shape(self) -> TaskShape:
        return dataclasses.replace(super().shape, horizon=self._horizon, output_mean=())

    @property
    def outputs_per_example(self) -> int:
        return self.task.horizon * self.criterion.width

    @property
    def baseline_name(self) -> str:
        return "the last value"

    def prepare(self, batch: MicroBatch) -> PreparedBatch:
        return PreparedBatch(batch.inputs, batch.lengths, batch.targets.flatten(0, 1))

    def outputs(self, model: SequenceModel, batch: PreparedBatch) -> Tensor:
        return super().outputs(model, batch).flatten(0, 1)

    def baseline(self, training: Split) -> Baseline:
        horizon = self._horizon
        return lambda batch: last_values(batch.inputs.double(), None, horizon).repeat_interleave(horizon.steps, dim=0)

    @property
    def _horizon(self) -> Horizon:
        task = self.task
        mean, std = (tuple(each[index] for index in task.target_channels) for each in (task.input_mean, task.input_std))
        return Horizon(task.horizon, tuple(task.target_channels), mean, std)
