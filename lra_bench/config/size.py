"""A model's size from its settings alone, so that an impossible one is refused before anything is allocated."""

from types import SimpleNamespace

from lra_bench.catalog.backbone import s4_block_parameters
from lra_bench.config.backbones import entry_of, is_read, settings_for
from lra_bench.config.schema import ModelConfig, RunConfig
from lra_bench.errors import UserError
from lra_bench.imports import reporting_errors


def estimated_parameters(model: ModelConfig) -> int:
    """Those of the blocks' matrices and state spaces: a little under the true count, which needs the model built."""
    entry = entry_of(model)
    if entry is None:
        return model.n_layers * s4_block_parameters(SimpleNamespace(**vars(model)))
    with reporting_errors(f"Counting the parameters of {entry.name}"):
        return model.n_layers * entry.parameters(settings_for(entry, model))


def check_size(config: RunConfig) -> None:
    model, limit = config.model, config.trainer.max_parameters
    if (parameters := estimated_parameters(model)) > limit:
        raise UserError(
            f"The model would have {parameters:,} parameters or more, above trainer.max_parameters={limit:,}. Lower "
            f"model.d_model={model.d_model}, model.n_layers={model.n_layers} or model.d_state, or raise the limit."
        )
    if is_read("model.init", model) and model.d_state**2 > limit:
        raise UserError(
            f"model.d_state={model.d_state} is initialized from a matrix of {model.d_state**2:,} entries, above "
            f"trainer.max_parameters={limit:,}. Lower it, or raise the limit."
        )
