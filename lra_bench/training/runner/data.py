"""The data module of a run that can stop and go on at any step."""

import math

from torch.utils.data import DataLoader

from lra_bench.config.schema import RunConfig
from lra_bench.data.prepared import PreparedData
from lra_bench.objectives import Objective
from lra_bench.training.lightning import TaskDataModule
from lra_bench.training.runner.state import TrainingState
from lra_bench.training.runner.stop_signals import ignore_stop_signals


class ResumableData(TaskDataModule):
    """Gives the Trainer, as one of its epochs, the steps from `state.step` to the next validation."""

    worker_init_fn = staticmethod(ignore_stop_signals)

    def __init__(self, config: RunConfig, data: PreparedData, objective: Objective, state: TrainingState) -> None:
        super().__init__(config, data, objective)
        self.state = state
        self._validate_every = config.train.validate_every or self.order.steps_per_epoch

    def epoch_of(self, step: int) -> int:
        """Steps and epochs both count from 1."""
        return math.ceil(step / self.order.steps_per_epoch)

    def validates_after(self, step: int) -> bool:
        return step % self._validate_every == 0 or step == self.total_steps

    def train_dataloader(self) -> DataLoader:
        step = self.state.step
        next_validation = min((step // self._validate_every + 1) * self._validate_every, self.total_steps)
        batches: list = []
        while step + len(batches) < next_validation:
            batches += self.order.rest_of_epoch(step + len(batches), next_validation)
        count = len(batches) * self._layout.accumulate
        return self._loader(self.train_set, lambda epoch: self._training_plans(batches, step), lambda: count)
