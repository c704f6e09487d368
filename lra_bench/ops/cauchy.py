"""Cauchy sums, by KeOps or by torch in bounded memory.

The numerators share their denominators, so each reciprocal is computed once for all of them. The gradients are
Cauchy sums too, of the first and second power, so one primitive serves both passes.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from lra_bench.ops import keops
from lra_bench.ops.precision import full_precision
from lra_bench.ops.table import Draw, Implementation, Op
from lra_bench.ops.tiling import even_slices

CPU_TILE_SIZE = 2**17
GPU_TILE_SIZE = 2**24


def cauchy_reference(numerators: Tensor, nodes: Tensor, poles: Tensor) -> Tensor:
    """S[..., k, j] = Σₙ numerators[..., k, n] / (nodes[..., j] − poles[..., n]). Leading axes broadcast."""
    return (numerators[..., None] / (nodes[..., None, None, :] - poles[..., None, :, None])).sum(-2)


def _plain_cauchy(numerators: Tensor, nodes: Tensor, poles: Tensor, backend: str) -> Tensor:
    """In double precision, which neither autocast nor TF32 touches in either pass."""
    reciprocals = 1 / (nodes.to(torch.complex128)[..., None, :] - poles[..., None])
    return (numerators.to(torch.complex128) @ reciprocals).to(numerators.dtype)


def _reduced(engine: str, numerators: Tensor, nodes: Tensor, poles: Tensor, backend: str) -> Tensor:
    """`cauchy_reference` without its poles × nodes tensor. `engine` is "keops" or "torch"."""
    leading = torch.broadcast_shapes(numerators.shape[:-2], nodes.shape[:-1], poles.shape[:-1])

    def batched(values: Tensor, own_axes: int) -> Tensor:
        own_shape = values.shape[-own_axes:]
        return values.expand(*leading, *own_shape).reshape(-1, *own_shape)

    sums = _power_sums(batched(numerators, 2), batched(nodes, 1), batched(poles, 1), 1, engine)
    return sums.reshape(*leading, *sums.shape[-2:])


@torch.library.custom_op("lra_bench::cauchy_power_sums", mutates_args=())
def _power_sums(numerators: Tensor, nodes: Tensor, poles: Tensor, powers: int, backend: str) -> Tensor:
    """Σₙ numerators / (nodes − poles)ᵖ for p = 1 … `powers`, as (batch, powers · numerators, nodes)."""
    if backend == "keops":
        return keops.power_sums(numerators, nodes, poles, powers)
    (batch, count, n_poles), n_nodes = numerators.shape, nodes.shape[-1]
    tile_size = CPU_TILE_SIZE if nodes.device.type == "cpu" else GPU_TILE_SIZE
    sums = numerators.new_empty(batch, powers, count, n_nodes)
    with full_precision(nodes):
        for rows in even_slices(batch, tile_size // (n_poles * n_nodes)):
            for columns in even_slices(n_nodes, tile_size // n_poles):
                reciprocals = _reciprocal_differences(nodes[rows, None, columns], poles[rows, :, None])
                sums[rows, 0, :, columns] = numerators[rows] @ reciprocals
                if powers == 2:
                    sums[rows, 1, :, columns] = numerators[rows] @ reciprocals.mul_(reciprocals)
    return sums.flatten(1, 2)


@_power_sums.register_fake
def _(numerators: Tensor, nodes: Tensor, poles: Tensor, powers: int, backend: str) -> Tensor:
    return numerators.new_empty(len(numerators), powers * numerators.shape[1], nodes.shape[-1])


def _reciprocal_differences(nodes: Tensor, poles: Tensor) -> Tensor:
    """1 / (nodes − poles) in real arithmetic, which is several times faster than complex division."""
    real = nodes.real.contiguous() - poles.real.contiguous()
    imag = poles.imag.contiguous() - nodes.imag.contiguous()
    scale = (real * real).addcmul_(imag, imag).reciprocal_()
    return torch.complex(real.mul_(scale), imag.mul_(scale))


def _save_inputs(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor, int, str], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.backend = inputs[4]


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor, None, None]:
    numerators, nodes, poles = (saved.conj_physical() for saved in ctx.saved_tensors)
    first, second = _power_sums(grad, poles, nodes, 2, ctx.backend).chunk(2, 1)
    nodes_grad = None
    if ctx.needs_input_grad[1]:
        nodes_grad = -(grad * _power_sums(numerators, nodes, poles, 2, ctx.backend).chunk(2, 1)[1]).sum(1)
    return -first, nodes_grad, (numerators * second).sum(1), None, None


_power_sums.register_autograd(_gradients, setup_context=_save_inputs)


def _example(draw: Draw) -> tuple[Any, ...]:
    # Six numerators, as in a bidirectional layer of rank one, so that the usual run compiles nothing more.
    numerators, nodes, poles = (torch.complex(draw(*shape), draw(*shape)) for shape in ((2, 6, 4), (2, 5), (2, 4)))
    return numerators, nodes + 9, poles, "keops"


# The last argument is DPLR's backend, "keops" or "torch".
cauchy = Op(
    "cauchy",
    lambda numerators, nodes, poles, backend: cauchy_reference(numerators, nodes, poles),
    (
        Implementation(
            "keops", partial(_reduced, "keops"), lambda numerators, nodes, poles, backend: backend == "keops"
        ),
        Implementation("lean", partial(_reduced, "torch")),
        Implementation("torch", _plain_cauchy),
    ),
    example=_example,
)
