"""C Āˡ B̄ for a dense Ā: the kernel of a dense system. Ā is given as its increment Ā − I, as in `ops.powers`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from lra_bench.ops import native
from lra_bench.ops.powers import example_increment, plain_orbit, plain_power
from lra_bench.ops.precision import full_precision
from lra_bench.ops.table import Implementation, Op
from lra_bench.ops.tiling import tiles

TILE_SIZE = 2**16

Doubling = tuple[bool, int, int]


def krylov_reference(increment: Tensor, B: Tensor, C: Tensor, length: int) -> Tensor:
    """increment (channels, N, N), B (channels, N), C (channels, kernels, N) to (channels, kernels, length)."""
    state, taps = B[..., None], []
    for _ in range(length):
        taps.append(C @ state)
        state = state + increment @ state
    return torch.cat(taps, -1)


def _plain_krylov(increment: Tensor, B: Tensor, C: Tensor, length: int) -> Tensor:
    """`krylov_reference` by repeated squaring: K[i·m + j] = (C Ā^(i·m)) · (Āʲ B̄), with m ≈ √length."""
    m, rows = _table_rows(1, length)
    fine = plain_orbit(increment.double().mT, B.double()[:, None], m)
    coarse = plain_orbit(plain_power(increment.double(), m), C.double(), rows)
    return (coarse @ fine.mT).flatten(2)[..., :length].to(C.dtype)


def _lean_krylov(increment: Tensor, B: Tensor, C: Tensor, length: int, in_cpp: bool) -> Tensor:
    """The same, with the tables filled in place."""
    blocks = _blocks(increment, B, C, length, in_cpp).unflatten(1, (-1, C.shape[1]))
    return blocks.transpose(1, 2).flatten(2)[..., :length]


@torch.library.custom_op("lra_bench::krylov", mutates_args=())
def _blocks(increment: Tensor, B: Tensor, C: Tensor, length: int, in_cpp: bool) -> Tensor:
    with full_precision(C):
        fine, coarse, _ = _tables(increment, B, C, length, in_cpp)
        return coarse @ fine.mT


@_blocks.register_fake
def _(increment: Tensor, B: Tensor, C: Tensor, length: int, in_cpp: bool) -> Tensor:
    return C.new_empty(len(C), *reversed(_table_rows(C.shape[1], length)))


@torch.library.custom_op("lra_bench::krylov_backward", mutates_args=())
def _gradients(
    grad: Tensor, increment: Tensor, B: Tensor, C: Tensor, length: int, in_cpp: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Recomputes the tables, so that only one layer holds its powers of Ā at a time."""
    increment_grad, doublings = increment.new_empty(increment.shape), _doublings(C.shape[1], length)
    with full_precision(grad):
        fine, coarse, powers = _tables(increment, B, C, length, in_cpp)
        fine_grad, coarse_grad = grad.mT @ coarse, grad @ fine
        tables = fine_grad, coarse_grad, fine, coarse
        if in_cpp:
            sizes = _native_sizes(fine, coarse, doublings)
            native.call("krylov_tables_backward", increment_grad, *tables, powers, *sizes)
        else:
            for tile in tiles(len(C), increment[0].numel(), TILE_SIZE, C):
                increment_grad[tile] = _unwind_tables([each[tile] for each in tables], powers[:, tile], doublings)
    return increment_grad, fine_grad[:, 0].clone(), coarse_grad[:, : C.shape[1]].clone()


@_gradients.register_fake
def _(grad: Tensor, increment: Tensor, B: Tensor, C: Tensor, length: int, in_cpp: bool) -> tuple[Tensor, ...]:
    return tuple(each.new_empty(each.shape) for each in (increment, B, C))


def _save_inputs(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor, int, bool], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.settings = inputs[3:]


_blocks.register_autograd(
    lambda ctx, grad: (*_gradients(grad, *ctx.saved_tensors, *ctx.settings), None, None), setup_context=_save_inputs
)


