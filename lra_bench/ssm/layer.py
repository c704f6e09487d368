"""The layer: y = K ∗ u + D u, for any kernel, by FFT or in chunks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from lra_bench.errors import UserError
from lra_bench.ops.chunked import CHUNK, Responses, chunk_table, scan
from lra_bench.ops.fft_conv import convolve
from lra_bench.ops.layout import from_channels, to_channels
from lra_bench.ops.precision import activation_dtype, at_least_float32, full_precision, without_autocast
from lra_bench.ssm.kernel import Kernel, side_by_side
from lra_bench.ssm.modes import Modes
from lra_bench.ssm.recurrence import Recurrence


class LayerState(NamedTuple):
    recurrence: Recurrence  # Discretized once, from the weights as they stood at the first step.
    hidden: Tensor


class SSMLayer(nn.Module):
    """`taps` cuts each direction of the kernel to that many steps."""

    takes_any_layout = True

    def __init__(self, kernel: Any, *, taps: int | None = None, generator: Generator | None = None) -> None:
        super().__init__()
        self.kernel, self.taps = kernel, taps
        self.skip = nn.Parameter(torch.randn(kernel.d_model, generator=generator))
        self.rate = 1.0
        self._fixed: dict[Any, Any] | None = None  # Kernels and tables, by rate

    def forward(self, inputs: Tensor, responses: Responses | None = None) -> Tensor:
        """(batch, length, d_model) to the same shape. `responses` are this layer's from `joint_responses`.

        The FFT computes in at least float32, under autocast too. The chunked form multiplies in bf16 under bf16
        autocast, and carries its state in float32.
        """
        skip = at_least_float32(self.skip)
        signal = to_channels(inputs)
        if self.runs_in_chunks():
            output = scan(signal, *self.tables(responses))
        else:
            output = convolve(signal.to(skip.dtype), at_least_float32(self._kernel(inputs.shape[1])), skip)
        return from_channels(output if skip.dtype == self.skip.dtype else output.to(self.skip.dtype))

    def runs_in_chunks(self) -> bool:
        """A cut or free kernel has no state to carry between chunks."""
        return isinstance(self.kernel, Kernel) and self.taps is None and self.kernel.runs_in_chunks()

    def prepare_jointly(self, layers: Sequence["SSMLayer"]) -> list[Responses] | None:
        return joint_responses(layers)

    def set_sampling_rate(self, rate: float) -> None:
        if rate != 1 and not isinstance(self.kernel, Kernel):
            raise UserError("Only a state-space backbone has a step size to rescale for another sampling rate.")
        self.rate = rate

    @torch.no_grad()
    def modes(self, length: int) -> Modes:
        """The responses are the forward direction's kernels."""
        if not isinstance(self.kernel, Kernel):
            raise UserError("A free convolution has no modes to inspect.")
        eigenvalues, matrix = self.kernel.eigenvalues()
        return Modes(eigenvalues, self._computed_kernel(length)[0], self.kernel.continuous().A, matrix)

    @contextmanager
    def fixed_kernel(self) -> Iterator[None]:
        """Compute the kernel once for all the batches inside. It takes no gradient there."""
        outer, self._fixed = self._fixed, {}
        try:
            yield
        finally:
            self._fixed = outer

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
        with full_precision(inputs):
            outputs, hidden = state.recurrence.step(inputs.to(self.kernel.dtype), state.hidden)
        return (outputs + self.skip * inputs).to(self.skip.dtype), state._replace(hidden=hidden)

    def stream(self, inputs: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        """`step` through (batch, length, d_model), in whole chunks as far as they go.

        Where gradients are on, it takes the weights as they now stand, and is differentiable in them, in the inputs
        and in the carried state.
        """
        recurrence, hidden = state
        signal, outputs = inputs.to(self.kernel.dtype), []
        in_chunks = signal.shape[1] // CHUNK * CHUNK
        with full_precision(inputs):
            if torch.is_grad_enabled():
                recurrence = self.kernel.recurrence(recurrence.rate)
            if in_chunks:
                output, hidden = recurrence.scan(signal[:, :in_chunks], hidden)
                outputs.append(output)
            for position in signal[:, in_chunks:].unbind(1):
                output, hidden = recurrence.step(position, hidden)
                outputs.append(output[:, None])
        return (torch.cat(outputs, 1) + self.skip * signal).to(self.skip.dtype), LayerState(recurrence, hidden)

    def tables(self, responses: Responses | None = None) -> tuple[Tensor, Tensor]:
        """The chunked form's table, with D in it, and its jump."""
        skip = at_least_float32(self.skip)
        key = activation_dtype(skip), self.rate
        if self._fixed is not None and key in self._fixed:
            return self._fixed[key]
        with torch.no_grad() if self._fixed is not None else nullcontext(), without_autocast(skip):
            driven, observed, jump = responses or self.kernel.responses(self.rate)
            tables = chunk_table(driven, observed, skip, key[0]), jump
        if self._fixed is not None:
            self._fixed[key] = tables
        return tables

    def _kernel(self, length: int) -> Tensor:
        if self._fixed is None:
            return self._computed_kernel(length)
        known = self._fixed.get(("kernel", self.rate))
        if known is None or known.shape[-1] < self._kept_taps(length):
            with torch.no_grad():
                known = self._fixed["kernel", self.rate] = self._computed_kernel(max(length, self.kernel.max_length))
        return known

    def _computed_kernel(self, length: int) -> Tensor:
        return self.kernel(self._kept_taps(length), self.rate)

    def _kept_taps(self, length: int) -> int:
        """A cut kernel spans the same stretch of time at any rate."""
        return length if self.taps is None else min(length, max(1, round(self.taps * self.rate)))


def joint_responses(layers: Sequence[SSMLayer]) -> list[Responses] | None:
    """Each layer's responses, computed for all at once, or None if they need none or are not alike.

    On a GPU, such small tensors cost what their launches do, so six layers then cost little more than one.
    """
    if not layers or not all(layer.runs_in_chunks() and layer._fixed is None for layer in layers):
        return None
    if any(_form(layer) != _form(layers[0]) for layer in layers):
        return None
    together = side_by_side([layer.kernel for layer in layers]).responses(layers[0].rate)
    return [Responses(*own) for own in zip(*(part.chunk(len(layers)) for part in together), strict=True)]


def _form(layer: SSMLayer) -> tuple[Any, ...]:
    kernel = layer.kernel
    shapes = [weight.shape for weight in kernel.parameters()]
    return type(kernel), kernel.discretization, kernel.max_length, shapes, layer.rate
