"""All that a model and its objective need to know of a task, in plain values that a checkpoint can hold."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lra_bench.config.task import Task
from lra_bench.data.prepared import PreparedData


@dataclass(frozen=True)
class TaskSpec:
    objective: str
    max_length: int
    n_outputs: int  # Classes, or values in a target.
    vocab_size: int | None = None
    channels: int | None = None
    paired: bool = False
    class_counts: list[int] | None = None  # In the training split.
    metrics: dict[str, dict[str, Any]] = field(default_factory=dict)  # The task's own, each with `path` and `args`.
    folders: list[str] = field(default_factory=list)  # Where the modules of those metrics may lie.

    @classmethod
    def of(cls, task: Task, data: PreparedData) -> "TaskSpec":
        info = data.info
        counts = np.bincount(data.split("train").targets, minlength=info.n_outputs).tolist() if data.classes else None
        return cls(
            objective=task.objective,
            max_length=info.max_length,
            n_outputs=info.n_outputs,
            vocab_size=info.vocab_size,
            channels=info.channels,
            paired=info.paired,
            class_counts=counts,
            metrics={name: dataclasses.asdict(metric) for name, metric in task.metrics.items()},
            folders=list(map(str, task.folders)),
        )
