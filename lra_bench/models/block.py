"""The residual block around a layer. `named_blocks` has what each backbone's authors put after the layer."""

import inspect
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lra_bench.layers.norms import NORMS


class Block(nn.Module):
    """x + dropout(layer(x)), with a norm before the layer or after the sum."""

    has_final_norm = True  # Whether a model with the norm first has one more after its last block.

    def __init__(self, layer: nn.Module, d_model: int, norm: str, prenorm: bool, dropout: float) -> None:
        super().__init__()
        # Between blocks, each channel lies in one piece. A layer that can take that, and needs no mask, saves a copy.
        self.is_adapted = not getattr(layer, "takes_any_layout", False)
        self.layer: Any = Adapter(layer) if self.is_adapted else layer
        self.norm = NORMS[norm](d_model)
        self.prenorm, self.dropout = prenorm, dropout

    def forward(self, inputs: Tensor, mask: Tensor | None = None, *prepared: Any) -> Tensor:
        """(batch, length, d_model) to the same shape. The layer sees zeros on padding: every norm leaves them."""
        normed = self.norm(inputs, mask) if self.prenorm else inputs
        hidden = self.layer(normed, mask, *prepared) if self.is_adapted else self.layer(normed, *prepared)
        return self._finish(hidden, inputs, mask)

    def initial_state(self, batch: int) -> Any:
        return layer_of(self).initial_state(batch)

    def step(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """One position, (batch, 1, d_model)."""
        normed = self.norm(inputs) if self.prenorm else inputs
        hidden, state = layer_of(self).step(normed[:, 0], state)
        return self._finish(hidden[:, None], inputs, None), state

    def _finish(self, hidden: Tensor, inputs: Tensor, mask: Tensor | None) -> Tensor:
        output = self._add(hidden, inputs)
        return output if self.prenorm else self.norm(output, mask)

    def _add(self, hidden: Tensor, inputs: Tensor) -> Tensor:
        """The residual sum, from the layer's output and the block's inputs."""
        return self._dropped(hidden) + inputs

    def _dropped(self, values: Tensor) -> Tensor:
        """One draw for each example and channel, held over time."""
        if not (self.training and self.dropout):
            return values
        return values * F.dropout(values.new_ones(len(values), 1, values.shape[2]), self.dropout)


class Adapter(nn.Module):
    """Calls any layer the way its `forward` asks: with `mask` if it names one, on an ordinary contiguous tensor."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module: Any = module
        self.takes_mask = "mask" in inspect.signature(module.forward).parameters

    def forward(self, inputs: Tensor, mask: Tensor | None = None, *prepared: Any) -> Tensor:
        inputs = inputs.contiguous() if mask is None else (inputs * mask[..., None].to(inputs.dtype)).contiguous()
        output = self.module(inputs, *prepared, mask=mask) if self.takes_mask else self.module(inputs, *prepared)
        # Recurrent layers, torch's and S4's among them, return their last state too.
        return output[0] if isinstance(output, tuple) else output

    def initial_state(self, batch: int) -> Any:
        return self.module.initial_state(batch)

    def step(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """One position, (batch, 1, d_model), of a layer that is its own block."""
        output, state = self.module.step(inputs[:, 0], state)
        return output[:, None], state


def layer_of(block: nn.Module) -> Any:
    """The backbone's own module, without what we wrapped around it."""
    inner = block.layer if isinstance(block, Block) else block
    return inner.module if isinstance(inner, Adapter) else inner


def tied_dropout(channels: Tensor, probability: float) -> Tensor:
    """Two sets of multipliers, (2, width, batch, 1): one draw for each sample and channel, held over time."""
    dtype = torch.promote_types(channels.dtype, torch.float32)
    return F.dropout(torch.ones(2, *channels.shape[:2], 1, dtype=dtype, device=channels.device), probability)
