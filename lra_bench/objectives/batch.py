"""The examples of one forward pass."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass
class MicroBatch:
    """A whole batch, or one rank's or one accumulation's share of it. It unpacks as `inputs, lengths, targets`.

    Sequences are padded with zeros on the right. A paired task has an axis of 2 after the batch, in `lengths` too.
    """

    inputs: Tensor  # Tokens (batch, length), or series (batch, length, channels).
    lengths: Tensor | None  # (batch,); None if nothing is padded.
    targets: Tensor  # Classes (batch,), or values (batch, n_outputs).
    # What each example counts for: less than 1 where a short batch is copied so that no rank goes empty.
    weight: float = 1.0
    # `Loss.count` of the whole step, divided evenly among its micro-batches. None stands for this one's own count.
    even_count: float | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.inputs, self.lengths, self.targets))

    def to(self, *arguments: Any, **keywords: Any) -> "MicroBatch":
        return self._mapped(lambda tensor: tensor.to(*arguments, **keywords))

    def pin_memory(self) -> "MicroBatch":
        return self._mapped(Tensor.pin_memory)

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> "MicroBatch":
        inputs, lengths, targets = (None if tensor is None else function(tensor) for tensor in self)
        return dataclasses.replace(self, inputs=inputs, lengths=lengths, targets=targets)  # type: ignore[arg-type]
