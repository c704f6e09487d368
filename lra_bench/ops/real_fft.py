"""A real FFT with a lean backward pass. torch's own keeps its input, and takes a complex FFT of twice the size."""

from typing import Any

import torch
from torch import Tensor

from lra_bench.ops.table import Implementation, Op


class _RealFft(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.length = values.shape[-1]
        return torch.fft.rfft(values)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        # The inverse counts each frequency twice, except those that are their own mirror image.
        is_mirrored = 2 * torch.arange(grad.shape[-1], device=grad.device) % ctx.length > 0
        return torch.fft.irfft(grad * torch.where(is_mirrored, 0.5, 1.0), ctx.length, norm="forward")


# (..., length) to (..., length // 2 + 1)
real_fft = Op(
    "real_fft",
    torch.fft.rfft,
    (Implementation("lean", lambda values: _RealFft.apply(values)), Implementation("torch", torch.fft.rfft)),
    example=lambda draw: (draw(3, 37),),
)
