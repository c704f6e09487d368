"""A class or a value at each step."""

import dataclasses

from torch import Tensor

from lra_bench.data.prepared import UNSCORED
from lra_bench.models import SequenceModel, TaskShape
from lra_bench.objectives.base import Objective
from lra_bench.objectives.batch import MicroBatch, PreparedBatch


class PerStep(Objective):
    """The head answers at the scored positions alone, so its cost does not grow with the others."""

    @property
    def shape(self) -> TaskShape:
        return dataclasses.replace(super().shape, per_step=True)

    @property
    def outputs_per_example(self) -> int:
        return (2 if self.task.paired else 1) * self.task.max_length * self.criterion.width

    def outputs(self, model: SequenceModel, batch: PreparedBatch) -> Tensor:
        return model(batch.inputs, batch.lengths, batch.positions).float()


class Tagging(PerStep):
    """Targets are classes (batch, length), with -100 where unscored, or values (batch, length, width), with NaN."""

    def prepare(self, batch: MicroBatch) -> PreparedBatch:
        targets = batch.targets
        is_scored = targets != UNSCORED if self.task.has_classes else ~targets.isnan().any(dim=-1)
        is_scored &= batch.is_present(self.task.paired)
        return PreparedBatch(batch.inputs, batch.lengths, targets[is_scored], is_scored)
