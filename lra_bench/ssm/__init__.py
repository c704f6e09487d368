"""State-space kernels, and the layer that convolves with any of them."""

from lra_bench.ssm.dense import DenseKernel
from lra_bench.ssm.diagonal import DiagonalKernel
from lra_bench.ssm.dplr import DPLRKernel
from lra_bench.ssm.initial_systems import InitialSystems
from lra_bench.ssm.layer import SSMLayer

__all__ = ["DPLRKernel", "DenseKernel", "DiagonalKernel", "InitialSystems", "SSMLayer"]
