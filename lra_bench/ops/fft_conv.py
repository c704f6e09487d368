"""Long convolution, one kernel to a channel.

Signals are (channels, batch, length): a channel's sequences lie together, so a tile of channels is transformed,
multiplied and transformed back while it is still in cache.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lra_bench.ops import native
from lra_bench.ops.table import Implementation, Op
from lra_bench.ops.tiling import tiles

TILE_SIZE = 2**19


def convolve_reference(signal: Tensor, kernel: Tensor, skip: Tensor) -> Tensor:
    """y[t] = skip · u[t] + Σₗ kernel[0, l] · u[t − l] + Σₗ kernel[1, l] · u[t + 1 + l].

    signal (channels, batch, length), kernel (1 or 2 directions, channels, taps), skip (channels,).
    """
    length, taps = signal.shape[-1], kernel.shape[-1]
    padded = F.pad(signal, (taps, taps))
    output = skip[:, None, None] * signal
    for lag in range(taps):
        for direction, start in zip(kernel, (taps - lag, taps + 1 + lag), strict=False):
            output = output + direction[:, lag, None, None] * padded[..., start : start + length]
    return output


def convolve(signal: Tensor, kernel: Tensor, skip: Tensor) -> Tensor:
    """`convolve_reference`, by FFT."""
    kernel = kernel[..., : signal.shape[-1]]
    if kernel.shape[1:2] != skip.shape or signal.shape[:1] != skip.shape:
        raise ValueError(f"The signal has {len(signal)} channels, and the kernel {kernel.shape[1]}.")
    return CONVOLVE(signal, kernel, skip)


def fast_length(least: int) -> int:
    """The smallest length from `least` up that is a power of two times a small odd number."""
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 7, 25))


def _plain_convolve(signal: Tensor, kernel: Tensor, skip: Tensor) -> Tensor:
    length, taps = int(signal.shape[-1]), int(kernel.shape[-1])
    size = fast_length(length + taps)
    circular = F.pad(kernel[0], (0, size - taps))
    if len(kernel) == 2:
        circular = circular + F.pad(kernel[1].flip(-1), (size - taps, 0))
    spectrum = torch.fft.rfft(signal, size) * torch.fft.rfft(circular)[:, None]
    return torch.fft.irfft(spectrum, size)[..., :length] + skip[:, None, None] * signal


class _CircularConvolution(torch.autograd.Function):
    """Both directions and the skip term share one circular kernel.

    The backward pass transforms the signal again: its spectrum is twice its size, and it is kept anyway.
    """

    @staticmethod
    def forward(ctx: Any, signal: Tensor, kernel: Tensor, skip: Tensor) -> Tensor:
        ctx.save_for_backward(signal, kernel, skip)
        channels, batch, length = signal.shape
        ctx.size = size = fast_length(length + kernel.shape[-1])
        output = signal.new_empty(signal.shape)
        for tile in tiles(channels, batch * size, TILE_SIZE, signal):
            spectrum = torch.fft.rfft(signal[tile], size).mul_(_response(kernel[:, tile], skip[tile], size))
            output[tile] = torch.fft.irfft(spectrum, size, norm="forward")[..., :length]
        return output

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        signal, kernel, skip = ctx.saved_tensors
        (channels, batch, length), size, taps = signal.shape, ctx.size, kernel.shape[-1]
        signal_grad, kernel_grad = signal.new_empty(signal.shape), kernel.new_empty(kernel.shape)
        for tile in tiles(channels, batch * size, TILE_SIZE, signal):
            spectrum = torch.fft.rfft(output_grad[tile], size)
            cross_spectrum = torch.linalg.vecdot(torch.fft.rfft(signal[tile], size), spectrum, dim=1)
            correlation = torch.fft.irfft(cross_spectrum, size)
            kernel_grad[0, tile] = correlation[:, :taps]
            if len(kernel) == 2:
                kernel_grad[1, tile] = correlation[:, -taps:].flip(-1)
            spectrum.mul_(_response(kernel[:, tile], skip[tile], size).conj())
            signal_grad[tile] = torch.fft.irfft(spectrum, size, norm="forward")[..., :length]
        return signal_grad, kernel_grad, kernel_grad[0, :, 0].clone()


def _response(kernel: Tensor, skip: Tensor, size: int) -> Tensor:
    """The circular kernel's spectrum, (channels, 1, size/2 + 1), with the inverse FFT's 1/size folded in."""
    taps = kernel.shape[-1]
    circular = F.pad(kernel[0], (0, size - taps))
    circular[:, 0] += skip
    if len(kernel) == 2:
        circular[:, -taps:] = kernel[1].flip(-1)
    return torch.fft.rfft(circular, norm="forward")[:, None]


class _NativeConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, signal: Tensor, kernel: Tensor, skip: Tensor) -> Tensor:
        ctx.save_for_backward(signal, kernel, skip)
        ctx.sizes = *signal.shape, len(kernel), kernel.shape[-1]
        output = signal.new_empty(signal.shape)
        native.call("convolve", output, signal, kernel, skip, *ctx.sizes)
        return output

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        signal, kernel, skip = ctx.saved_tensors
        signal_grad, kernel_grad = signal.new_empty(signal.shape), kernel.new_empty(kernel.shape)
        native.call("convolve_backward", signal_grad, kernel_grad, output_grad, signal, kernel, skip, *ctx.sizes)
        return signal_grad, kernel_grad, kernel_grad[0, :, 0].clone()


CONVOLVE = Op(
    "convolve",
    convolve_reference,
    (
        Implementation(
            "c++",
            lambda signal, kernel, skip: _NativeConvolution.apply(signal, kernel.contiguous(), skip),
            native.handles,
        ),
        Implementation("lean", lambda *arguments: _CircularConvolution.apply(*arguments)),
        Implementation("torch", _plain_convolve),
    ),
    example=lambda draw: (draw(4, 3, 301), draw(2, 4, 301), draw(4)),
)
