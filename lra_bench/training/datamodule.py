"""Feeds one rank its parts of each batch."""

from typing import NamedTuple

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lra_bench.config.schema import RunConfig
from lra_bench.data.prepared import PreparedData, Split
from lra_bench.data.sampling import Part, TrainingOrder, evaluation_parts, training_parts
from lra_bench.training.ranks import Ranks
from lra_bench.training.signals import ignore_stop_signals
from lra_bench.training.state import TrainingState


class LoadedPart(NamedTuple):
    """A `Part` with its examples, as the loader's tensors."""

    inputs: Tensor
    lengths: Tensor | None
    targets: Tensor
    examples: float
    step_examples: int


class TaskData(pl.LightningDataModule):
    def __init__(
        self, data: PreparedData, config: RunConfig, state: TrainingState, ranks: Ranks, device: torch.device
    ) -> None:
        super().__init__()
        self.data, self.config, self.state, self.ranks = data, config, state, ranks
        self.pin_memory = device.type == "cuda"
        train = config.train
        self.train_split = data.split("train", with_val=train.select_on == "test")
        lengths = self.train_split.lengths if train.bucket else None
        self.order = TrainingOrder(len(self.train_split), train.batch_size, config.seed, lengths)
        self.total_steps = train.max_steps or train.epochs * self.order.steps_per_epoch

    @property
    def epochs_left(self) -> int:
        return self.epoch_of(self.total_steps) - self.state.step // self.order.steps_per_epoch

    def epoch_of(self, step: int) -> int:
        """Steps and epochs both count from 1."""
        return -(-step // self.order.steps_per_epoch)

    def ends_epoch(self, step: int) -> bool:
        return step % self.order.steps_per_epoch == 0 or step == self.total_steps

    def train_dataloader(self) -> DataLoader:
        """What is left of the current epoch. Lightning asks again for each epoch."""
        parts = [
            part
            for batch in self.order.rest_of_epoch(self.state.step, self.total_steps)
            for part in training_parts(batch, self.config.trainer.accumulate, self.ranks.rank, self.ranks.size)
        ]
        return self._loader(self.train_split, parts)

    def val_dataloader(self) -> DataLoader:
        return self.evaluation_loader(self.config.train.select_on)

    def test_dataloader(self) -> DataLoader:
        return self.evaluation_loader("test")

    def evaluation_loader(self, name: str, stride: int = 1) -> DataLoader:
        """Every example of a split once over all ranks, keeping every `stride`-th step of each."""
        split = self.data.split(name)
        size = -(-self.config.train.batch_size // (self.config.trainer.accumulate * self.ranks.size))
        parts = evaluation_parts(len(split), split.lengths, size, self.ranks.rank, self.ranks.size)
        return self._loader(split, parts, stride)

    def _loader(self, split: Split, parts: list[Part], stride: int = 1) -> DataLoader:
        return DataLoader(
            _Parts(split, parts, stride, time_axis=2 if self.data.info.paired else 1),
            batch_size=None,
            num_workers=self.config.trainer.workers,
            worker_init_fn=ignore_stop_signals,
            pin_memory=self.pin_memory,
        )


class _Parts(Dataset[LoadedPart]):
    def __init__(self, split: Split, parts: list[Part], stride: int, time_axis: int) -> None:
        self.split, self.parts, self.stride, self.time_axis = split, parts, stride, time_axis

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: int) -> LoadedPart:
        part = self.parts[index]
        if not len(part.indices):
            return LoadedPart(torch.empty(0), None, torch.empty(0), 0, 0)
        batch = self.split.batch(part.indices)
        kept_steps = (*[slice(None)] * self.time_axis, slice(None, None, self.stride))
        inputs = torch.from_numpy(batch.inputs)[kept_steps].contiguous()
        lengths = None if batch.lengths is None else torch.from_numpy(-(-batch.lengths // self.stride))
        return LoadedPart(inputs, lengths, torch.from_numpy(batch.targets), part.examples, part.step_examples)
