"""What can be built with what. Free of torch, so that a config is checked at once on a login node."""

from lra_bench.catalog.backbone import BLOCK_KEYS, OPTIONAL_KEYS, STATE_SPACE_KEYS, Backbone
from lra_bench.catalog.blocks import BLOCKS
from lra_bench.catalog.bundled import BACKBONES
from lra_bench.catalog.initializations import INITIALIZATIONS, mixture_parts

__all__ = [
    "BACKBONES",
    "BLOCKS",
    "BLOCK_KEYS",
    "INITIALIZATIONS",
    "OPTIONAL_KEYS",
    "STATE_SPACE_KEYS",
    "Backbone",
    "mixture_parts",
]
