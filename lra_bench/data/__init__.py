"""Turn a task's source into memory-mapped arrays, and read batches from them."""

from lra_bench.data.cache import prepare
from lra_bench.data.prepared import Batch

__all__ = ["Batch", "prepare"]
