from lra_bench.training.runner.devices import choose_device, wants_cuda  # noqa: F401
from lra_bench.training.runner.ranks import Ranks  # noqa: F401
