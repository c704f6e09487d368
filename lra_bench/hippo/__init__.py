"""HiPPO: linear systems whose state holds the best approximation to a signal's history."""

from lra_bench.hippo.matrices import fout, legs, legt
from lra_bench.hippo.memory import LegSMemory

__all__ = ["LegSMemory", "fout", "legs", "legt"]
