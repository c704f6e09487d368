"""Choose how DPLR's Cauchy sums are computed on a device, and say why."""

import functools
from typing import NamedTuple

import torch

from lra_bench.errors import UserError
from lra_bench.ops.cauchy import cauchy, cauchy_reference


class BackendChoice(NamedTuple):
    name: str
    reason: str


def choose_backend(requested: str, device: torch.device) -> BackendChoice:
    if requested == "keops" and (failure := keops_failure(device)):
        raise UserError(
            f"model.backend=keops does not work on {device}: {failure}. KeOps needs a C++ compiler and, on a "
            "GPU, the CUDA toolkit. Install them, or use model.backend=auto."
        )
    if requested != "auto":
        return BackendChoice(requested, "set by model.backend")
    if device.type != "cuda":
        return BackendChoice("blocked", "the fastest backend on a CPU")
    if failure := keops_failure(device):
        return BackendChoice("blocked", f"KeOps failed its probe on {device}: {failure}")
    return BackendChoice("keops", f"KeOps passed a forward and backward probe on {device}")


@functools.cache
def keops_failure(device: torch.device) -> str | None:
    """What goes wrong in a real forward and backward pass, or None. That KeOps imports proves nothing."""
    try:
        with torch.inference_mode(False), torch.enable_grad():
            _probe(device)
    except Exception as error:  # A missing compiler, header or driver each fails in its own way.
        return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    return None


def _probe(device: torch.device) -> None:
    generator = torch.Generator().manual_seed(0)
    # Six numerators, as in a bidirectional layer of rank one, so that the usual run compiles nothing more.
    numerators, nodes, poles = (
        torch.randn(shape, dtype=torch.complex64, generator=generator).to(device)
        for shape in ((2, 6, 4), (2, 5), (2, 4))
    )
    inputs = numerators.requires_grad_(), poles.requires_grad_()
    actual, expected = (
        (sums, *torch.autograd.grad(sums.abs().sum(), inputs))
        for sums in (
            cauchy(numerators, nodes + 9, poles, "keops"),
            cauchy_reference(numerators, nodes + 9, poles),
        )
    )
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)
