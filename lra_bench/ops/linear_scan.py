"""The time-invariant scan xₖ = M xₖ₋₁ + bₖ, where each of P modes has a real 2 × 2 matrix M.

A complex eigenvalue is such a matrix (S5, LRU), and so is an oscillator (LinOSS), even at zero frequency, where it has
no diagonal form. An error in M compounds at every step, so M is best given in float64.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lra_bench.ops import native, triton
from lra_bench.ops.precision import at_least_float32
from lra_bench.ops.table import Draw, Implementation, Op


def linear_scan(
    transition: Tensor, drive: Tensor, bidirectional: bool = False, initial: Tensor | None = None
) -> Tensor:
    """M (P, 2, 2) and b (batch, length, 2, P) to every x, (batch, length, directions, 2, P), in float32 or wider.

    Both directions include the current step. A single direction may go on from an `initial` x, (batch, 2, P).
    """
    drive = at_least_float32(drive)
    if initial is not None:
        if bidirectional:
            raise ValueError("A bidirectional scan has no initial state.")
        first = drive[:, :1] + _times(transition, initial[:, None].to(transition.dtype))
        drive = torch.cat([first.to(drive.dtype), drive[:, 1:]], 1)
    return LINEAR_SCAN(drive, transition, 2 if bidirectional else 1)


def as_matrix(eigenvalues: Tensor) -> Tensor:
    """Complex (P,) to the real (P, 2, 2) that multiplies (Re x, Im x) by them."""
    real, imag = eigenvalues.real, eigenvalues.imag
    return torch.stack([real, -imag, imag, real], -1).unflatten(-1, (2, 2))


def linear_scan_reference(drive: Tensor, transition: Tensor, directions: int) -> Tensor:
    def scan(drives: Tensor) -> Tensor:
        states = [torch.zeros_like(drives[:, 0])]
        for step in drives.unbind(1):
            states.append(torch.einsum("pij,bjp->bip", transition.to(step.dtype), states[-1]) + step)
        return torch.stack(states[1:], 1)

    return torch.stack([scan(drive), scan(drive.flip(1)).flip(1)][:directions], 2)


def _plain(drive: Tensor, transition: Tensor, directions: int) -> Tensor:
    forward = _by_pairs(drive, transition.double())
    if directions == 1:
        return forward[:, :, None]
    return torch.stack([forward, _by_pairs(drive.flip(1), transition.double()).flip(1)], 2)


def _by_pairs(drive: Tensor, transition: Tensor) -> Tensor:
    """Every second state follows a scan of half the length, under M². The states between are one step further."""
    length, matrix = drive.shape[1], transition.to(drive.dtype)
    if length == 1:
        return drive + 0 * matrix.sum()  # M gets a gradient of zero, and not None.
    first, second = F.pad(drive, (0, 0, 0, 0, 0, length % 2)).unflatten(1, (-1, 2)).unbind(2)
    odd = _by_pairs(_times(matrix, first) + second, transition @ transition)
    even = _times(matrix, F.pad(odd[:, :-1], (0, 0, 0, 0, 1, 0))) + first
    return torch.stack([even, odd], 2).flatten(1, 2)[:, :length]


def _times(matrix: Tensor, states: Tensor) -> Tensor:
    """(P, 2, 2) times (..., 2, P), by elements, which neither autocast nor TF32 rounds."""
    left, right = matrix.permute(2, 1, 0).contiguous()
    return left * states[..., :1, :] + right * states[..., 1:, :]


class _Native(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, entries: Tensor, directions: int) -> Tensor:
        batch, length, _, modes = drive.shape
        states = drive.new_empty(batch, length, directions, 2, modes)
        native.call("linear_scan", states, drive, entries, batch, length, directions, modes)
        ctx.save_for_backward(states, entries)
        return states

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        states, entries = ctx.saved_tensors
        batch, length, directions, _, modes = states.shape
        drive_grad, by_example = grad.new_empty(batch, length, 2, modes), entries.new_zeros(batch, 2, 2, modes)
        sizes = batch, length, directions, modes
        native.call("linear_scan_backward", drive_grad, by_example, grad, states, entries, *sizes)
        return drive_grad, by_example.sum(0), None


def _example(draw: Draw) -> tuple[Tensor, Tensor, int]:
    rotations = as_matrix(0.9 * torch.sgn(torch.complex(draw(3), draw(3))))
    return draw(2, 37, 2, 3), rotations + draw(3, 2, 2) / 20, 2


LINEAR_SCAN = Op(
    "linear_scan",
    linear_scan_reference,
    (
        Implementation("triton", triton.function("linear_scan"), lambda drive, *_: triton.runs_on(drive)),
        Implementation(
            "c++",
            lambda drive, transition, count: _Native.apply(drive, transition.double().permute(1, 2, 0), count),
            lambda drive, *_: native.handles(drive),
        ),
        Implementation("torch", _plain),
    ),
    example=_example,
)
