"""Benchmark state-space backbones on Long Range Arena and sequential-image tasks."""

__version__ = "0.1.0"
