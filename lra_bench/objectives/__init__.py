"""What a model is trained to predict, and how its answers are scored. An objective is one file and one row here."""

from lra_bench.config.schema import TrainConfig
from lra_bench.objectives.base import Objective
from lra_bench.objectives.classification import Classification
from lra_bench.objectives.regression import Regression
from lra_bench.objectives.task_spec import TaskSpec

OBJECTIVES: dict[str, type[Objective]] = {"classification": Classification, "regression": Regression}


def build_objective(task: TaskSpec, config: TrainConfig) -> Objective:
    return OBJECTIVES[task.objective](task, config)
