"""A whole sweep, from its file to its results. This is where sweeps meet data and training."""

from lra_bench.study.api import sweep

__all__ = ["sweep"]
