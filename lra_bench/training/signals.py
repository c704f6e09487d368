from lra_bench.training.runner.stop_signals import STOP_SIGNALS, Interrupted, ignore_stop_signals  # noqa: F401
