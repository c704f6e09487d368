"""Long convolution, one kernel to a channel.

Signals are (channels, batch, length): a channel's sequences lie together, so a tile of channels is transformed,
multiplied and transformed back while it is still in cache.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lra_bench.ops.tiling import tiles

TILE_SIZE = 2**19
# Spectra are twice the size of their signal. Beyond this many numbers they are recomputed, not kept.
KEPT_SPECTRA_SIZE = 2**22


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
    return _CircularConvolution.apply(signal, kernel, skip, fast_length(signal.shape[-1] + kernel.shape[-1]))


def fast_length(least: int) -> int:
    """The smallest length from `least` up that is a power of two times a small odd number."""
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 7, 25))


class _CircularConvolution(torch.autograd.Function):
    """Both directions and the skip term share one circular kernel, so each pass takes one pair of FFTs."""

    @staticmethod
    def forward(ctx: Any, signal: Tensor, kernel: Tensor, skip: Tensor, size: int) -> Tensor:
        channels, batch, length = signal.shape
        keep_spectra = ctx.needs_input_grad[1] and signal.numel() <= KEPT_SPECTRA_SIZE
        output = signal.new_empty(signal.shape)
        responses, spectra = [], []
        for tile in tiles(channels, batch * size, TILE_SIZE, signal):
            response = _response(kernel[:, tile], skip[tile], size)
            spectrum = torch.fft.rfft(signal[tile], size)
            product = spectrum * response if keep_spectra else spectrum.mul_(response)
            output[tile] = torch.fft.irfft(product, size, norm="forward")[..., :length]
            responses.append(response)
            spectra += [spectrum] if keep_spectra else []
        ctx.save_for_backward(signal, *responses, *spectra)
        ctx.size, ctx.kernel_shape = size, kernel.shape
        return output

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        signal, *saved = ctx.saved_tensors
        (channels, batch, length), size, (directions, _, taps) = signal.shape, ctx.size, ctx.kernel_shape
        channel_tiles = tiles(channels, batch * size, TILE_SIZE, signal)
        responses, spectra = saved[: len(channel_tiles)], saved[len(channel_tiles) :]
        signal_grad, kernel_grad = signal.new_empty(signal.shape), signal.new_empty(ctx.kernel_shape)
        for index, tile in enumerate(channel_tiles):
            spectrum = spectra[index] if spectra else torch.fft.rfft(signal[tile], size)
            grad_spectrum = torch.fft.rfft(output_grad[tile], size)
            correlation = torch.fft.irfft(torch.linalg.vecdot(spectrum, grad_spectrum, dim=1), size)
            kernel_grad[0, tile] = correlation[:, :taps]
            if directions == 2:
                kernel_grad[1, tile] = correlation[:, -taps:].flip(-1)
            grad_spectrum.mul_(responses[index].conj())
            signal_grad[tile] = torch.fft.irfft(grad_spectrum, size, norm="forward")[..., :length]
        return signal_grad, kernel_grad, kernel_grad[0, :, 0].clone(), None


def _response(kernel: Tensor, skip: Tensor, size: int) -> Tensor:
    """The circular kernel's spectrum, (channels, 1, size/2 + 1), with the inverse FFT's 1/size folded in."""
    taps = kernel.shape[-1]
    circular = F.pad(kernel[0], (0, size - taps))
    circular[:, 0] += skip
    if len(kernel) == 2:
        circular[:, -taps:] = kernel[1].flip(-1)
    return torch.fft.rfft(circular, norm="forward")[:, None]
