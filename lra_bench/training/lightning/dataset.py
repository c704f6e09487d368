"""A split as a torch Dataset."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from lra_bench.data.prepared import UNSCORED, PreparedData
from lra_bench.objectives.augmentation import Augmentation
from lra_bench.objectives.batch import MicroBatch


class Example(NamedTuple):
    """One row of a `MicroBatch`, without padding. A pair is padded to the longer of its two."""

    inputs: Tensor
    lengths: Tensor
    targets: Tensor


class MicroBatchPlan(NamedTuple):
    """The examples of a `MicroBatch`, and its other fields."""

    indices: np.ndarray
    weight: float = 1.0
    even_count: float | None = None
    seed: int = 0  # An example's own is this plus its index. Evaluation leaves it, so all runs face the same masks.


class SplitDataset(Dataset):
    """`dataset[3]` is an `Example`. A plan in place of the number gives a whole micro-batch, in one read.

    `stride` keeps every so many steps of each sequence. `with_val` is as in `PreparedData.split`.
    """

    def __init__(
        self,
        data: PreparedData,
        name: str,
        *,
        stride: int = 1,
        with_val: bool = False,
        augmentation: Augmentation | None = None,
    ) -> None:
        self.split, self.stride, self.augmentation = data.split(name, with_val), stride, augmentation
        self._time_axis = 2 if data.info.paired else 1
        self._has_tags = data.info.per_step

    def __len__(self) -> int:
        return len(self.split)

    def __getitem__(self, index: int | MicroBatchPlan) -> Example | MicroBatch:
        if isinstance(index, MicroBatchPlan):
            return self.micro_batch(index)
        seed = int(torch.randint(2**62, ())) if self.augmentation else 0  # A user's own loader brings none.
        inputs, lengths, targets = self.micro_batch(MicroBatchPlan(np.array([range(len(self))[index]]), seed=seed))
        if lengths is None:
            lengths = torch.full(inputs.shape[: self._time_axis], inputs.shape[self._time_axis])
        return Example(inputs[0], lengths[0], targets[0])

    def micro_batch(self, plan: MicroBatchPlan) -> MicroBatch:
        if not len(plan.indices):
            return MicroBatch(torch.empty(0), None, torch.empty(0))
        batch, seeds = self.split.batch(plan.indices), plan.seed + plan.indices
        if self.augmentation:
            self.augmentation.apply(batch.inputs, batch.lengths, seeds)
        kept_steps = (*[slice(None)] * self._time_axis, slice(None, None, self.stride))
        inputs = torch.from_numpy(batch.inputs)[kept_steps].contiguous()
        lengths = None if batch.lengths is None else torch.from_numpy(np.ceil(batch.lengths / self.stride)).long()
        targets = torch.from_numpy(batch.targets[kept_steps] if self._has_tags else batch.targets)
        return MicroBatch(inputs, lengths, targets, plan.weight, plan.even_count, seeds)


def collate(examples: Sequence[Example]) -> MicroBatch:
    """Pad examples into a batch: the `collate_fn` for a DataLoader of your own."""
    inputs, lengths, targets = zip(*examples, strict=True)
    time_axis = lengths[0].ndim  # 1 in a pair, which has two lengths.
    padded = pad_sequence([each.movedim(time_axis, 0) for each in inputs], batch_first=True)
    return MicroBatch(padded.movedim(1, 1 + time_axis).contiguous(), torch.stack(lengths), _stacked(targets))


def _stacked(targets: tuple[Tensor, ...]) -> Tensor:
    """Only tags differ in length."""
    if targets[0].ndim == 0:
        return torch.stack(targets)
    unscored = torch.nan if targets[0].is_floating_point() else UNSCORED
    return pad_sequence(list(targets), batch_first=True, padding_value=unscored)
