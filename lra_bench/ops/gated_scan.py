"""The input-dependent scan hₜ = aₜ hₜ₋₁ + bₜ, in each channel."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lra_bench.ops import native, triton
from lra_bench.ops.precision import at_least_float32
from lra_bench.ops.table import Implementation, Op


def gated_scan(decay: Tensor, drive: Tensor, reverse: bool = False, initial: Tensor | None = None) -> Tensor:
    """a and b to every h, all (batch, length, channels), in float32 or wider. `initial` is (batch, channels)."""
    decay, drive = at_least_float32(decay), at_least_float32(drive)
    if initial is not None:
        start, drive = -1 if reverse else 0, drive.clone()
        drive[:, start] += decay[:, start] * initial
    return GATED_SCAN(drive, decay, reverse)


def gated_scan_reference(drive: Tensor, decay: Tensor, reverse: bool) -> Tensor:
    states, order = [torch.zeros_like(drive[:, 0])], -1 if reverse else 1
    for a, b in zip(decay.unbind(1)[::order], drive.unbind(1)[::order], strict=True):
        states.append(a * states[-1] + b)
    return torch.stack(states[1:][::order], 1)


def _plain(drive: Tensor, decay: Tensor, reverse: bool) -> Tensor:
    return _by_pairs(drive.flip(1), decay.flip(1)).flip(1) if reverse else _by_pairs(drive, decay)


def _by_pairs(drive: Tensor, decay: Tensor) -> Tensor:
    """Every second state follows a scan of half the length. The states between are one step further."""
    length = drive.shape[1]
    if length == 1:
        return drive + 0 * decay  # a gets a gradient of zero, and not None.
    (b0, b1), (a0, a1) = (F.pad(each, (0, 0, 0, length % 2)).unflatten(1, (-1, 2)).unbind(2) for each in (drive, decay))
    odd = _by_pairs(a1 * b0 + b1, a1 * a0)
    even = a0 * F.pad(odd[:, :-1], (0, 0, 1, 0)) + b0
    return torch.stack([even, odd], 2).flatten(1, 2)[:, :length]


class _Native(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, decay: Tensor, reverse: bool) -> Tensor:
        states, decay = drive.new_empty(drive.shape), decay.contiguous()
        native.call("gated_scan", states, drive, decay, *drive.shape, reverse)
        ctx.save_for_backward(states, decay)
        ctx.reverse = reverse
        return states

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        drive_grad, decay_grad = grad.new_empty(grad.shape), grad.new_empty(grad.shape)
        native.call("gated_scan_backward", drive_grad, decay_grad, grad, *ctx.saved_tensors, *grad.shape, ctx.reverse)
        return drive_grad, decay_grad, None


GATED_SCAN = Op(
    "gated_scan",
    gated_scan_reference,
    (
        Implementation("triton", triton.function("gated_scan"), lambda drive, *_: triton.runs_on(drive)),
        Implementation(
            "c++", _Native.apply, lambda drive, decay, _: drive.shape == decay.shape and native.handles(drive, decay)
        ),
        Implementation("torch", _plain),
    ),
    example=lambda draw: (draw(2, 37, 3), torch.sigmoid(draw(2, 37, 3) + 2), True),
)
