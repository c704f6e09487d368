"""From the last block's features to a task's outputs."""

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


class PairHead(nn.Module):
    """Compares two documents' vectors through [u, v, u − v, u · v], as S4 does for Retrieval."""

    def __init__(self, d_model: int, n_outputs: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(4 * d_model, d_model), nn.GELU(), nn.Linear(d_model, n_outputs))

    def forward(self, pooled: Tensor) -> Tensor:
        """(2 · batch, d_model), each pair's two documents side by side, to (batch, n_outputs)."""
        u, v = pooled.unflatten(0, (-1, 2)).unbind(1)
        return self.mlp(torch.cat([u, v, u - v, u * v], 1))
