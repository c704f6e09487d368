"""Objectives whose targets are the inputs themselves: tokens as classes, and real values as values."""

import dataclasses

import numpy as np
import torch
from torch import Tensor

from lra_bench.config.objectives import require_causal_settings
from lra_bench.config.schema import ModelConfig
from lra_bench.data.prepared import Split
from lra_bench.models import TaskShape
from lra_bench.models.causality import require_causal_layer
from lra_bench.objectives.base import Baseline
from lra_bench.objectives.batch import MicroBatch, PreparedBatch
from lra_bench.objectives.classes import Classes
from lra_bench.objectives.criterion import Criterion
from lra_bench.objectives.tagging import PerStep
from lra_bench.objectives.values import InputValues

_MASK_STREAM = 0x6D61736B  # Keeps the masks apart from all else that is drawn from an example's seed.
_EXAMPLES_FOR_BASELINE = 2000  # Each gives a target at every step, so more would change little.


class Pretraining(PerStep):
    """The two sequences of a pair are read apart, as the model reads them for the task."""

    @property
    def baseline_name(self) -> str:
        return "the commonest token" if self.task.vocab_size else "the mean"

    def _criterion(self) -> Criterion:
        task = self.task
        return Classes(task.vocab_size) if task.vocab_size else InputValues(task.channels or 1)

    def _training_totals(self, training: Split) -> tuple[Tensor, int]:
        totals, rows = torch.zeros(self.criterion.width, dtype=torch.float64), 0
        for index in range(0, len(training), -(-len(training) // _EXAMPLES_FOR_BASELINE)):
            batch = MicroBatch.of(training.batch([index]))
            steps = batch.inputs[batch.is_present(self.task.paired)]
            totals, rows = totals + self.criterion.totals(steps), rows + len(steps)
        return totals, rows


class Masked(Pretraining):
    """Each step is hidden with the probability `train.mask_rate`, and the model says what stood there."""

    @property
    def shape(self) -> TaskShape:
        return dataclasses.replace(super().shape, hides_positions=True)

    def prepare(self, batch: MicroBatch) -> PreparedBatch:
        is_present = batch.is_present(self.task.paired)
        lengths = is_present.sum(dim=-1).view(len(is_present), -1).tolist()
        is_hidden = np.zeros((len(lengths), len(lengths[0]), is_present.shape[-1]), bool)
        for example, seed in enumerate(self._seeds(batch)):
            for sequence, mask in enumerate(self._masks(seed, lengths[example])):
                is_hidden[example, sequence, : len(mask)] = mask
        positions = torch.from_numpy(is_hidden).view(is_present.shape).to(is_present.device)
        return PreparedBatch(batch.inputs, batch.lengths, batch.inputs[positions], positions)

    def count(self, split: Split, indices: np.ndarray, seeds: np.ndarray) -> int:
        masks = map(self._masks, seeds.tolist(), split.all_lengths[indices].tolist())
        return sum(int(mask.sum()) for of_example in masks for mask in of_example)

    def _masks(self, seed: int, lengths: list[int]) -> list[np.ndarray]:
        """For each sequence of one example. They follow from its seed, and so not from its batch or its rank."""
        random = np.random.default_rng([_MASK_STREAM, seed])
        assert self.config.mask_rate is not None, "Resolving a config fills it in."
        return [random.random(length) < self.config.mask_rate for length in lengths]

    def _seeds(self, batch: MicroBatch) -> list[int]:
        """A user's own loader gives none. Its masks are then fresh in training, and repeat in evaluation."""
        if batch.seeds is not None:
            return batch.seeds.tolist()
        examples = len(batch.inputs)
        return torch.randint(2**62, (examples,)).tolist() if self.training else list(range(examples))


class NextStep(Pretraining):
    """At each step but the last, the model says what comes next."""

    @property
    def baseline_name(self) -> str:
        return super().baseline_name if self.task.vocab_size else "the last value"

    def check_model(self, model: ModelConfig) -> None:
        require_causal_settings(model)
        require_causal_layer(model)

    def prepare(self, batch: MicroBatch) -> PreparedBatch:
        is_target = batch.is_present(self.task.paired)
        is_target[..., 0] = False
        return PreparedBatch(batch.inputs, batch.lengths, batch.inputs[is_target], is_target.roll(-1, dims=-1))

    def count(self, split: Split, indices: np.ndarray, seeds: np.ndarray) -> int:
        return int(np.maximum(split.all_lengths[indices] - 1, 0).sum())

    def baseline(self, training: Split) -> Baseline:
        if self.task.vocab_size:
            return super().baseline(training)
        return lambda batch: batch.inputs[batch.positions].double()
