"""What a model is trained to predict, and how its answers are scored.

An objective says where the model answers, and its criterion compares those answers with classes, labels or values.
"""

from lra_bench.config.schema import TrainConfig
from lra_bench.objectives.base import Objective
from lra_bench.objectives.forecast import Forecast
from lra_bench.objectives.pretraining import Masked, NextStep
from lra_bench.objectives.tagging import Tagging
from lra_bench.objectives.task_spec import TaskSpec

OBJECTIVES: dict[str, type[Objective]] = {
    "classification": Objective,
    "regression": Objective,
    "multilabel": Objective,
    "tagging": Tagging,
    "forecast": Forecast,
    "masked": Masked,
    "next_step": NextStep,
}


def build_objective(task: TaskSpec, config: TrainConfig) -> Objective:
    return OBJECTIVES[config.objective or task.objective](task, config)
