"""The layer: y = K ∗ u + D u, for any kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from lra_bench.errors import UserError
from lra_bench.ops.fft_conv import convolve
from lra_bench.ops.layout import from_channels, to_channels
from lra_bench.ssm.kernel import Kernel
from lra_bench.ssm.recurrence import Recurrence


class LayerState(NamedTuple):
    recurrence: Recurrence  # Discretised once, from the weights as they stood at the first step.
    hidden: Tensor


class SSMLayer(nn.Module):
    """`taps` cuts each direction of the kernel to that many steps."""

    def __init__(self, kernel: Any, *, taps: int | None = None, generator: Generator | None = None) -> None:
        super().__init__()
        self.kernel, self.taps = kernel, taps
        self.skip = nn.Parameter(torch.randn(kernel.d_model, generator=generator))
        self.rate = 1.0
        self._fixed_kernels: dict[float, Tensor] | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, length, d_model) to the same shape. Under autocast too, it computes in its weights' dtype."""
        signal = to_channels(inputs).to(self.skip.dtype)
        return from_channels(convolve(signal, self._kernel(inputs.shape[1]), self.skip))

    @contextmanager
    def fixed_kernel(self) -> Iterator[None]:
        """Compute the kernel once for all the batches inside. It takes no gradient there."""
        outer, self._fixed_kernels = self._fixed_kernels, {}
        try:
            yield
        finally:
            self._fixed_kernels = outer

    @torch.no_grad()
    def initial_state(self, batch: int) -> LayerState:
        if not isinstance(self.kernel, Kernel) or self.kernel.directions != 1 or self.taps is not None:
            raise UserError(
                "Only a one-directional, uncut state-space layer has a recurrent view. "
                "Train it with model.bidirectional=false and without model.taps."
            )
        recurrence = self.kernel.recurrence(self.rate)
        return LayerState(recurrence, recurrence.B.new_zeros(batch, *recurrence.B.shape))

    @torch.no_grad()
    def step(self, inputs: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        """One position, (batch, d_model), to what `forward` gives there, and the state to carry on."""
        outputs, hidden = state.recurrence.step(inputs, state.hidden)
        return outputs + self.skip * inputs, state._replace(hidden=hidden)

    def stream(self, inputs: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        """`step` through (batch, length, d_model)."""
        outputs = []
        for position in inputs.unbind(1):
            output, state = self.step(position, state)
            outputs.append(output)
        return torch.stack(outputs, 1), state

    def _kernel(self, length: int) -> Tensor:
        if self._fixed_kernels is None:
            return self._computed(length)
        known = self._fixed_kernels.get(self.rate)
        if known is None or known.shape[-1] < self._kept_taps(length):
            with torch.no_grad():
                known = self._fixed_kernels[self.rate] = self._computed(max(length, self.kernel.max_length))
        return known

    def _computed(self, length: int) -> Tensor:
        return self.kernel(self._kept_taps(length), self.rate)

    def _kept_taps(self, length: int) -> int:
        """A cut kernel spans the same stretch of time at any rate."""
        return length if self.taps is None else min(length, max(1, round(self.taps * self.rate)))