def _tables(increment: Tensor, B: Tensor, C: Tensor, length: int, in_cpp: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Āʲ B̄ and C Ā^(i·m), each (channels, rows, N), and the increments of Ā^(2ᵈ), (doublings, channels, N, N)."""
    (channels, kernels, n), doublings = C.shape, _doublings(C.shape[1], length)
    fine, coarse = (C.new_empty(channels, rows, n) for rows in _table_rows(kernels, length))
    powers = C.new_empty(len(doublings), channels, n, n)
    fine[:, 0], coarse[:, :kernels], powers[:1] = B, C, increment
    if in_cpp:
        native.call("krylov_tables", fine, coarse, powers, *_native_sizes(fine, coarse, doublings))
    else:
        for tile in tiles(channels, n * n, TILE_SIZE, C):
            _fill_tables(fine[tile], coarse[tile], powers[:, tile], doublings)
    return fine, coarse, powers


def _fill_tables(fine: Tensor, coarse: Tensor, powers: Tensor, doublings: list[Doubling]) -> None:
    for index, (is_fine, known, total) in enumerate(doublings):
        power = powers[index]
        if index:
            half = powers[index - 1]
            torch.baddbmm(half, half, half, beta=2, out=power)
        table = fine if is_fine else coarse
        source = table[:, : total - known]
        table[:, known:total] = torch.baddbmm(source, source, power.mT if is_fine else power)


def _unwind_tables(tables: list[Tensor], powers: Tensor, doublings: list[Doubling]) -> Tensor:
    """The increment's gradient. Those of the tables gather, in place, in their first rows."""
    fine_grad, coarse_grad, fine, coarse = tables
    power_grad = powers.new_zeros(powers.shape[1:])
    for index, (is_fine, known, total) in reversed(list(enumerate(doublings))):
        table, table_grad = (fine, fine_grad) if is_fine else (coarse, coarse_grad)
        power, source, new_grad = powers[index], table[:, : total - known], table_grad[:, known:total]
        table_grad[:, : total - known] += torch.baddbmm(new_grad, new_grad, power if is_fine else power.mT)
        power_grad.baddbmm_(*((new_grad.mT, source) if is_fine else (source.mT, new_grad)))
        if index:
            half = powers[index - 1].mT
            power_grad = torch.baddbmm(power_grad, power_grad, half, beta=2).baddbmm_(half, power_grad)
    return power_grad


def _doublings(kernels: int, length: int) -> list[Doubling]:
    """For each power Ā^(2ᵈ): whether it extends the table of Āʲ B̄ or of C Ā^(i·m), from how many rows to how many."""
    count = (length - 1).bit_length()
    fine_count = (count + 1) // 2
    coarse_rows = _table_rows(kernels, length)[1]
    fine = [(True, 1 << power, 2 << power) for power in range(fine_count)]
    return fine + [
        (False, kernels << power, min(kernels << power + 1, coarse_rows)) for power in range(count - fine_count)
    ]


def _table_rows(kernels: int, length: int) -> tuple[int, int]:
    fine_rows = 1 << ((length - 1).bit_length() + 1) // 2
    return fine_rows, kernels * -(-length // fine_rows)


def _native_sizes(fine: Tensor, coarse: Tensor, doublings: list[Doubling]) -> tuple[Tensor | int, ...]:
    channels, fine_rows, n = fine.shape
    return fine.new_tensor(doublings, dtype=torch.int64), len(doublings), channels, n, fine_rows, coarse.shape[1]


krylov = Op(
    "krylov",
    krylov_reference,
    (
        Implementation(
            "c++",
            partial(_lean_krylov, in_cpp=True),
            lambda increment, B, C, length: native.handles(increment, B, C, width=C.shape[-1]),
        ),
        Implementation("lean", partial(_lean_krylov, in_cpp=False)),
        Implementation("torch", _plain_krylov),
    ),
    example=lambda draw: (example_increment(draw, 32), draw(3, 32), draw(3, 2, 32), 101),
)
