"""Sequence models: an encoder, residual blocks around any layer, and a pooling head."""

from lra_bench.models.build import build_model, check_plugins
from lra_bench.models.model import SequenceModel, TaskShape

__all__ = ["SequenceModel", "TaskShape", "build_model", "check_plugins"]
