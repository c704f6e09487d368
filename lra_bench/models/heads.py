"""From the last block's features to a task's outputs."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lra_bench.ops.layout import to_channels


def pool(features: Tensor, mask: Tensor | None, mode: str) -> Tensor:
    """(batch, length, d_model) to (batch, d_model): the mean of the real positions, or the last of them."""
    channels = to_channels(features)
    if mask is None:
        return (channels.mean(-1) if mode == "mean" else channels[..., -1]).T
    lengths = mask.sum(1, keepdim=True).clamp(min=1)
    if mode == "mean":
        return (channels * mask).sum(-1).T / lengths
    return channels.gather(2, (lengths.long() - 1).expand(len(channels), -1, -1))[..., 0].T


@dataclass(frozen=True)
class Horizon:
    """What a forecast gives: so many steps of some of the input's channels."""

    steps: int
    channels: tuple[int, ...]
    mean: tuple[float, ...]  # What those channels were standardized with, as inputs.
    std: tuple[float, ...]


def last_values(series: Tensor, mask: Tensor | None, horizon: Horizon) -> Tensor:
    """(batch, targets): where each forecast channel of `series` (batch, length, channels) ends, in its own units."""
    last = pool(series, mask, "last")[:, list(horizon.channels)]
    return last * last.new_tensor(horizon.std) + last.new_tensor(horizon.mean)


def from_last_values(series: Tensor, mask: Tensor | None, horizon: Horizon) -> Tensor:
    """`series` with each forecast channel moved to end at zero, so that a level that training never saw is no news."""
    is_target = series.new_tensor([channel in horizon.channels for channel in range(series.shape[2])])
    return series - (pool(series, mask, "last") * is_target)[:, None]


class OwnUnits(nn.Module):
    """From a head's outputs, which learn best near unit scale, to the targets' units. It has no stored weights."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean or 0.0), persistent=False)
        self.register_buffer("std", torch.tensor(std), persistent=False)

    def forward(self, outputs: Tensor) -> Tensor:
        """(..., targets). Under autocast too, the result has the buffers' float32."""
        return outputs.to(self.std.dtype) * self.std + self.mean


class PairHead(nn.Module):
    """Compares two documents' vectors through [u, v, u − v, u · v], as S4 does for Retrieval."""

    def __init__(self, d_model: int, n_outputs: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(4 * d_model, d_model), nn.GELU(), nn.Linear(d_model, n_outputs))

    def forward(self, pooled: Tensor) -> Tensor:
        """(2 · batch, d_model), each pair's two documents side by side, to (batch, n_outputs)."""
        u, v = pooled.unflatten(0, (-1, 2)).unbind(1)
        return self.mlp(torch.cat([u, v, u - v, u * v], 1))
