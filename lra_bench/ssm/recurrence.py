"""Discrete systems that advance one step at a time."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class DenseRecurrence:
    increment: Tensor  # Ā − I, (channels, N, N)
    B: Tensor  # (channels, N)
    C: Tensor  # (channels, N)

    def step(self, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """inputs (batch, channels) and hidden (batch, channels, N) to the outputs and the next state."""
        hidden = hidden + torch.einsum("hnm,bhm->bhn", self.increment, hidden) + self.B * inputs[..., None]
        return (self.C * hidden).sum(-1), hidden


@dataclass(frozen=True)
class DiagonalRecurrence:
    increment: Tensor  # Ā − 1, complex (channels, N/2), as are B and C
    B: Tensor
    C: Tensor

    def step(self, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """inputs (batch, channels) and hidden (batch, channels, N/2) to the outputs and the next state."""
        hidden = hidden + self.increment * hidden + self.B * inputs[..., None]
        return 2 * (self.C * hidden).real.sum(-1), hidden


Recurrence = DenseRecurrence | DiagonalRecurrence
