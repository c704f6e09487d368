"""Norms over (batch, length, width). A mask is (batch, length), 0 on padding, and padding comes out as zero."""

import torch
from torch import Tensor, nn

from lra_bench.ops.batch_norm import EPSILON, batch_norm, normalize
from lra_bench.ops.layout import from_channels, to_channels

MOMENTUM = 0.1


class BatchNorm(nn.Module):
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))
        self.across_ranks = False
        self.tracks_statistics = True

    def forward(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        channels = to_channels(inputs).to(self.weight.dtype)
        values, mask = channels.flatten(1), None if mask is None else mask.flatten()
        if self.training:
            output, mean, variance = batch_norm(values, self.weight, self.bias, mask, self.across_ranks)
            if self.tracks_statistics:
                self.running_mean.lerp_(mean, MOMENTUM)
                self.running_var.lerp_(variance, MOMENTUM)
        else:
            scale = self.weight * torch.rsqrt(self.running_var + EPSILON)
            output = normalize(values, self.running_mean, scale, self.bias, mask)
        return from_channels(output.view(channels.shape))


class LayerNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        output = torch.layer_norm(inputs, self.weight.shape, self.weight, self.bias)
        return output if mask is None else output * mask[..., None]


NORMS = {"batch": BatchNorm, "layer": LayerNorm}
