"""The chunked form of a state-space layer: matrix products within chunks of Q steps, and a recurrence between them.

For one channel, with a chunk u as a row and z the state that enters it:

    y = u T + z E        z′ = z + z Jᵀ + u F

T is the Toeplitz matrix of the first taps, F writes the chunk into the state, E reads the state out, and the jump J
is Ā^Q − I. A second direction adds its taps to T, and has a state of its own that is carried from the last chunk.
The table [[T, F], [E, 0]] may be in bf16. J stays apart and in full precision, since its error compounds from chunk
to chunk. Neither depends on the length. Signals are (channels, batch, length).
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from lra_bench.ops import triton
from lra_bench.ops.compiled import fusing
from lra_bench.ops.powers import example_increment, orbit, power
from lra_bench.ops.precision import allows_tf32, without_autocast
from lra_bench.ops.table import Draw, Implementation, Op, preferred

CHUNK = 128  # At N = 64, the two states that enter a chunk are then no larger than the chunk.


class Responses(NamedTuple):
    """What a discrete system does within Q steps."""

    driven: Tensor  # The rows (Āʲ B̄)ᵀ for j < Q, (channels, Q, N)
    observed: Tensor  # The rows C Āʲ for j ≤ Q, (channels, directions, Q + 1, N)
    jump: Tensor  # Ā^Q − I, (channels, N, N)


def responses_of(increment: Tensor, B: Tensor, C: Tensor, jump: Tensor | None = None) -> Responses:
    """From Ā − I (channels, N, N), B̄ (channels, N) and C (channels, directions, N), and `jump` if it is known."""
    driven = orbit(increment.mT, B[:, None], CHUNK).squeeze(1)
    return Responses(driven, orbit(increment, C, CHUNK + 1), power(increment, CHUNK) if jump is None else jump)


def is_chosen(like: Tensor, states: int) -> bool:
    """Whether the current choice has a layer with weights like these take the chunked form, and not the FFT."""
    names = preferred(like)
    return "chunked" in names or ("triton" in names and triton.runs_on(like, states))


def table_reference(driven: Tensor, observed: Tensor, skip: Tensor, dtype: torch.dtype) -> Tensor:
    """A system's `Responses` and D (channels,) to its table, (channels, Q + directions · N, the same)."""
    (channels, q, n), directions = driven.shape, observed.shape[1]
    table = driven.new_zeros(channels, q + directions * n, q + directions * n)
    forward, backward = slice(q, q + n), slice(q + n, None)
    taps = driven[:, None] @ observed[:, :, 0, :, None]
    for step in range(q):
        table[:, step, step:q] = taps[:, 0, : q - step, 0]
        table[:, step, step] += skip
        table[:, step, forward], table[:, forward, step] = driven[:, q - 1 - step], observed[:, 0, step + 1]
        if directions == 2:
            table[:, step + 1 : q, step] = taps[:, 1, : q - 1 - step, 0]
            table[:, step, backward], table[:, backward, step] = driven[:, step], observed[:, 1, q - 1 - step]
    return table.to(dtype)


def _plain_table(driven: Tensor, observed: Tensor, skip: Tensor, dtype: torch.dtype) -> Tensor:
    taps = (driven[:, None] * observed[:, :, :1]).sum(-1)  # Not a matrix product, which TF32 would round.
    past = torch.cat([taps[:, 0, :1] + skip[:, None], taps[:, 0, 1:]], 1)
    future, writes, reads = torch.zeros_like(past), [driven.flip(1)], [observed[:, 0, 1:]]
    if observed.shape[1] == 2:
        future, writes, reads = taps[:, 1], [*writes, driven], [*reads, observed[:, 1, :-1].flip(1)]
    upper = torch.cat([block.to(dtype) for block in (_toeplitz(past, future), *writes)], 2)
    E = torch.cat([block.mT.to(dtype) for block in reads], 1)
    return torch.cat([upper, F.pad(E, (0, E.shape[1]))], 1)


