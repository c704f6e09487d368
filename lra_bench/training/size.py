"""How large a model is, and whether its device can hold it."""

import os

import torch

from lra_bench.config.schema import ModelConfig
from lra_bench.config.size import estimated_parameters
from lra_bench.errors import UserError
from lra_bench.models.sizing import count_parameters as count_parameters

# In float32: the weight, its gradient and Adam's two moments.
_BYTES_ON_GPU = 16
# Those, the selected weights (4), and a checkpoint as it is written (16).
_BYTES_ON_CPU = 36


def require_memory(model: ModelConfig, device: torch.device) -> None:
    """Refuse, before it is built, a model whose parameters alone cannot be trained here."""
    parameters = estimated_parameters(model)
    if device.type == "cuda":
        needed, memory = parameters * _BYTES_ON_GPU, torch.cuda.get_device_properties(device).total_memory
    else:
        needed, memory = parameters * _BYTES_ON_CPU, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise UserError(
            f"The model would have {parameters:,} parameters or more. Training them takes {needed / 1e9:,.1f} GB "
            f"before any activation, and the {'GPU' if device.type == 'cuda' else 'machine'} has {memory / 1e9:,.1f} "
            f"GB. Lower model.d_model={model.d_model}, model.n_layers={model.n_layers} or model.d_state."
        )
