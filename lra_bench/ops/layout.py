"""Modules pass (batch, length, width) tensors that lie in memory as (width, batch, length).

Position-wise operations keep that order, so from the encoder to the head these conversions copy nothing.
"""

from torch import Tensor


def to_channels(sequences: Tensor) -> Tensor:
    """(batch, length, width) to a contiguous (width, batch, length)."""
    return sequences.permute(2, 0, 1).contiguous()


def from_channels(channels: Tensor) -> Tensor:
    return channels.permute(1, 2, 0)
