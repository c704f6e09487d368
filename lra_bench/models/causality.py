"""Find out whether a user's layer can read ahead, whatever its settings say."""

import torch
from torch import Tensor

from lra_bench.config.schema import ModelConfig
from lra_bench.errors import UserError
from lra_bench.imports import is_import_path
from lra_bench.models import probes
from lra_bench.models.block import Adapter
from lra_bench.models.build import build_layer, random_stream

_PROBE_LENGTH = 256  # A whole number of chunks, for a layer that works in them.
_NUDGE = 0.02  # Opens a path whose weights start at zero.


def require_causal_layer(config: ModelConfig) -> None:
    """The bundled backbones are held to this by their tests."""
    if not is_import_path(config.backbone):
        return
    with random_stream(0), torch.no_grad():
        layer = Adapter(build_layer(config, _PROBE_LENGTH)).train()
        for parameter in layer.parameters():
            if parameter.requires_grad:
                parameter.add_(_NUDGE * torch.randn_like(parameter))

        def with_fixed_dropout(inputs: Tensor) -> Tensor:
            with random_stream(1):
                return layer(inputs)

        inputs = torch.randn(2, _PROBE_LENGTH, config.d_model)
        # A layer that works in chunks may leak inside one and not across their edge.
        steps = (1, _PROBE_LENGTH // 2, _PROBE_LENGTH - 1)
        reads_ahead = any(probes.reads_later_steps(with_fixed_dropout, inputs, step) for step in steps)
    if reads_ahead:
        raise UserError(
            f"The next_step objective needs a layer that cannot read ahead, and in training {config.backbone} does: a "
            "later input changed an earlier output. Look for a second direction, centred padding, batch norm or "
            "pooling in it, or use train.objective=masked."
        )
