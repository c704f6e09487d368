"""Fast operations, each beside the plain reference that it is tested against. `using` chooses among them."""

from lra_bench.ops.table import using

__all__ = ["using"]
