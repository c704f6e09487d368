"""The backbones that are not state-space kernels, and what any layer can declare and offer."""

from lra_bench.catalog import Backbone
from lra_bench.ssm.modes import Modes

__all__ = ["Backbone", "Modes"]
