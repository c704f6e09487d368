"""How large a model is, and whether its device can hold it."""

import os
from collections.abc import Iterator
from pathlib import Path

import torch

from lra_bench.config.schema import ModelConfig
from lra_bench.config.size import estimated_parameters
from lra_bench.errors import UserError
from lra_bench.models.sizing import count_parameters as count_parameters

# In float32: the weight, its gradient and Adam's two moments.
_BYTES_ON_GPU = 16
# Those, the selected weights (4), and a checkpoint as it is written (16).
_BYTES_ON_CPU = 36

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def require_memory(model: ModelConfig, device: torch.device) -> None:
    """Refuse, before it is built, a model whose parameters alone cannot be trained here."""
    parameters = estimated_parameters(model)
    if device.type == "cuda":
        needed, memory = parameters * _BYTES_ON_GPU, torch.cuda.get_device_properties(device).total_memory
    else:
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        needed, memory = parameters * _BYTES_ON_CPU, min([machine, *_cgroup_limits()])
    if needed > memory:
        raise UserError(
            f"The model would have {parameters:,} parameters or more. Training them takes {needed / 1e9:,.1f} GB "
            f"before any activation, and {'the GPU' if device.type == 'cuda' else 'this job'} has {memory / 1e9:,.1f} "
            f"GB. Lower model.d_model={model.d_model}, model.n_layers={model.n_layers} or model.d_state."
        )


def _cgroup_limits() -> Iterator[int]:
    """The bytes that Slurm or a container allows this process: its cgroup's limit, and those of the groups above."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # Version 2 names no controller.
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            file = CGROUP_ROOT / controllers / folder / name
            if file.exists() and (limit := file.read_text().strip()) != "max":
                yield int(limit)
