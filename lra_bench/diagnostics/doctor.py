"""Check the machine, every kernel backend on it, and a layer."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

import torch

from lra_bench import catalog, resources
from lra_bench.config.schema import ModelConfig
from lra_bench.config.task import load_task
from lra_bench.data.cache import cache_root, cached
from lra_bench.diagnostics import conformance
from lra_bench.diagnostics.oracle import worst_channel_error
from lra_bench.errors import UserError
from lra_bench.models.build import KERNELS
from lra_bench.ops import native
from lra_bench.ops.backends import choose_backend, keops_failure
from lra_bench.ops.fft_conv import convolve, convolve_reference

_TOLERANCE = 1e-3


class Finding(NamedTuple):
    subject: str
    verdict: Literal["ok", "absent", "FAILED"]  # What is absent is optional.
    detail: str


def check_machine() -> Iterator[Finding]:
    device = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
    yield Finding("device", "ok", f"{describe_device(device)}, torch {torch.__version__}")
    yield _optional("fused CPU operations", native.failure(), "built for this processor")
    yield _optional("KeOps", keops_failure(device), f"passes a forward and backward probe on {device}")
    yield Finding("DPLR's auto backend", "ok", ": ".join(choose_backend("auto", device)))
    yield _slurm()
    yield _attempt("data", _data)
    yield _attempt("convolution", partial(_convolution, device))
    for backbone, offered in catalog.STATE_SPACE_BACKBONES.items():
        for backend in offered.backends:
            for rule in offered.discretizations:
                if backend != "keops" or not keops_failure(device):
                    yield _attempt(f"{backbone}, {rule}, {backend}", partial(_kernel, backbone, rule, backend, device))


def check_layer(config: ModelConfig) -> Iterator[Finding]:
    checks = [conformance.check_shapes, conformance.check_padding, conformance.check_gradients]
    for check in checks if config.bidirectional else [*checks, conformance.check_causality]:
        yield _attempt(f"layer {check.__name__.removeprefix('check_')}", partial(check, config))


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} (1 of {torch.cuda.device_count()})"
    return f"CPU with {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} thread(s)"


def _optional(subject: str, failure: str | None, success: str) -> Finding:
    return Finding(subject, "absent", failure) if failure else Finding(subject, "ok", success)


def _attempt(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", check())
    except (AssertionError, UserError) as error:
        return Finding(subject, "FAILED", str(error))
    except Exception as error:
        return Finding(subject, "FAILED", f"{type(error).__name__}: {error}")


def _slurm() -> Finding:
    if not shutil.which("sbatch"):
        return Finding("Slurm", "absent", "sbatch is not on the PATH")
    try:
        answer = subprocess.run(["sinfo", "--noheader", "--format=%P"], capture_output=True, text=True, timeout=15)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Finding("Slurm", "absent", f"sinfo does not answer: {error}")
    failure = f"sinfo fails: {answer.stderr.strip().partition(chr(10))[0]}" if answer.returncode else None
    return _optional("Slurm", failure, f"partitions {', '.join(answer.stdout.split())}")


def _data() -> str:
    root = cache_root()
    prepared = [name for name in resources.available("task") if cached(load_task(name))]
    nearest = next(folder for folder in (root, *root.parents) if folder.exists())
    room = f"{shutil.disk_usage(nearest).free / 1e9:,.0f} GB free" if os.access(nearest, os.W_OK) else "read-only"
    return f"{root}, {room}; prepared: {', '.join(prepared) or 'none'}"


def _convolution(device: torch.device) -> str:
    signal, kernel, skip = torch.randn(4, 3, 301), torch.randn(2, 4, 301), torch.randn(4)
    expected = convolve_reference(signal.double(), kernel.double(), skip.double())
    actual = convolve(signal.to(device), kernel.to(device), skip.to(device)).cpu()
    return _within_tolerance(float((actual - expected).norm() / expected.norm()), "the direct sum")


def _kernel(backbone: str, rule: str, backend: str, device: torch.device) -> str:
    generator = torch.Generator().manual_seed(0)
    kernel = KERNELS[backbone](8, 64, 1001, discretization=rule, backend=backend, directions=2, generator=generator)
    return _within_tolerance(worst_channel_error(kernel.to(device), 1001), "the float64 recurrence")


def _within_tolerance(error: float, reference: str) -> str:
    if not error < _TOLERANCE:
        raise AssertionError(f"differs from {reference} by {error:.0e}")
    return f"within {error:.0e} of {reference}"
