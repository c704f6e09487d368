"""Batched linear solves that stay in full precision in both passes, and never wait for the GPU."""

from typing import Any

import torch
from torch import Tensor

from lra_bench.ops import native
from lra_bench.ops.precision import full_precision


def solve(matrix: Tensor, right: Tensor) -> Tensor:
    """`torch.linalg.solve`, which is its reference. The inverse is kept, so the backward pass only multiplies."""
    return _solve(matrix, right)[0]


@torch.library.custom_op("lra_bench::solve", mutates_args=())
def _solve(matrix: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    with full_precision(matrix):
        inverse = _invert(matrix)
        return inverse @ right, inverse


def _invert(matrix: Tensor) -> Tensor:
    if not native.handles(matrix, width=matrix.shape[-1]):
        return torch.linalg.inv_ex(matrix).inverse.contiguous()
    inverse = matrix.new_empty(matrix.shape)
    native.call("invert", inverse, matrix, matrix.shape[:-2].numel(), matrix.shape[-1])
    return inverse


@_solve.register_fake
def _(matrix: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    return right.new_empty(right.shape), matrix.new_empty(matrix.shape)


@torch.library.custom_op("lra_bench::solve_backward", mutates_args=())
def _gradients(grad: Tensor, solution: Tensor, inverse: Tensor) -> tuple[Tensor, Tensor]:
    with full_precision(grad):
        right_grad = inverse.mT @ grad
        return (right_grad @ solution.mT).neg_(), right_grad


@_gradients.register_fake
def _(grad: Tensor, solution: Tensor, inverse: Tensor) -> tuple[Tensor, Tensor]:
    return inverse.new_empty(inverse.shape), grad.new_empty(grad.shape)


def _save_results(ctx: Any, inputs: tuple[Tensor, Tensor], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*output)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, Tensor | None]:
    return (None, None) if grad is None else _gradients(grad, *ctx.saved_tensors)


_solve.register_autograd(_backward, setup_context=_save_results)
