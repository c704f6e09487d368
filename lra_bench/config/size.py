"""A model's size from its settings alone, so that an impossible one is refused before anything is allocated."""

import dataclasses
import functools
from collections.abc import Callable

from lra_bench.catalog import BLOCKS
from lra_bench.config.backbones import block_of, check_backbone, entry_of, is_read, settings_for
from lra_bench.config.schema import ModelConfig, RunConfig
from lra_bench.errors import UserError
from lra_bench.imports import reporting_errors

_WIDEST_GAP = 256  # Between two widths that a backbone can take.


def estimated_parameters(model: ModelConfig) -> int:
    """Those of the blocks' matrices and state spaces: a little under the true count, which needs the model built."""
    entry = entry_of(model)
    chosen = BLOCKS[block_of(model, entry)].matrices * model.d_model**2
    if entry is None:
        return model.n_layers * chosen
    with reporting_errors(f"Counting the parameters of {entry.name}"):
        with_own_block = entry.parameters(settings_for(entry, model))
    return model.n_layers * (with_own_block - BLOCKS[entry.block].matrices * model.d_model**2 + chosen)


def estimated_width(model: ModelConfig, limit: int) -> int:
    """A first guess at the width for `model.parameters`. The true count needs the task's data, for its encoder."""
    if not 0 < (model.parameters or 0) <= limit:
        raise UserError(
            f"model.parameters must be from 1 to trainer.max_parameters={limit:,}; it is {model.parameters:,}."
        )
    if model.n_layers < 1:
        return model.d_model  # The checks refuse it.
    return nearest_width(model, lambda each: estimated_parameters(each) or each.d_model**2)


def nearest_width(model: ModelConfig, count: Callable[[ModelConfig], int]) -> int:
    """Among the widths that the backbone can take, the one whose `count` is nearest to `model.parameters`.

    The count must grow with the width. It may refuse a width with a UserError.
    """
    target = model.parameters or 0

    @functools.cache
    def first_from(width: int) -> tuple[int, int]:
        """The count and the width of the narrowest model that is at least this wide."""
        refusals = []
        for each in range(width, width + _WIDEST_GAP):
            candidate = dataclasses.replace(model, d_model=each)
            try:
                check_backbone(candidate)
                return count(candidate), each
            except UserError as refusal:
                refusals.append(refusal)
        raise refusals[-1]

    below, above = 0, 1
    while first_from(above)[0] < target:
        below, above = above, 2 * above
    while above - below > 1:
        middle = (below + above) // 2
        below, above = (middle, above) if first_from(middle)[0] < target else (below, middle)
    return min(first_from(max(below, 1)), first_from(above), key=lambda found: abs(found[0] - target))[1]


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
