"""Discrete systems that go on from a carried state, by one step or by whole chunks."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from lra_bench.hippo.normal_form import from_modes, to_blocks, to_modes
from lra_bench.ops.chunked import chunk_table, responses_of, scan_from
from lra_bench.ops.layout import from_channels, to_channels


@dataclass(frozen=True)
class DenseRecurrence:
    increment: Tensor  # Ā − I, (channels, N, N)
    B: Tensor  # (channels, N)
    C: Tensor  # (channels, N)
    rate: float = 1.0  # The sampling rate that it was discretized for

    def step(self, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """inputs (batch, channels) and hidden (batch, channels, N) to the outputs and the next state."""
        hidden = hidden + torch.einsum("hnm,bhm->bhn", self.increment, hidden) + self.B * inputs[..., None]
        return (self.C * hidden).sum(-1), hidden

    def scan(self, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """`step` through (batch, length, channels), where the length is a whole number of chunks."""
        outputs, hidden = scan_from(hidden.transpose(0, 1), to_channels(inputs), *self._tables)
        return from_channels(outputs), hidden.transpose(0, 1)

    @cached_property
    def _tables(self) -> tuple[Tensor, Tensor]:
        driven, observed, jump = responses_of(self.increment, self.B, self.C[:, None])
        no_skip = self.B.new_zeros(len(self.B))
        return chunk_table(driven, observed, no_skip, self.B.dtype), jump


@dataclass(frozen=True)
class DiagonalRecurrence:
    increment: Tensor  # Ā − 1, complex (channels, N/2), as are B and C
    B: Tensor
    C: Tensor
    rate: float = 1.0

    def step(self, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """inputs (batch, channels) and hidden (batch, channels, N/2) to the outputs and the next state."""
        hidden = hidden + self.increment * hidden + self.B * inputs[..., None]
        return 2 * (self.C * hidden).real.sum(-1), hidden

    def scan(self, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """`step` through (batch, length, channels), where the length is a whole number of chunks."""
        outputs, hidden = self._dense.scan(inputs, from_modes(hidden))
        return outputs, to_modes(hidden)

    @cached_property
    def _dense(self) -> DenseRecurrence:
        return DenseRecurrence(to_blocks(self.increment), from_modes(self.B), from_modes(self.C.conj()))


Recurrence = DenseRecurrence | DiagonalRecurrence
