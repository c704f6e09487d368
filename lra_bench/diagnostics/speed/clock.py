"""The time of one call, on a CPU or a GPU."""

import time
from collections.abc import Callable

import torch


def seconds(work: Callable[[], object], device: torch.device) -> float:
    _synchronize(device)
    start = time.perf_counter()
    work()
    _synchronize(device)
    return time.perf_counter() - start


def matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Floating-point operations a second in a large matrix product, at best."""
    size = 8192 if device.type == "cuda" else 1536
    left, right, result = torch.randn(3, size, size, device=device, dtype=dtype)
    return 2 * size**3 / min(seconds(lambda: torch.mm(left, right, out=result), device) for _ in range(6))


def _synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
