"""Keep kernels in full precision while the rest of a model runs in TF32, bf16 or fp16."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor


def without_autocast(like: Tensor) -> AbstractContextManager[Any]:
    return nullcontext() if like.is_meta else torch.autocast(like.device.type, enabled=False)


def matmul_dtype(like: Tensor) -> torch.dtype:
    """The dtype in which autocast would multiply matrices here."""
    device = like.device.type
    is_cast = like.dtype != torch.float64 and not like.is_meta and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if is_cast else like.dtype


def at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


@contextmanager
def full_precision(like: Tensor) -> Iterator[None]:
    """Turn off autocast and TF32. It changes global state, so compiled code reaches it through custom ops."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with without_autocast(like):
            yield
    finally:
        torch.set_float32_matmul_precision(before)
