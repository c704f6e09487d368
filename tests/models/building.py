import torch

from lra_bench import catalog
from lra_bench.config.schema import ModelConfig
from lra_bench.models import TaskShape, build_model

BACKBONES = list(catalog.BACKBONES)
STATE_SPACE = [name for name, entry in catalog.BACKBONES.items() if entry.is_kernel]
SERIES = TaskShape(max_length=30, n_outputs=3, channels=2)
TOKENS = TaskShape(max_length=30, n_outputs=3, vocab_size=7)


def tiny(backbone="diagonal", shape=SERIES, seed=0, **settings):
    torch.manual_seed(0)
    config = ModelConfig(backbone, **{"d_model": 8, "n_layers": 2, "d_state": 8} | settings)
    return build_model(config, shape, seed)
