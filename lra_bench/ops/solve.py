"""Batched linear solves that stay in full precision in both passes, and never wait for the GPU."""

from typing import Any

import torch
from torch import Tensor

from lra_bench.ops import native
from lra_bench.ops.precision import full_precision
from lra_bench.ops.table import Draw, Implementation, Op


def _plain_solve(matrix: Tensor, right: Tensor) -> Tensor:
    """In float64, which neither autocast nor TF32 touches in either pass."""
    return (torch.linalg.inv_ex(matrix.double()).inverse @ right.double()).to(right.dtype)


@torch.library.custom_op("lra_bench::solve", mutates_args=())
def _solve(matrix: Tensor, right: Tensor, in_cpp: bool) -> tuple[Tensor, Tensor]:
    """The solution and the inverse. That is kept, so the backward pass only multiplies."""
    with full_precision(matrix):
        inverse = _native_inverse(matrix) if in_cpp else torch.linalg.inv_ex(matrix).inverse.contiguous()
        return inverse @ right, inverse


def _native_inverse(matrix: Tensor) -> Tensor:
    inverse = matrix.new_empty(matrix.shape)
    native.call("invert", inverse, matrix, matrix.shape[:-2].numel(), matrix.shape[-1])
    return inverse


@_solve.register_fake
def _(matrix: Tensor, right: Tensor, in_cpp: bool) -> tuple[Tensor, Tensor]:
    return right.new_empty(right.shape), matrix.new_empty(matrix.shape)


@torch.library.custom_op("lra_bench::solve_backward", mutates_args=())
def _gradients(grad: Tensor, solution: Tensor, inverse: Tensor) -> tuple[Tensor, Tensor]:
    with full_precision(grad):
        right_grad = inverse.mT @ grad
        return (right_grad @ solution.mT).neg_(), right_grad


@_gradients.register_fake
def _(grad: Tensor, solution: Tensor, inverse: Tensor) -> tuple[Tensor, Tensor]:
    return inverse.new_empty(inverse.shape), grad.new_empty(grad.shape)


def _save_results(ctx: Any, inputs: tuple[Tensor, Tensor, bool], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*output)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    return (None, None, None) if grad is None else (*_gradients(grad, *ctx.saved_tensors), None)


_solve.register_autograd(_backward, setup_context=_save_results)


def _example(draw: Draw) -> tuple[Tensor, Tensor]:
    noise = draw(3, 32, 32)
    return noise / 32 + torch.eye(32, device=noise.device).roll(1, 0), draw(3, 32, 7)


solve = Op(
    "solve",
    torch.linalg.solve,
    (
        Implementation(
            "c++",
            lambda matrix, right: _solve(matrix, right, in_cpp=True)[0],
            lambda matrix, right: native.handles(matrix, width=matrix.shape[-1]),
        ),
        Implementation("lean", lambda matrix, right: _solve(matrix, right, in_cpp=False)[0]),
        Implementation("torch", _plain_solve),
    ),
    example=_example,
)
