"""Count a model's parameters, and find the width that `model.parameters` asks for."""

import dataclasses
from collections.abc import Callable

from torch import nn

from lra_bench.config.schema import ModelConfig
from lra_bench.config.size import nearest_width
from lra_bench.errors import UserError


def count_parameters(model: nn.Module) -> int:
    """The trainable real numbers."""
    return sum(each.numel() * (2 if each.is_complex() else 1) for each in model.parameters() if each.requires_grad)


def with_counted_width(config: ModelConfig, build: Callable[[ModelConfig], nn.Module]) -> ModelConfig:
    """A copy whose `d_model` is final. `build` makes the whole model, so that its encoder and head count too."""
    if config.parameters is None or config.is_sized:
        return config

    def count(candidate: ModelConfig) -> int:
        model = build(dataclasses.replace(candidate, n_layers=1, is_sized=True))  # The blocks are all alike.
        return count_parameters(model) + (config.n_layers - 1) * count_parameters(model.get_submodule("blocks"))

    width = nearest_width(config, count)
    if width == 1 and (least := count(dataclasses.replace(config, d_model=1))) > 2 * config.parameters:
        raise UserError(
            f"model.parameters={config.parameters:,} is out of reach: at a width of 1, the model has {least:,}. "
            "Raise it, or lower model.n_layers or model.d_state."
        )
    return dataclasses.replace(config, d_model=width, is_sized=True)
