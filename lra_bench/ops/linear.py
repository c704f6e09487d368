"""A linear layer over many positions and few channels, a shape at which a CPU's BLAS can run at a third of its rate."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lra_bench.ops import native
from lra_bench.ops.precision import matmul_dtype
from lra_bench.ops.table import Implementation, Op


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, *, by_channel: bool = False) -> Tensor:
    """`F.linear` of (batch, length, width). With `by_channel`, each channel of the result lies in one piece."""
    return LINEAR(inputs.flatten(0, 1), weight, bias, by_channel).unflatten(0, inputs.shape[:2])


def linear_reference(inputs: Tensor, weight: Tensor, bias: Tensor | None, by_channel: bool) -> Tensor:
    products = torch.einsum("pi,oi->po", inputs, weight)
    return products if bias is None else products + bias


def _plain(inputs: Tensor, weight: Tensor, bias: Tensor | None, by_channel: bool) -> Tensor:
    if not by_channel:
        return F.linear(inputs, weight, bias)
    return (weight @ inputs.T if bias is None else torch.addmm(bias[:, None], weight, inputs.T)).T


class _Native(torch.autograd.Function):
    """Takes inputs and gradients in either layout, and gives the inputs' gradient in theirs."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, by_channel: bool) -> Tensor:
        (positions, width), outputs = inputs.shape, len(weight)
        stored, is_by_channel = _as_stored(inputs)
        result = inputs.new_empty((outputs, positions) if by_channel else (positions, outputs))
        native.call("linear", result, stored, weight, bias, positions, width, outputs, is_by_channel, by_channel)
        ctx.save_for_backward(inputs, weight)
        return result.T if by_channel else result

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        inputs, weight = ctx.saved_tensors
        (stored, is_by_channel), (grad, grad_is_by_channel) = _as_stored(inputs), _as_stored(output_grad)
        threads = torch.get_num_threads()
        input_grad = stored.new_empty(stored.shape)
        weight_grads, bias_grads = weight.new_zeros(threads, *weight.shape), weight.new_zeros(threads, len(weight))
        sizes = *inputs.shape, len(weight), is_by_channel, grad_is_by_channel
        native.call("linear_backward", input_grad, weight_grads, bias_grads, grad, stored, weight, *sizes)
        bias_grad = bias_grads.sum(0) if ctx.needs_input_grad[2] else None
        return input_grad.T if is_by_channel else input_grad, weight_grads.sum(0), bias_grad, None


def _as_stored(values: Tensor) -> tuple[Tensor, bool]:
    """(positions, width), or its transpose if that is how it lies; and whether it is."""
    return (values.T, True) if values.T.is_contiguous() else (values, False)


def _is_native(inputs: Tensor, weight: Tensor, bias: Tensor | None, by_channel: bool) -> bool:
    weights = (weight,) if bias is None else (weight, bias)
    fits = native.handles(inputs, width=inputs.shape[1]) and native.handles(*weights, width=len(weight))
    return fits and matmul_dtype(inputs) == torch.float32


LINEAR = Op(
    "linear",
    linear_reference,
    (Implementation("c++", _Native.apply, _is_native), Implementation("torch", _plain)),
    example=lambda draw: (draw(301, 64), draw(96, 64), draw(96), True),
)
