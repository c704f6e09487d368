"""Mamba-2's recurrence, in the chunked matrix form that its authors call state-space duality (SSD).

    Sₜ = exp(aₜ) Sₜ₋₁ + Bₜ xₜᵀ        yₜ = Sₜᵀ Cₜ

Each head has a matrix state S and one log-decay a at each step. Within a chunk, y = (L ⊙ C Bᵀ) x, where Lᵢⱼ is the
decay from step j to step i. So S is formed only between chunks.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lra_bench.ops import native
from lra_bench.ops.gated_scan import gated_scan
from lra_bench.ops.precision import at_least_float32
from lra_bench.ops.table import Draw, Implementation, Op

_CHUNK = 64


def ssd(x: Tensor, log_decay: Tensor, B: Tensor, C: Tensor, initial: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """y, shaped like x, and the last state, both in float32 or wider.

    x is (batch, length, heads, head width), log_decay (batch, length, heads), B and C (batch, length, N), and a state
    (batch, heads, N, head width).
    """
    batch, _, heads, width = x.shape
    if initial is None:
        initial = x.new_zeros(batch, heads, B.shape[-1], width)
    return SSD(*map(at_least_float32, (x, log_decay, B, C, initial)))


def ssd_reference(x: Tensor, log_decay: Tensor, B: Tensor, C: Tensor, state: Tensor) -> Tensor:
    outputs = []
    for x_t, a_t, B_t, C_t in zip(*(each.unbind(1) for each in (x, log_decay, B, C)), strict=True):
        state = a_t.exp()[..., None, None] * state + torch.einsum("bn,bhp->bhnp", B_t, x_t)
        outputs.append(torch.einsum("bhnp,bn->bhp", state, C_t))
    return torch.stack(outputs, 1)


def _plain(x: Tensor, log_decay: Tensor, B: Tensor, C: Tensor, initial: Tensor) -> tuple[Tensor, Tensor]:
    length = x.shape[1]
    x, log_decay = _in_chunks(x), _in_chunks(log_decay[..., None])
    B, C = _in_chunks(B[:, :, None]), _in_chunks(C[:, :, None])
    L, from_start = _decays_between(log_decay), log_decay.cumsum(-2).exp()
    to_end, whole_chunk = L[..., -1:, :].mT, from_start[..., -1:, :]

    written = B.mT @ (to_end * x)
    leaving = gated_scan(whole_chunk.expand_as(written).flatten(2), written.flatten(2), initial=initial.flatten(1))
    leaving = leaving.view(written.shape)
    entering = torch.cat([initial[:, None], leaving[:, :-1]], 1)
    y = (L * (C @ B.mT)) @ x + from_start * (C @ entering)
    return y.transpose(2, 3).flatten(1, 2)[:, :length], leaving[:, -1].clone()


def _in_chunks(steps: Tensor) -> Tensor:
    """(batch, length, heads, width) to (batch, chunks, heads, Q, width). Steps of zeros leave the state as it is."""
    chunk = min(_CHUNK, steps.shape[1])
    return F.pad(steps, (0, 0, 0, 0, 0, -steps.shape[1] % chunk)).unflatten(1, (-1, chunk)).transpose(2, 3)


def _decays_between(log_decay: Tensor) -> Tensor:
    """(..., Q, 1) to L, (..., Q, Q). Each span has its own sum, since differences of running sums lose digits."""
    spans = log_decay.expand(*log_decay.shape[:-1], log_decay.shape[-2]).tril(-1).cumsum(-2)
    return spans.exp().tril()


class _Native(torch.autograd.Function):
    """Keeps only its inputs. The backward pass forms the states between chunks again, one example at a time."""

    @staticmethod
    def forward(ctx: Any, *arguments: Tensor) -> tuple[Tensor, Tensor]:
        x, *_, initial = inputs = [each.contiguous() for each in arguments]
        y, final = torch.empty_like(x), torch.empty_like(initial)
        native.call("ssd", y, final, *inputs, *x.shape, initial.shape[2])
        ctx.save_for_backward(*inputs)
        return y, final

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor, ...]:
        x, *_, initial = inputs = ctx.saved_tensors
        grads = tuple(map(torch.empty_like, inputs))
        native.call("ssd_backward", *grads, *output_grads, *inputs, *x.shape, initial.shape[2])
        return grads


def _is_native(x: Tensor, log_decay: Tensor, B: Tensor, C: Tensor, initial: Tensor) -> bool:
    return native.handles(x, log_decay, width=x.shape[-1]) and native.handles(B, C, initial, width=B.shape[-1])


def _example(draw: Draw) -> tuple[Tensor, ...]:
    return draw(2, 77, 3, 32), -draw(2, 77, 3).abs() / 20, draw(2, 77, 64), draw(2, 77, 64), draw(2, 3, 64, 32)


SSD = Op(
    "ssd",
    ssd_reference,
    (Implementation("c++", _Native.apply, _is_native), Implementation("torch", _plain)),
    example=_example,
)
