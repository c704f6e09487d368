"""The width that `model.parameters` stands for, once a task's data is known."""

import dataclasses

from lra_bench.config.schema import RunConfig
from lra_bench.models.build import sized
from lra_bench.objectives import TaskSpec, build_objective


def sized_for(config: RunConfig, task: TaskSpec) -> RunConfig:
    """It counts the head of the task's own objective, so that a pretrained parent and its child get one width."""
    if config.model.parameters is None:
        return config
    own = dataclasses.replace(config.train, objective=None, class_weights=None)
    return dataclasses.replace(config, model=sized(config.model, build_objective(task, own).shape))
