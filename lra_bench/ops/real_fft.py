"""A real FFT with a lean backward pass. torch's own keeps its input, and takes a complex FFT of twice the size."""

from typing import Any

import torch
from torch import Tensor


def real_fft(values: Tensor) -> Tensor:
    """`torch.fft.rfft`, which is its reference: (..., length) to (..., length // 2 + 1)."""
    return _RealFft.apply(values)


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
