"""Measure what a layer reads, whatever its settings say."""

from collections.abc import Callable

import torch
from torch import Tensor

_ROUNDING = 1e-4  # An FFT spreads float32's rounding over all positions.


def reads_later_steps(function: Callable[[Tensor], Tensor], inputs: Tensor, step: int | None = None) -> bool:
    """Whether `inputs` (batch, length, width) from `step` on, by default the middle, affect the outputs before it."""
    step = step or inputs.shape[1] // 2
    changed = torch.cat([inputs[:, :step], 1 - inputs[:, step:]], 1)
    return _differs(function(changed)[:, :step], function(inputs)[:, :step])


def reads_other_examples(function: Callable[[Tensor], Tensor], inputs: Tensor) -> bool:
    """Whether the first example of `inputs` has any effect on the outputs of the rest."""
    changed = torch.cat([1 - inputs[:1], inputs[1:]])
    return _differs(function(changed)[1:], function(inputs)[1:])


def _differs(actual: Tensor, expected: Tensor) -> bool:
    return bool((actual - expected).abs().max() > _ROUNDING * expected.abs().max())
