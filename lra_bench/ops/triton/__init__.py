"""The Triton kernels of the chunked form and the scans. Triton is imported only when one of them first runs."""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MOST_STATES = 64  # A larger matrix does not fit in one program's registers.
_OLDEST_CAPABILITY = (8, 0)


def failure(device: torch.device) -> str | None:
    """Why the kernels cannot run on this device, or None."""
    if not _is_installed():
        return "Triton is not installed"
    if device.type == "cpu":
        return None if is_interpreted() else "the kernels need a GPU"
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < _OLDEST_CAPABILITY:
        return "the kernels need an Ampere GPU or a later one"
    return None


def is_interpreted() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def runs_on(like: Tensor, states: int = 0) -> bool:
    return like.dtype != torch.float64 and states <= MOST_STATES and _is_usable(like.device)


def function(name: str) -> Callable[..., Any]:
    """The differentiable function of this name in `functions`."""
    return lambda *arguments: getattr(importlib.import_module(f"{__name__}.functions"), name)(*arguments)


@torch.compiler.assume_constant_result
def _is_usable(device: torch.device) -> bool:
    return failure(device) is None


@functools.cache
def _is_installed() -> bool:
    return importlib.util.find_spec("triton") is not None