def _toeplitz(past: Tensor, future: Tensor) -> Tensor:
    """T[j, i] is past[i − j] for i ≥ j and future[j − i − 1] below: (channels, Q) twice to (channels, Q, Q)."""
    q = past.shape[1]
    # Rows one shorter than the repeated pattern each start a place further back in it. Unlike indexing, this has a
    # gradient that needs no atomic sums.
    repeated = torch.cat([past, future.flip(1)], 1).repeat(1, q)
    return repeated[:, : q * (2 * q - 1)].unflatten(1, (q, 2 * q - 1))[..., :q]


def scan_reference(signal: Tensor, table: Tensor, jump: Tensor) -> Tensor:
    """The layer's output, shaped like `signal`, for a table of `CHUNK` steps and its jump (channels, N, N)."""
    chunks, n = F.pad(signal, (0, -signal.shape[-1] % CHUNK)).split(CHUNK, -1), jump.shape[-1]
    outputs = [chunk @ table[:, :CHUNK, :CHUNK] for chunk in chunks]
    for direction, first in enumerate(range(CHUNK, table.shape[-1], n)):
        write, read = table[:, :CHUNK, first : first + n], table[:, first : first + n, :CHUNK]
        state = signal.new_zeros(*signal.shape[:2], n)
        for index in sorted(range(len(chunks)), reverse=direction == 1):
            outputs[index] = outputs[index] + state @ read
            state = state + state @ jump.mT + chunks[index] @ write
    return torch.cat(outputs, -1)[..., : signal.shape[-1]]


def _plain_scan(signal: Tensor, table: Tensor, jump: Tensor) -> Tensor:
    nothing = jump.new_zeros(*signal.shape[:2], jump.shape[-1])
    padded = F.pad(signal.to(table.dtype), (0, -signal.shape[-1] % CHUNK))
    return scan_from(nothing, padded, table, jump)[0][..., : signal.shape[-1]]


def scan_from(state: Tensor, signal: Tensor, table: Tensor, jump: Tensor) -> tuple[Tensor, Tensor]:
    """Go on from `state` (channels, batch, N) through whole chunks. Gives the output and the last direction's state."""
    channels, batch, n = state.shape
    sizes = [CHUNK, table.shape[-1] - CHUNK]
    (toeplitz, writes), (reads, _) = (rows.split(sizes, 2) for rows in table.split(sizes, 1))
    exact = torch.float64 if allows_tf32() else jump.dtype  # Only float64 is safe from TF32 in both passes.
    chunks, entering = signal.reshape(channels, -1, CHUNK), []
    with without_autocast(signal):
        written = (chunks @ writes).to(exact).view(channels, batch, -1, sizes[1])
        for direction, own in enumerate(written.split(n, -1)):
            states, last = _carry(state.to(exact), own, jump.mT.to(exact), goes_back=direction == 1)
            entering.append(states)
        output = torch.baddbmm(chunks @ toeplitz, torch.cat(entering, -1).flatten(1, 2).to(table.dtype), reads)
    return output.view(signal.shape), last.to(jump.dtype)


def _carry(state: Tensor, written: Tensor, jump: Tensor, goes_back: bool) -> tuple[Tensor, Tensor]:
    """The state that enters each chunk, (channels, batch, chunks, N) like `written`, and the one that leaves."""
    entering, order = [], -1 if goes_back else 1
    for chunk in written.unbind(2)[::order]:
        entering.append(state)
        state = torch.baddbmm(state + chunk, state, jump)
    return torch.stack(entering[::order], 2), state


def _example_responses(draw: Draw) -> Responses:
    return responses_of(example_increment(draw, 64) / 10, draw(3, 64) / 10, draw(3, 2, 64))


def _example_scan(draw: Draw) -> tuple[Tensor, Tensor, Tensor]:
    driven, observed, jump = _example_responses(draw)
    return draw(3, 5, 301), table_reference(driven, observed, draw(3), driven.dtype), jump


chunk_table = Op(
    "chunk_table",
    table_reference,
    (fusing(_plain_table, varying=()), Implementation("torch", _plain_table)),
    example=lambda draw: (*_example_responses(draw)[:2], draw(3), torch.float32),
)
scan = Op(
    "scan",
    scan_reference,
    (
        Implementation(
            "triton", triton.function("scan"), lambda signal, table, jump: triton.runs_on(jump, jump.shape[-1])
        ),
        Implementation("chunked", _plain_scan),
    ),
    example=_example_scan,
)
