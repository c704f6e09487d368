"""Start, resume or skip one run."""

from lra_bench.training.runner.folder import RunIsLive
from lra_bench.training.runner.run import Outcome, run

__all__ = ["Outcome", "RunIsLive", "run"]
