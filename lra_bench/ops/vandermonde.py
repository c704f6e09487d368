"""Sums of damped oscillations: the kernel of a diagonal system.

With m ≈ √length, zˡ = z^(i·m) · zʲ for l = i·m + j. The sum over modes is then one matrix product for each
channel, and needs O(modes · √length) powers in place of O(modes · length).
"""

import math
from typing import Any

import torch
from torch import Tensor

from lra_bench.ops.precision import full_precision
from lra_bench.ops.table import Draw, Implementation, Op
from lra_bench.ops.tiling import tiles

TILE_SIZE = 2**18


def vandermonde_reference(weights: Tensor, log_poles: Tensor, length: int) -> Tensor:
    """K[h, k, l] = 2 Re Σₙ weights[h, k, n] · exp(l · log_poles[h, n]).

    weights (channels, kernels, modes) and log_poles (channels, modes), complex, to (channels, kernels, length).
    """
    powers = torch.exp(log_poles[..., None] * torch.arange(length, device=log_poles.device))
    return 2 * (weights @ powers.to(weights.dtype)).real


def _plain_vandermonde(weights: Tensor, log_poles: Tensor, length: int) -> Tensor:
    """In double precision, which neither autocast nor TF32 touches in either pass."""
    rows, columns = _block_shape(length)
    log_poles = log_poles.to(torch.complex128)[:, None]
    coarse = torch.exp(log_poles * columns * torch.arange(rows, device=log_poles.device)[:, None])
    fine = torch.exp(log_poles * torch.arange(columns, device=log_poles.device)[:, None])
    blocks = (weights[:, :, None] * coarse[:, None]) @ fine.mT[:, None]
    return 2 * blocks.real.flatten(2)[..., :length].to(weights.real.dtype)


@torch.library.custom_op("lra_bench::vandermonde", mutates_args=())
def _lean_vandermonde(weights: Tensor, log_poles: Tensor, length: int) -> Tensor:
    """Give `log_poles` in double precision: l multiplies its phase error."""
    channels, kernels, modes = weights.shape
    rows, columns = _block_shape(length)
    output = weights.real.new_empty(channels, kernels, rows * columns)
    with full_precision(weights):
        for tile in tiles(channels, 2 * modes * kernels * rows, TILE_SIZE, weights):
            coarse, fine = _power_tables(log_poles[tile], rows, columns, weights.dtype)
            left = (2 * weights[tile, :, None] * coarse[:, None]).flatten(1, 2)
            torch.bmm(_as_real(left), _as_real(fine).mT, out=output[tile].view(-1, kernels * rows, columns))
    return output[..., :length]


@_lean_vandermonde.register_fake
def _(weights: Tensor, log_poles: Tensor, length: int) -> Tensor:
    return weights.real.new_empty(*weights.shape[:2], math.prod(_block_shape(length)))[..., :length]


@torch.library.custom_op("lra_bench::vandermonde_backward", mutates_args=())
def _gradients(grad: Tensor, weights: Tensor, log_poles: Tensor) -> tuple[Tensor, Tensor]:
    """Recomputes the tables, so that nothing of size modes × √length outlives its tile."""
    channels, kernels, modes = weights.shape
    rows, columns = _block_shape(grad.shape[-1])
    row_steps = columns * torch.arange(rows, device=grad.device, dtype=grad.dtype)[:, None]
    column_steps = torch.arange(columns, device=grad.device, dtype=grad.dtype)[:, None]
    weights_grad, poles_grad = weights.new_empty(weights.shape), log_poles.new_empty(log_poles.shape)
    with full_precision(weights):
        for tile in tiles(channels, 2 * modes * kernels * rows, TILE_SIZE, weights):
            coarse, fine = _power_tables(log_poles[tile], rows, columns, weights.dtype)
            blocks = _padded(grad[tile], rows * columns).reshape(-1, kernels * rows, columns)
            # Σₗ grad · z̄ˡ and Σₗ l · grad · z̄ˡ, where l is a row's step plus a column's.
            by_row, column_moment = (
                _as_complex(blocks @ table).unflatten(1, (kernels, rows))
                for table in (_as_real(fine), column_steps * _as_real(fine))
            )
            _as_real(column_moment).addcmul_(_as_real(by_row), row_steps)
            coarse = coarse.conj_physical()[:, None]
            weights_grad[tile] = 2 * _sum_rows(by_row.mul_(coarse))
            poles_grad[tile] = 2 * (_sum_rows(column_moment.mul_(coarse)) * weights[tile].conj_physical()).sum(1)
    return weights_grad, poles_grad


@_gradients.register_fake
def _(grad: Tensor, weights: Tensor, log_poles: Tensor) -> tuple[Tensor, Tensor]:
    return weights.new_empty(weights.shape), log_poles.new_empty(log_poles.shape)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, Tensor, int], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])


_lean_vandermonde.register_autograd(
    lambda ctx, grad: (*_gradients(grad, *ctx.saved_tensors), None), setup_context=_save_inputs
)


def _block_shape(length: int) -> tuple[int, int]:
    """Rows and columns. Only the rows are repeated for each kernel, so there are fewer of them."""
    columns = 1 << ((length - 1).bit_length() // 2 + 1)
    return -(-length // columns), columns


def _power_tables(log_poles: Tensor, rows: int, columns: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """z^(i · columns) as (channels, rows, modes), and z̄ʲ as (channels, columns, modes)."""
    # Not `conj()`: inside a custom op, torch.compile ignores the flag that it sets.
    return _powers(log_poles * columns, rows, dtype), _powers(log_poles.conj_physical(), columns, dtype)


def _powers(log_poles: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    """(channels, count, modes), as the outer product of two tables of √count exponentials."""
    side = math.isqrt(count - 1) + 1
    steps = torch.arange(side, device=log_poles.device)
    steps = torch.cat([steps * side, steps])[:, None]
    phases = log_poles.imag[:, None] * steps
    phases = (phases - 2 * math.pi * torch.round(phases / (2 * math.pi))).to(dtype.to_real())
    decays = (log_poles.real[:, None] * steps).to(dtype.to_real())
    # Four factors meet in the final product. The floor keeps it clear of denormals, which are slow.
    sizes = decays.clamp_(min=math.log(torch.finfo(dtype).tiny) / 4.4).exp_()
    outer, inner = torch.complex(sizes * phases.cos(), sizes * phases.sin()).split(side, 1)
    return (outer[:, :, None] * inner[:, None]).flatten(1, 2)[:, :count]


def _padded(values: Tensor, length: int) -> Tensor:
    missing = length - values.shape[-1]
    return torch.nn.functional.pad(values, (0, missing)) if missing else values


def _sum_rows(values: Tensor) -> Tensor:
    return _as_complex(_as_real(values).sum(-2))


def _as_real(values: Tensor) -> Tensor:
    return torch.view_as_real(values).flatten(-2)


def _as_complex(values: Tensor) -> Tensor:
    return torch.view_as_complex(values.unflatten(-1, (-1, 2)))


def _example(draw: Draw) -> tuple[Tensor, Tensor, int]:
    log_poles = torch.complex(-draw(3, 5).square() / 20, 30 * draw(3, 5)).to(torch.complex128)
    return torch.complex(draw(3, 2, 5), draw(3, 2, 5)), log_poles, 301


vandermonde = Op(
    "vandermonde",
    vandermonde_reference,
    (Implementation("lean", _lean_vandermonde), Implementation("torch", _plain_vandermonde)),
    example=_example,
)
