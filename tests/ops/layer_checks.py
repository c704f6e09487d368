"""What the chunked and the fused form must both get right."""

import copy

import numpy as np
import scipy.signal
import torch

from lra_bench.ops import using
from lra_bench.ops.table import recording
from lra_bench.ssm import DenseKernel, DiagonalKernel, DPLRKernel, SSMLayer
from tests.oracle import recurrence

KERNELS = {"dense": DenseKernel, "dplr": DPLRKernel, "diagonal": DiagonalKernel}


def layer_of(backbone, max_length, d_state=64, d_model=3, **options):
    torch.manual_seed(0)
    return SSMLayer(KERNELS[backbone](d_model, d_state, max_length, **{"directions": 2, "dt_min": 1e-4} | options))


def error_against_the_recurrence(layer, ops, length, bf16=False, batch=2):
    """The worst channel's relative error. D is zero, so that it cannot hide a fault in the kernel."""
    layer.skip.data.zero_()
    A, B, C, dt = layer.kernel.continuous()
    taps = recurrence(A, B, C, dt / layer.rate, layer.kernel.discretization, length)
    future = taps[1, :, ::-1] if len(taps) == 2 else np.zeros_like(taps[0])
    inputs = torch.randn(batch, length, len(A)).to(layer.skip)
    signal = inputs.cpu().double().numpy().transpose(0, 2, 1)
    two_sided = np.concatenate([future, taps[0]], -1)[None]
    expected = scipy.signal.fftconvolve(signal, two_sided, axes=-1)[..., length : 2 * length]
    with using(ops), recording() as ran, torch.autocast(inputs.device.type, torch.bfloat16, enabled=bf16):
        actual = layer(inputs).detach().cpu().double().numpy().transpose(0, 2, 1)
    assert ran["scan"] == {"chunked" if ops == "chunked" else "triton"}
    return (np.linalg.norm(actual - expected, axis=(0, 2)) / np.linalg.norm(expected, axis=(0, 2))).max()


def gradient_error(layer, ops, length, bf16=False, batch=2):
    """The worst relative error of the input's or a weight's gradient, against the plain FFT in float64."""
    inputs, grad = torch.randn(2, batch, length, layer.kernel.d_model).to(layer.skip)
    outcomes = []
    for each, choice in ((layer, ops), (copy.deepcopy(layer).double(), "torch")):
        leaf = inputs.to(each.skip).requires_grad_()
        with using(choice), torch.autocast(inputs.device.type, torch.bfloat16, enabled=bf16 and each is layer):
            output = each(leaf)
        outcomes.append(torch.autograd.grad(output, [leaf, *each.parameters()], grad.to(output)))
    return max(float((ours - exact).norm() / exact.norm()) for ours, exact in zip(*outcomes, strict=True))
