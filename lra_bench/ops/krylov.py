"""C Āˡ B̄ for a dense Ā: the kernel of a dense system.

Ā is given as its increment Ā − I. A small step leaves Ā close to I, where float32 would round away the very
digits that its powers amplify; and a decayed power then ends at −I, not among the denormals.
"""

from typing import Any

import torch
from torch import Tensor

from lra_bench.ops.precision import full_precision


def krylov_reference(increment: Tensor, B: Tensor, C: Tensor, length: int) -> Tensor:
    """increment (channels, N, N), B (channels, N), C (channels, kernels, N) to (channels, kernels, length)."""
    state, taps = B[..., None], []
    for _ in range(length):
        taps.append(C @ state)
        state = state + increment @ state
    return torch.cat(taps, -1)


def krylov(increment: Tensor, B: Tensor, C: Tensor, length: int) -> Tensor:
    """`krylov_reference` by repeated squaring: K[i·m + j] = (C Ā^(i·m)) · (Āʲ B̄), with m ≈ √length."""
    doublings = (length - 1).bit_length()
    fine_doublings = (doublings + 1) // 2
    fine, coarse = B[:, None], C
    for doubling in range(doublings):
        if doubling:
            increment = product(increment, increment, increment, 2)
        if doubling < fine_doublings:
            fine = torch.cat([fine, product(fine, increment.mT, fine, 1)], 1)
        else:
            missing_rows = -(-length // fine.shape[1]) * C.shape[1] - coarse.shape[1]
            known = coarse[:, :missing_rows]
            coarse = torch.cat([coarse, product(known, increment, known, 1)], 1)
    blocks = product(coarse, fine.mT, None, 0).unflatten(1, (-1, C.shape[1]))
    return blocks.transpose(1, 2).flatten(2)[..., :length]


@torch.library.custom_op("lra_bench::product", mutates_args=())
def product(left: Tensor, right: Tensor, addend: Tensor | None, scale: int) -> Tensor:
    """left @ right + scale · addend, batched, and in full precision in both passes."""
    with full_precision(left):
        return torch.bmm(left, right) if addend is None else torch.baddbmm(addend, left, right, beta=scale)


@product.register_fake
def _(left: Tensor, right: Tensor, addend: Tensor | None, scale: int) -> Tensor:
    return left.new_empty(*left.shape[:2], right.shape[2])


def _save_factors(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor | None, int], output: Tensor) -> None:
    left, right, addend, ctx.scale = inputs
    ctx.save_for_backward(left, right)
    ctx.has_addend = addend is not None


def _product_gradients(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
    left, right = ctx.saved_tensors
    addend_grad = ctx.scale * grad if ctx.has_addend else None
    return product(grad, right.mT, None, 0), product(left.mT, grad, None, 0), addend_grad, None


product.register_autograd(_product_gradients, setup_context=_save_factors)
