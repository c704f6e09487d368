"""Our Triton kernels: one channel runs in the interpreter at the full shape, and every load and store is counted."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from triton.runtime.interpreter import InterpreterBuilder

from benchmarks.counting.eager import Note
from lra_bench.ops.triton import launch


@contextmanager
def triton_launches(note: Note) -> Iterator[None]:
    def start(kernel: Any, grid: tuple[int, ...], arguments: tuple[Any, ...], **settings: Any) -> None:
        channel = tuple((each.shape[1:], each.dtype) if isinstance(each, Tensor) else each for each in arguments)
        note(kernel.fn.__name__, grid[0] * _bytes_of_a_channel(kernel, tuple(grid[1:]), channel, **settings))

    with patch.object(launch, "start", start):
        yield


@functools.cache
def _bytes_of_a_channel(kernel: Any, grid: tuple[int, ...], arguments: tuple[Any, ...], **settings: Any) -> int:
    moved = []

    def counting(name: str, mask_position: int) -> Any:
        original = getattr(InterpreterBuilder, name)

        def access(builder: Any, pointers: Any, *rest: Any, **keywords: Any) -> Any:
            moved.append(int(rest[mask_position].data.sum()) * pointers.get_element_ty().primitive_bitwidth // 8)
            return original(builder, pointers, *rest, **keywords)

        return patch.object(InterpreterBuilder, name, access)

    with _disable_current_modes(), counting("create_masked_load", 0), counting("create_masked_store", 1):
        zeros = (torch.zeros(each[0], dtype=each[1]) if isinstance(each, tuple) else each for each in arguments)
        kernel[(1, *grid)](*zeros, **settings)
    return sum(moved)
