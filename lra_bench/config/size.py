"""A model's size from its settings alone, so that an impossible one is refused before anything is allocated."""

from lra_bench.catalog import STATE_SPACE_BACKBONES
from lra_bench.config.schema import ModelConfig, RunConfig
from lra_bench.errors import UserError


def estimated_parameters(model: ModelConfig) -> int:
    """Those of the blocks' matrices and state spaces: a little under the true count, which needs the model built."""
    width, states = model.d_model, model.d_state
    # Attention's four projections and an MLP four times as wide, or else the gate's linear layer.
    per_block = 12 * width**2 if model.backbone == "transformer" else 2 * width**2
    if model.backbone in STATE_SPACE_BACKBONES:
        A = states**2 if model.backbone == "dense" else states
        C = (2 if model.bidirectional else 1) * width * states
        per_block += (model.n_ssm or width) * (A + states) + C
    return model.n_layers * per_block


def check_size(config: RunConfig) -> None:
    model, limit = config.model, config.trainer.max_parameters
    if (parameters := estimated_parameters(model)) > limit:
        raise UserError(
            f"The model would have {parameters:,} parameters or more, above trainer.max_parameters={limit:,}. Lower "
            f"model.d_model={model.d_model}, model.n_layers={model.n_layers} or model.d_state, or raise the limit."
        )
    if model.backbone in STATE_SPACE_BACKBONES and model.d_state**2 > limit:
        raise UserError(
            f"model.d_state={model.d_state} starts from a matrix of {model.d_state**2:,} entries, above "
            f"trainer.max_parameters={limit:,}. Lower it, or raise the limit."
        )
